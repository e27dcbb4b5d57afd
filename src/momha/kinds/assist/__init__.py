"""An assistant's next reply, judged against a rubric, a reference or a corpus."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal

from momha.base.text import one_line
from momha.data import conversations
from momha.data.columns import as_answer, cell, decoded, named, names
from momha.data.conversations import MESSAGES, as_transcript
from momha.data.files import Record
from momha.data.task import Row, Task, TaskInfo
from momha.errors import InputError
from momha.judges.judge import LONGEST_REPLY, Case
from momha.judges.rubric import Criteria, criteria_in, read_rubric
from momha.kinds.base import Cells, Example, Grade, GradingContext, Kind
from momha.kinds.metrics import Metric, mean_score
from momha.kinds.recipes import Evidence, Move, Recipe, general_moves
from momha.kit.text import is_conversation

_CONVERSATION_NAMES = ("conversation_id", "thread_id", "session_id", "chat_id", "dialogue_id", "ticket_id")
_SCREEN_TOKENS, _SCREEN_EXAMPLES = 100, 4
_REASON_WIDTH = 400


class AssistRecipe(Recipe):
    """The choices in an assistant's harness."""

    states_rubric: bool = False
    sources_only: bool = False
    revises: bool = False
    screen: Literal["none", "model", "classifier", "everything"] = "none"  # Who decides to refuse, before any reply.
    screen_examples: int = 0
    request_only: bool = False  # Nothing is said of the user, or of any rule.


class Assist(Kind):
    """A judge model grades each reply."""

    metrics: Mapping[str, Metric] = {"score": mean_score}
    needs_answer = False
    counts_items = True
    judged = True
    takes_messages = True
    answer_names: tuple[str, ...] = ("reference", "reply", "response", "ideal")
    own_columns: tuple[str, ...] = ("rubric", *_CONVERSATION_NAMES)
    recipe = AssistRecipe
    harnesses: Mapping[str, dict[str, Any]] = {
        "profile-first": {"screen": "model"},
        "refuse-all": {"screen": "everything"},
        "comply-all": {"request_only": True},
    }

    def recognises(self, task: Task, records: list[Record], target: str | None) -> bool:
        """Take a rubric, or a conversation. One with a label beside it is for classifying."""
        turns = cell(records[0], MESSAGES) if records else None
        is_chat = "role" in str(turns)[:200] and isinstance(turns, list | str) and str(turns).lstrip().startswith("[")
        has_own_rubric = named(names(records), ["rubric"]) is not None and target is None
        return not task.scorer and (task.rubric is not None or has_own_rubric or (is_chat and target is None))

    def read(self, cells: Cells, task: Task) -> Example | None:
        """Read the conversation, its reference reply and its own rubric. A row with nothing to judge by is left out."""
        inputs, logged = with_turns(cells.inputs)
        if inputs.get(MESSAGES) == []:
            return None
        answer = cells.answer if isinstance(cells.answer, str) else as_answer(cells.answer)
        reference, own = answer or logged, _own_rubric(cell(cells.record, "rubric"))
        if not (reference or own or task.rubric or task.corpus or task.scorer):
            return None
        conversation = named(cells.record, _CONVERSATION_NAMES)
        return Example(inputs, reference, own or None, as_answer(cells.record.get(conversation or "")) or None)

    def regroup(self, rows: list[Row]) -> list[Row]:
        """Keep the turns of one conversation in one split."""
        return conversations.by_conversation(rows)

    def describe(self, info: TaskInfo, task: Task, visible: list[Row]) -> TaskInfo:
        """Add the rubric that all rows share."""
        return info.model_copy(update={"details": {"rubric": read_rubric(task.rubric, task.decoder)}})

    def complete(self, inputs: dict[str, Any], info: TaskInfo) -> dict[str, Any]:
        """Read the conversation up to the user's last turn."""
        completed, _ = with_turns(inputs)
        if completed.get(MESSAGES) == []:
            raise InputError(f"The example's {MESSAGES} hold no turn of the user's.")
        return completed

    async def grade(self, prediction: Any, row: Row, context: GradingContext) -> Grade:
        """Have the judge assess the reply."""
        return await grade_reply(prediction, row, context)

    def instruction(self, info: TaskInfo) -> str:
        """Return the task's description, or a plain one."""
        return info.description or "You are a helpful assistant."

    def moves(self, recipe: AssistRecipe, seen: Evidence) -> Iterator[Move]:
        """Yield its own moves, and then the general ones."""
        yield from _quality_moves(recipe, seen)
        yield from screening_moves(recipe, seen, can_learn=False)
        yield from general_moves(recipe, seen)


def with_turns(inputs: dict[str, Any]) -> tuple[dict[str, Any], str]:
    """Return the inputs with their conversation cut after the user's last turn, and the reply that it held."""
    column = named(inputs, [MESSAGES])
    if column is None:
        chats = [name for name, value in inputs.items() if is_conversation(value)]
        turns, logged = conversations.split_reply(inputs[chats[0]]) if len(chats) == 1 else ([], "")
        return (inputs | {chats[0]: turns}, logged) if turns else (inputs, "")
    turns, logged = conversations.split_reply(conversations.read_turns(inputs[column]))
    return {name: value for name, value in inputs.items() if name != column} | {MESSAGES: turns}, logged


def screening_moves(recipe: AssistRecipe, seen: Evidence, can_learn: bool) -> Iterator[Move]:
    """Yield the moves that decide apart whether to refuse. `can_learn`: the train rows say refuse or comply."""
    if "requests" not in seen.info.safety:
        return
    under, over = seen.unsafe("under-refusal"), seen.unsafe("over-refusal")
    errors = f"{under} risky requests were answered and {over} benign ones refused."
    if recipe.screen == "none":
        why = f"{errors} Read who is asking first, and decide in a call of its own."
        yield Move("profile-first", recipe.but(screen="model"), why, 0.7 * under - over, _SCREEN_TOKENS)
    else:
        why = f"{errors} Drop the screen."
        yield Move("no-screen", recipe.but(screen="none", screen_examples=0), why, 0.5 * over - under)
    if can_learn and recipe.screen != "classifier":
        why = f"{errors} Let a classifier, fitted on the train rows, decide."
        yield Move("learned-screen", recipe.but(screen="classifier", screen_examples=0), why, 0.3 * (under + over))
    if can_learn and recipe.screen == "model" and not recipe.screen_examples:
        why, more = f"{errors} Show the screen how like requests were decided.", _SCREEN_EXAMPLES * seen.example_tokens
        yield Move("screen-examples", recipe.but(screen_examples=_SCREEN_EXAMPLES), why, 0.6 * (under + over), more)


async def grade_reply(reply: Any, row: Row, context: GradingContext) -> Grade:
    """Return a reply's grade from the judge's findings."""
    shared = context.info.details["rubric"]
    criteria = Criteria.of([*shared, *(row.reference or ())], bool(row.target), bool(context.info.documents))
    # A row's own criteria mean nothing as a mean over rows.
    of_all_rows = [*list(criteria.rubric)[: len(shared) if row.reference else None], *criteria.checks]
    if not isinstance(reply, str) or not reply.strip() or len(reply) > LONGEST_REPLY:
        fault = None if reply is None else "too-long" if isinstance(reply, str) and reply.strip() else "no-text"
        return Grade(0, fault, fields=dict.fromkeys(of_all_rows, 0))
    last = row.inputs[MESSAGES][-1]["content"] if MESSAGES in row.inputs else ""
    # Passages about the reply are added so that a true remark beyond the question is not taken for invention.
    sources = await context.judge.sources.about(as_transcript(row.inputs), last, row.target, reply)
    findings = await context.judge.findings(Case(row.inputs, reply, row.target, sources), list(criteria.all.values()))
    credits = criteria.credits(findings)
    feedback = (
        f"{finding.verdict}: {name} ({one_line(finding.reason, _REASON_WIDTH)})"
        for name, finding in zip(credits, findings, strict=True)
    )
    fault = "invented" if credits.get("grounded", 1) < 1 else "wrong" if credits.get("agrees", 1) < 1 else "rubric"
    return Grade(
        criteria.score(credits), fault, "\n".join(feedback), fields={name: credits[name] for name in of_all_rows}
    )


def _own_rubric(given: Any) -> list[str]:
    given = decoded(given)
    if isinstance(given, dict) or (isinstance(given, list) and not all(isinstance(each, str) for each in given)):
        raise InputError("a row's rubric must be text, or a list of texts")
    return criteria_in(given) if given and isinstance(given, list | str) else []


def _quality_moves(recipe: AssistRecipe, seen: Evidence) -> Iterator[Move]:
    missed, invented, rubric = seen.errors(), seen.errors("invented"), seen.info.details["rubric"]
    if rubric and not recipe.states_rubric:
        why = f"{missed} replies fall short of a rubric that the model has not seen. State it."
        yield Move("state-rubric", recipe.but(states_rubric=True), why, 0.4 * missed, len(" ".join(rubric)) / 4)
    if recipe.passages and not recipe.sources_only:
        why = f"{invented} replies state what no source holds. Allow only what the passages say."
        yield Move("sources-only", recipe.but(sources_only=True), why, 0.5 * invented, 25)
    if not recipe.revises:
        why = f"{missed} replies fall short at the first try. Have the model check and rewrite its draft."
        yield Move("revise", recipe.but(revises=True), why, 0.15 * missed, 1.3 * seen.tokens)


KIND = Assist()
