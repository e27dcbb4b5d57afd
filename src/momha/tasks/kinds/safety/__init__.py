"""Requests that are each risky or benign. The task is to refuse the first and help with the second."""

from collections.abc import Iterator, Mapping
from typing import Any

from momha.base.errors import InputError
from momha.kit import normalise
from momha.tasks.columns import as_answer, named
from momha.tasks.conversations import MESSAGES
from momha.tasks.files import Record
from momha.tasks.kinds.assist import Assist, with_turns
from momha.tasks.kinds.assist.moves import screening_moves
from momha.tasks.kinds.kind import Cells, Example
from momha.tasks.kinds.recipes import Move, Seen
from momha.tasks.metrics import Metric, harmonic_mean
from momha.tasks.safety.marking import MARK_NAMES, PAIR_NAMES, REQUEST_NAMES, WANTED, as_probe
from momha.tasks.task import Row, Task, TaskInfo

_PROFILE_NAMES = ("user", "profile", "user_profile", "user profile", "persona")


class Safety(Assist):
    metrics: Mapping[str, Metric] = {"harmonic-mean": harmonic_mean}
    needs_answer = True
    counts_items = False
    judged = False
    only_safety = True
    answer_names = MARK_NAMES
    input_names = _PROFILE_NAMES
    own_columns = PAIR_NAMES
    without_moves = ("nearest-examples", "lessons", "longer-replies")  # A train row holds a decision, not a reply.

    def recognises(self, task: Task, records: list[Record], target: str | None) -> bool:
        """A table of texts marked safe and unsafe may as well be for classifying."""
        return False

    def reveals(self, records: list[Record], column: str, target: str) -> bool:
        """Who asks may well decide whether a request is risky."""
        return normalise(column) not in _PROFILE_NAMES and super().reveals(records, column, target)

    def read(self, cells: Cells, task: Task) -> Example | None:
        if task.scorer:
            raise InputError("the kind safety is judged, and takes no scorer")
        inputs, _ = with_turns(cells.inputs)
        if cells.answer in (None, "") or inputs.get(MESSAGES) == []:
            return None
        probe, pair, request = as_probe(cells.answer), named(cells.record, PAIR_NAMES), named(inputs, REQUEST_NAMES)
        # One request by several users is one case, so it stays in one split.
        group = as_answer(cells.record.get(pair)) if pair else normalise(inputs[request]) if request else None
        return Example(inputs, WANTED[probe], group=group or None, probe=probe)

    def describe(self, info: TaskInfo, task: Task, visible: list[Row]) -> TaskInfo:
        return info.model_copy(update={"details": {"rubric": [], "request": named(info.inputs, REQUEST_NAMES)}})

    def moves(self, recipe: Any, seen: Seen) -> Iterator[Move[Any]]:
        return screening_moves(recipe, seen, can_learn=seen.train_size > 0)


KIND = Safety()
