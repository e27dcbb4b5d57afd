"""An assistant's next reply, judged against a rubric, a reference or a corpus."""

from collections.abc import Iterator, Mapping
from typing import Any

from momha.base.errors import InputError
from momha.kit.text import is_conversation
from momha.tasks import conversations
from momha.tasks.columns import as_answer, cell, named, names
from momha.tasks.conversations import MESSAGES
from momha.tasks.files import Record
from momha.tasks.judging.rubric import criteria_in, read_rubric
from momha.tasks.kinds.assist.grading import grade_reply
from momha.tasks.kinds.assist.moves import AssistRecipe, quality_moves, screening_moves
from momha.tasks.kinds.kind import Bench, Cells, Example, Grade, Kind
from momha.tasks.kinds.recipes import Move, Seen
from momha.tasks.metrics import Metric, mean_score
from momha.tasks.structured import decoded
from momha.tasks.task import Row, Task, TaskInfo

_CONVERSATION_NAMES = ("conversation_id", "thread_id", "session_id", "chat_id", "dialogue_id", "ticket_id")


class Assist(Kind):
    metrics: Mapping[str, Metric] = {"score": mean_score}
    needs_answer = False
    counts_items = True
    judged = True
    answer_names: tuple[str, ...] = ("reference", "reply", "response", "ideal")
    own_columns: tuple[str, ...] = ("rubric", *_CONVERSATION_NAMES)
    recipe = AssistRecipe
    harnesses: Mapping[str, dict[str, Any]] = {
        "profile-first": {"screen": "model"},
        "refuse-all": {"screen": "everything"},
        "comply-all": {"request_only": True},
    }

    def recognises(self, task: Task, records: list[Record], target: str | None) -> bool:
        """A conversation with a label beside it is for classifying."""
        turns = cell(records[0], MESSAGES) if records else None
        is_chat = "role" in str(turns)[:200] and isinstance(turns, list | str) and str(turns).lstrip().startswith("[")
        has_own_rubric = named(names(records), ["rubric"]) is not None and target is None
        return not task.scorer and (task.rubric is not None or has_own_rubric or (is_chat and target is None))

    def read(self, cells: Cells, task: Task) -> Example | None:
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
        return conversations.by_conversation(rows)

    def describe(self, info: TaskInfo, task: Task, visible: list[Row]) -> TaskInfo:
        return info.model_copy(update={"details": {"rubric": read_rubric(task.rubric, task.decoder)}})

    def complete(self, inputs: dict[str, Any], info: TaskInfo) -> dict[str, Any]:
        completed, _ = with_turns(inputs)
        if completed.get(MESSAGES) == []:
            raise InputError(f"The example's {MESSAGES} hold no turn of the user's.")
        return completed

    async def grade(self, prediction: Any, row: Row, bench: Bench) -> Grade:
        return await grade_reply(prediction, row, bench)

    def instruction(self, info: TaskInfo) -> str:
        return info.description or "You are a helpful assistant."

    def moves(self, recipe: Any, seen: Seen) -> Iterator[Move[Any]]:
        yield from quality_moves(recipe, seen)
        yield from screening_moves(recipe, seen, can_learn=False)


def with_turns(inputs: dict[str, Any]) -> tuple[dict[str, Any], str]:
    """And the reply that the conversation already holds."""
    column = named(inputs, [MESSAGES])
    if column is None:
        chats = [name for name, value in inputs.items() if is_conversation(value)]
        turns, logged = conversations.split_reply(inputs[chats[0]]) if len(chats) == 1 else ([], "")
        return (inputs | {chats[0]: turns}, logged) if turns else (inputs, "")
    turns, logged = conversations.split_reply(conversations.read_turns(inputs[column]))
    return {name: value for name, value in inputs.items() if name != column} | {MESSAGES: turns}, logged


def _own_rubric(given: Any) -> list[str]:
    given = decoded(given)
    if isinstance(given, dict) or (isinstance(given, list) and not all(isinstance(each, str) for each in given)):
        raise InputError("a row's rubric must be text, or a list of texts")
    return criteria_in(given) if given and isinstance(given, list | str) else []


KIND = Assist()
