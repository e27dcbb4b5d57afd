"""Maths: one final answer, which may be written in any equivalent form."""

import re
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any, Literal

from momha.base.extras import require_extra
from momha.data.files import Record
from momha.data.task import Row, Task, TaskInfo
from momha.errors import InputError
from momha.kinds.base import Cells, Example, Grade, GradingContext, Kind
from momha.kinds.math.notation import (
    given_answer,
    has_decimal_commas,
    is_one_value,
    plainly_equal,
    tidy,
    wanted_answer,
    without_units,
    written,
)
from momha.kinds.recipes import Evidence, Move, Recipe, general_moves
from momha.kit import normalise
from momha.sandbox.protocol import Host, Limits, Outcome

_WORKED = re.compile(r"\\boxed\b|\S\s+#### *-?\$?\d[\d,.]*\s*$")
_BARE = re.compile(r"[-$(]*\.?\d+(?:[.,/]\d+)*[$)%]?|.*(?:\\[a-z]{2}|\^).*")
_NEARLY_ALL, _MOST = 0.9, 0.7
_SOLVED_TOKENS = 250  # One problem with its solution, where only a corpus has them.
_ADVICE_TOKENS = 30
LONGEST_ANSWER = 1000
_LONGEST_PREDICTION = 100_000
_MOST_FORMS = 3  # Of one value, as in "1/2 or 0.5".
_LIMITS = Limits(seconds=5, memory_mb=512)


class MathRecipe(Recipe):
    """The choices in a maths harness."""

    solved: Literal["none", "bm25", "routes"] = "none"  # How solved problems are retrieved.
    advice: bool = False  # A line on method, by the problem's subject.
    finish: bool = False  # Ask again when a reply is cut off or states no answer.
    vote: bool = False
    direct: bool = False  # No working, only the answer.


class Math(Kind):
    """Answers are compared as text and numbers where that is enough, and otherwise by algebra in a confined process."""

    closed = True
    guard = "math"
    extractive = False
    answer_names = ("answer", "final_answer", "final answer", "target", "solution")
    own_columns = ("level", "subject", "type")  # Facts about a problem, which a caller will not have.
    recipe = MathRecipe
    harnesses: Mapping[str, dict[str, Any]] = {
        "bm25": {"solved": "bm25"},
        "four-route-bm25": {"solved": "routes"},
        "subject-routing": {"advice": True},
        "self-consistency": {"vote": True},
    }

    def recognises(self, task: Task, records: list[Record], target: str | None) -> bool:
        """Take worked solutions; or problems with numbers in them, whose answers are too varied to be labels."""
        if task.labels or len(task.targets) > 1:
            return False
        answers = [str(record.get(target or "solution", "")).strip() for record in records]
        if _share(_WORKED, answers) >= _NEARLY_ALL:
            return True
        problems = [
            " ".join(str(value) for name, value in record.items() if normalise(name) in ("problem", "question"))
            for record in records
        ]
        return (
            normalise(target) in self.answer_names
            and 2 * len(set(answers)) > len(answers)
            and sum(len(each) < 200 and bool(_BARE.fullmatch(each)) for each in answers) >= _MOST * len(answers)
            and _share(r"[\d$]", problems) >= _MOST
        )

    def read(self, cells: Cells, task: Task) -> Example | None:
        """Keep a worked solution as the target, and its final answer as the reference."""
        if task.scorer or cells.answer in (None, ""):
            return super().read(cells, task)
        parts = cells.answer if isinstance(cells.answer, list) else [cells.answer]
        if not all(isinstance(part, str | int | float) for part in parts):
            raise InputError("the answer must be a number, LaTeX or a worked solution")
        cell = ", ".join(map(written, parts))
        answer = wanted_answer(cell)
        if re.fullmatch(r"(?s).*\\boxed\s*\{\s*\}.*", answer) or not tidy(answer):
            return None
        if len(answer) > LONGEST_ANSWER or len(re.findall(r"(?<![\\\w{])[a-zA-Z]{2,} ", answer)) > 8:
            raise InputError("the solution marks no final answer. Put it in \\boxed{...}, or after ####")
        return Example(cells.inputs, cell, answer)

    def spoken(self, row: Row) -> str:
        """Return the final answer alone."""
        return str(row.reference)

    def describe(self, info: TaskInfo, task: Task, visible: list[Row]) -> TaskInfo:
        """Note whether the answers have decimal commas."""
        if not task.scorer:
            require_extra("math", "Scoring maths")
        if task.scorer or not has_decimal_commas(str(row.reference) for row in visible):
            return info
        return info.model_copy(update={"details": info.details | {"decimal_mark": ","}})

    async def grade(self, prediction: Any, row: Row, context: GradingContext) -> Grade:
        """Compare final answers."""
        if prediction == row.target and isinstance(prediction, str):
            return Grade(1)
        return await _grade_prediction(prediction, row.reference, context)

    def instruction(self, info: TaskInfo) -> str:
        """Return the task's description, or a plain one."""
        return info.description or "Solve the maths problem."

    def moves(self, recipe: MathRecipe, seen: Evidence) -> Iterator[Move]:
        """Yield its own moves, and then the general ones."""
        yield from _math_moves(recipe, seen)
        yield from general_moves(recipe, seen, without=("passages",))


def _share(pattern: str | re.Pattern[str], texts: list[str]) -> float:
    return sum(bool(re.search(pattern, text)) for text in texts) / max(len(texts), 1)


def _math_moves(recipe: MathRecipe, seen: Evidence) -> Iterator[Move]:
    errors, wrong = seen.errors(), seen.errors("wrong")
    if recipe.solved == "none" and (seen.info.documents or seen.train_size):
        each = _SOLVED_TOKENS if seen.info.documents else seen.example_tokens
        why = f"{errors} errors come without a solved problem to follow. Retrieve three by BM25."
        yield Move("bm25", recipe.but(solved="bm25"), why, (0.5 if seen.info.documents else 0.2) * errors, 3 * each)
    if recipe.solved == "bm25":
        why = f"{errors} errors remain with plain BM25. Match LaTeX too, and retrieve by the subject's own policy."
        yield Move("four-routes", recipe.but(solved="routes"), why, 0.1 * errors)
    if not recipe.finish:
        unfinished = seen.errors("truncated", "no-answer")
        why = f"{unfinished} replies were cut off or gave no answer. Ask those for the final answer."
        more = seen.tokens * unfinished / max(len(seen.rows), 1)
        yield Move("finish", recipe.but(finish=True), why, 0.3 * unfinished, more)
    if not recipe.advice:
        why = f"{wrong} answers were wrong. Route by subject, and name that subject's usual methods."
        yield Move("subject-routing", recipe.but(advice=True), why, 0.08 * wrong, _ADVICE_TOKENS)
    if not recipe.vote:
        why = f"{wrong} answers were wrong, and slips seldom repeat. Solve up to three times, until two agree."
        yield Move("vote", recipe.but(vote=True), why, 0.15 * wrong, 1.5 * seen.tokens)
    if not (recipe.direct or recipe.prompt):
        why = f"Working takes much of the {seen.tokens:.0f} tokens. Ask for the answer alone."
        fixes = 0.1 * seen.errors("truncated") - 0.05 * (len(seen.rows) - errors)
        yield Move("answer-only", recipe.but(direct=True), why, fixes, -seen.tokens / 3)


async def _grade_prediction(prediction: Any, wanted: str, context: GradingContext) -> Grade:
    if prediction is None:
        return Grade(0)  # With no fault of its own, so that the trace can say `truncated`.
    parts = prediction if isinstance(prediction, list) else [prediction]
    if any(isinstance(part, bool) or not isinstance(part, str | int | float) for part in parts):
        return Grade(0, "no-answer", "A prediction is text, a number or a list of those.")
    text = ", ".join(map(written, parts))
    answer = given_answer(text) if len(text) <= _LONGEST_PREDICTION else ""
    if len(answer) > LONGEST_ANSWER or not tidy(answer):
        return Grade(0, "no-answer", "No final answer was found.")
    if context.info.details.get("decimal_mark") != ",":
        wanted = tidy(wanted)
        return await _grade(wanted, tidy(answer, ".," if is_one_value(wanted) else ""), context)
    wanted = tidy(wanted, ",.")
    found = await _grade(wanted, tidy(answer, ",."), context)
    if not found.score and tidy(answer, ".,") != tidy(answer, ",.") and "," not in answer:
        return await _grade(wanted, tidy(answer), context)  # A model may write 2.125 whatever the file's language.
    return found


async def _grade(wanted: str, given: str, context: GradingContext) -> Grade:
    """Compare tidied answers. Where one value is wanted, each value that is offered must equal it."""
    if plainly_equal(wanted, given):
        return Grade(1)
    offered = list(dict.fromkeys(each.strip() for each in given.split(","))) if is_one_value(wanted) else [given]
    feedback = f"Read {given!r:.200}; wanted {wanted!r:.200}."
    fault = "several-answers" if len(offered) > 1 else None
    if len(offered) > _MOST_FORMS:
        return Grade(0, fault, feedback)
    for each in offered:
        is_equal = await _is_equal(wanted, each, context)
        if is_equal is None:
            return Grade(0, "not-comparable", f"{feedback} Comparing them took too much time or memory.")
        if not is_equal:
            return Grade(0, fault, feedback)
    return Grade(1)


async def _is_equal(wanted: str, given: str, context: GradingContext) -> bool | None:
    """Return whether two values are equal, or None if the algebra did not finish."""
    for pair in without_units(wanted, given):
        if (is_equal := plainly_equal(*pair)) is None:
            outcome = await _compare(*pair, context)
            if outcome.failure or outcome.result is None:
                return None
            is_equal = outcome.result["prediction"]
        if is_equal:
            return True
    return False


async def _compare(wanted: str, given: str, context: GradingContext) -> Outcome:
    verifier, pair = await context.confined(_verifier(), _LIMITS), {"wanted": wanted, "given": given}
    outcome = await verifier.run(pair, 0, Host())
    if outcome.failure and outcome.failure.kind == "crash":  # Once may be the machine's doing. Twice is the answer's.
        return await verifier.run(pair, 0, Host())
    return outcome


@cache
def _verifier() -> str:
    require_extra("math", "Scoring maths")  # A run may be resumed where it was not prepared.
    return Path(__file__).with_name("verifier.py").read_text(encoding="utf-8")


KIND = Math()
