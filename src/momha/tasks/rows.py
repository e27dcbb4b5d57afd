"""From a task's records to clean rows: columns chosen, labels spelled one way, nothing dropped unsaid."""

import re
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

from momha.base.errors import InputError
from momha.base.storage import digest
from momha.kit import normalise
from momha.tasks import columns, kinds
from momha.tasks.files import Record
from momha.tasks.kinds.kind import Cells
from momha.tasks.layout import lay_out
from momha.tasks.task import Row, Source, Task


class RowReader:
    """Reads all of a task's sources alike. `notes` says what was inferred and what was left out."""

    def __init__(self, task: Task) -> None:
        self._task = task
        records, source = task.records(task.data), _name(task.data)
        self.layout = lay_out(task, records, source)
        self.kind = kinds.get(self.layout.kind)
        self.notes = list(self.layout.notes)
        self._given_labels = task.labels
        self._spelling = {_label_key(label): label for label in task.labels or ()}
        self.data = self._rows(records, source)

    def read(self, source: Source) -> list[Row]:
        return self._rows(self._task.records(source), _name(source))

    def distinct(self, rows: list[Row], where: str) -> list[Row]:
        """One row for each input. Repeats would pass for independent evidence, and could cross splits."""
        repeats: dict[str, list[Row]] = defaultdict(list)
        for row in rows:
            repeats[row.id].append(row)
        kept, repeated, conflicting = [], 0, 0
        for same in repeats.values():
            if len(same) == 1:
                kept += same
                continue
            answer, votes = Counter(repr(row.target) for row in same).most_common(1)[0]
            majority = [row for row in same if repr(row.target) == answer and 2 * votes > len(same)]
            kept += sorted(majority, key=repr)[:1]
            repeated += len(majority[1:])
            conflicting += len(same) - len(majority)
        self.left_out(repeated, f"of {where} that repeat another row")
        self.left_out(conflicting, f"of {where} whose input also has another answer")
        return kept

    def left_out(self, count: int, which: str) -> None:
        if count:
            self.notes.append(f"Left out: rows {which} ({count}).")

    def _rows(self, records: list[Record], source: str) -> list[Row]:
        known = columns.names(records)
        inputs, targets = (
            {name: columns.find(name, known, source) for name in names}
            for names in (self.layout.inputs, self.layout.targets)
        )
        group = columns.find(self._task.group, known, source) if self._task.group else None
        rows = []
        for number, record in enumerate(records, 1):
            values = {name: clean_cell(record.get(column)) for name, column in inputs.items()}
            if all(value == "" for value in values.values()):
                continue
            answers = {name: clean_cell(record.get(column)) for name, column in targets.items()}
            try:
                example = self.kind.read(Cells(values, answers, record), self._task)
            except InputError as error:
                raise in_row(error, source, number) from None
            if example:
                in_group = (group and columns.as_answer(record.get(group))) or example.group
                reference = example.reference
                if self._task.scorer:  # It gets the other columns, and the harness does not.
                    used = (*inputs.values(), *targets.values())
                    reference = {name: clean_cell(value) for name, value in record.items() if name not in used} or None
                rows.append(
                    Row(row_id(example.inputs), example.inputs, example.target, in_group, reference, example.probe)
                )
        if not rows:
            hint = " Without answers, give --rubric or --corpus to judge by." * self.kind.judged
            raise InputError(f"{source} has no row with both an input and an answer.{hint}")
        self.left_out(len(records) - len(rows), f"of {source} that lack an input or an answer")
        return self._respelled(rows, source) if self.kind.labelled else self.kind.regroup(rows)

    def _respelled(self, rows: list[Row], source: str) -> list[Row]:
        counts = Counter(row.target for row in rows)
        usual = {}
        all_whole = all(re.fullmatch(r"-?\d+(\.0)?", label) for label in (*counts, *self._spelling))
        for label in sorted(counts, key=lambda label: (-counts[label], label)):
            key = _label_key(label)
            if all_whole and key not in self._spelling:  # pandas writes 1 as 1.0 in a column that has a gap.
                key = next((known for known in (key.removesuffix(".0"), f"{key}.0") if known in self._spelling), key)
            if self._given_labels and key not in self._spelling:
                raise InputError(f"{source} has the answer {label!r:.80}, which is not among the given labels.")
            usual[label] = self._spelling.setdefault(key, label)
        return [row if usual[row.target] == row.target else replace(row, target=usual[row.target]) for row in rows]


def row_id(inputs: dict[str, Any]) -> str:
    return digest([normalise(value) for value in inputs.values()])[:16]


def _label_key(label: str) -> str:
    """Letter case, spacing and a full stop after a word make no new label."""
    return re.sub(r"(?<=\w)\.$", "", normalise(label))


def in_row(error: InputError, source: str, number: int) -> InputError:
    return InputError(f"{source}, row {number}: {str(error).rstrip('.')}.")


def _name(source: Source) -> str:
    return str(source) if isinstance(source, Path) else "the list of examples"


def clean_cell(value: Any) -> Any:
    if isinstance(value, str):
        return value.strip().encode(errors="replace").decode()
    if isinstance(value, list | dict | int) or (isinstance(value, float) and value == value):
        return value
    return "" if value is None or value != value else str(value)
