"""Fact verification: a claim, with or without evidence, gets one of the task's verdicts."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, Literal

from momha.data.columns import as_answer, cell, decoded, names
from momha.data.files import Record
from momha.data.task import Row, Task, TaskInfo
from momha.errors import InputError
from momha.kinds.base import Cells, Example, Grade, GradingContext, column_fact
from momha.kinds.classify import Classify
from momha.kinds.recipes import Evidence, Move, Recipe, general_moves
from momha.kit import normalise
from momha.kit.text import words

_FOR = {"supports", "supported", "support", "entailment"}
_AGAINST = {"refutes", "refuted", "refute", "contradict", "contradicts", "contradiction", "not_supported"}
SURE = 0.9
_REASONING_TOKENS = 100
_ESCAPED_BRACKET = re.compile(r"-[LR][RSC]B-")
_EVIDENCE = "evidence"
_SHORTEST_UNSTOPPED = 8
_SENTENCE_END = re.compile(r"\s\S*[.!?]$|[\u3002\uff01\uff1f]$")
_REFERENCE = re.compile(r"https?://\S+|[\d\s,;]+")


class VerifyRecipe(Recipe):
    """The choices in a harness that judges claims."""

    reply: Literal["verdict", "free", "reasoned"] = "verdict"  # `free` leaves the form to the user's prompt.
    second_look_below: float = 0
    tidy: bool = False  # A tokeniser's names for brackets become brackets again.


class Verify(Classify):
    """Classification of claims, with harnesses and moves of its own."""

    # One gives the verdict away, and the rest repeat the claim or the evidence.
    own_columns = ("verifiable", "evid", "sentence1", "sentence2")
    answer_names = ("verdict",)
    recipe = VerifyRecipe
    harnesses: Mapping[str, dict[str, Any]] = {"confidence-gated-verification": {"second_look_below": SURE}}

    def recognises(self, task: Task, records: list[Record], target: str | None) -> bool:
        """Take claims whose labels are verdicts, as a claim may also be an insurer's."""
        columns = {normalise(name) for name in names(records)}
        if task.scorer or "claim" not in columns:
            return False
        column = target if target and (task.target or "verdict" not in columns) else "verdict"
        labels = {normalise(as_answer(cell(record, column))) for record in records}
        return bool(labels & _FOR and labels & _AGAINST) or (_EVIDENCE in columns and labels >= {"true", "false"})

    def read(self, cells: Cells, task: Task) -> Example | None:
        """Read the evidence as text. References to it are no evidence, and having one gives the verdict away."""
        inputs = {
            name: value
            for name, value in _as_texts(cells.inputs).items()
            if normalise(name) != _EVIDENCE or not only_points(task, name)
        }
        if not inputs:
            raise InputError("the evidence holds no text, and there is no other input. Name the claim with --input")
        if cell(inputs, "claim") == "":
            return None
        return super().read(replace(cells, inputs=inputs), task)

    def complete(self, inputs: dict[str, Any], info: TaskInfo) -> dict[str, Any]:
        """Read the evidence as text, and take none for empty."""
        return {name: "" for name in info.inputs if normalise(name) == _EVIDENCE} | _as_texts(inputs)

    async def grade(self, prediction: Any, row: Row, context: GradingContext) -> Grade:
        """Compare verdicts. No fault is named for None, so that the trace can name a reply that was cut off."""
        return Grade(0) if prediction is None else await super().grade(prediction, row, context)

    def instruction(self, info: TaskInfo) -> str:
        """Say what to judge the claim by."""
        if info.description:
            return info.description
        if _EVIDENCE in map(normalise, info.inputs):
            return "Judge the claim by the evidence given, even where you believe otherwise."
        if info.documents:
            return "Judge the claim by the passages before it. If there are none, judge it by what you know."
        return "Judge whether the claim is true, by any evidence given and otherwise by what you know."

    def baseline(self, info: TaskInfo, prompt: str | None) -> Recipe:
        """Allow only a verdict, unless the user's prompt sets the form."""
        return VerifyRecipe(prompt=prompt, reply="free" if prompt else "verdict")

    def moves(self, recipe: Any, seen: Evidence) -> Iterator[Move]:
        """Yield its own moves, and then the general ones."""
        yield from _verify_moves(recipe, seen)
        yield from general_moves(recipe, seen)


def _verify_moves(recipe: VerifyRecipe, seen: Evidence) -> Iterator[Move]:
    errors, rows, reasoned = seen.errors(), len(seen.rows), recipe.reply == "reasoned"
    if not reasoned:
        why = f"{errors} errors come without a request for reasoning. Have the model check each part of the claim."
        yield Move("reasoning", recipe.but(reply="reasoned"), why, 0.25 * errors, seen.tokens + 2 * _REASONING_TOKENS)
    if recipe.reply != "verdict":
        unread = seen.errors("truncated", "not-a-label")
        why = f"{unread} wrong replies were cut off or gave no verdict. Allow only a verdict."
        fixes = 0.5 * unread - 0.02 * rows
        yield Move("verdict-only", recipe.but(reply="verdict"), why, fixes, -0.6 * seen.tokens if reasoned else 0)
    if not recipe.second_look_below:
        doubted = seen.doubted_errors(SURE)
        share = sum((row.confidence or 0) < SURE for row in seen.rows) / max(rows, 1)
        why = f"The model was less than {SURE} sure on {doubted} of its errors. Verify the draft there."
        more = share * 2 * (seen.tokens + _REASONING_TOKENS)
        yield Move("gated-verification", recipe.but(second_look_below=SURE), why, 0.25 * doubted, more)
    if not recipe.tidy:
        escaped = seen.errors(where=lambda row: _ESCAPED_BRACKET.search(str(row.inputs)))
        why = f"{escaped} errors are on text with brackets written as -LRB- and the like. Restore the brackets."
        yield Move("tidy-brackets", recipe.but(tidy=True), why, 0.1 * escaped)


def _as_texts(inputs: dict[str, Any]) -> dict[str, Any]:
    return {name: _text(value) if normalise(name) == _EVIDENCE else value for name, value in inputs.items()}


def _text(given: Any) -> str:
    value = decoded(given)
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return "\n".join(item.strip() for item in value).strip()
    if isinstance(value, list | dict):
        return "\n".join(dict.fromkeys(_sentences(value)))
    return value.strip() if isinstance(value, str) else as_answer(value)


def _sentences(value: Any) -> Iterator[str]:
    """Yield the sentences among titles and numbers."""
    if isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _sentences(item)
    elif isinstance(value, str) and (
        _SENTENCE_END.search(value.strip()) or ("_" not in value and len(words(value)) >= _SHORTEST_UNSTOPPED)
    ):
        yield value.strip()


def _only_points(records: list[Record], column: str) -> bool:
    """Return whether a whole column holds references. Dropped row by row, their absence would tell the verdict."""
    cells = [cell(record, column) for record in records]
    texts = [_text(each) for each in cells if as_answer(each) not in ("", "[]")]
    return 2 * sum(not text or bool(_REFERENCE.fullmatch(text)) for text in texts) > len(texts)


KIND = Verify()
only_points = column_fact(_only_points)
