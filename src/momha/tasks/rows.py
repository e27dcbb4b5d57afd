"""From a task's records to clean rows: columns chosen, labels spelled one way, nothing dropped unsaid."""

import re
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import islice
from typing import Any

from momha.base.errors import InputError
from momha.base.storage import digest
from momha.kit import normalise
from momha.tasks import columns, kinds, variants
from momha.tasks.conversations import as_conversation
from momha.tasks.flattening import Table, in_row, read_table
from momha.tasks.kinds.kind import Cells, Example
from momha.tasks.layout import lay_out
from momha.tasks.task import Row, Source, Task


class RowReader:
    """Reads all of a task's sources alike. `notes` says what was inferred and what was left out.

    `task` is the user's, with what the format of its data settles.
    """

    def __init__(self, task: Task) -> None:
        table = read_table(task, task.data)
        self.task = table.task
        self.layout = lay_out(self.task, table.offered(), table.source)
        self.kind = kinds.get(self.layout.kind)
        self.notes = [*table.notes, *self.layout.notes]
        self._given_labels = task.labels
        self._spelling = {_label_key(label): label for label in task.labels or ()}
        chosen = {"inputs": self.layout.inputs, "target": self.layout.targets or None}
        self._settled = self.task.model_copy(update=chosen | ({"kind": self.layout.kind} if self.kind.judged else {}))
        splits = [self._rows(table)]
        for source in task.given_splits[1:]:
            table = read_table(self._settled, source)
            self.notes += table.notes
            splits.append(self._rows(table))
        self.data, *others = self._told_apart(splits)
        self._others = dict(zip(map(id, task.given_splits[1:]), others, strict=True))

    def read(self, source: Source) -> list[Row]:
        """The rows of the task's `search` or `test`."""
        return self._others[id(source)]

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
            majority = _majority(same)
            kept += sorted(majority, key=repr)[:1]
            repeated += len(majority[1:])
            conflicting += len(same) - len(majority)
        self.left_out(repeated, f"of {where} that repeat another row")
        self.left_out(conflicting, f"of {where} whose input also has another answer")
        return kept

    def left_out(self, count: int, which: str) -> None:
        if count:
            self.notes.append(f"Left out: rows {which} ({count}).")

    def _rows(self, table: Table) -> list[Row]:
        records, source, task = table.records, table.source, self.task
        known = columns.names(records)
        inputs, targets = (
            {name: columns.find(name, known, source) for name in names}
            for names in (self.layout.inputs, self.layout.targets)
        )
        group = columns.find(task.group, known, source) if task.group else None
        rows = []
        for at, record in enumerate(records):
            values = {name: clean_cell(record.get(column)) for name, column in inputs.items()}
            if all(value == "" for value in values.values()):
                continue
            answers = {name: clean_cell(record.get(column)) for name, column in targets.items()}
            asserted = table.assertions.get(at)
            try:
                values = {name: as_conversation(value) for name, value in values.items()}
                cells = Cells(values, answers, record)
                example = Example(values, cells.answer) if asserted else self.kind.read(cells, self._settled)
                alternatives = self._alternatives(cells, table.alternatives[at]) if at in table.alternatives else None
            except InputError as error:
                raise in_row(error, source, table.number(at)) from None
            if example:
                in_group = (group and columns.as_answer(record.get(group))) or example.group
                reference = example.reference
                if task.scorer:  # It gets the other columns, and the harness does not.
                    used = (*inputs.values(), *targets.values())
                    reference = {name: clean_cell(value) for name, value in record.items() if name not in used} or None
                row = Row(row_id(example.inputs), example.inputs, example.target, in_group, reference, example.probe)
                rows.append(
                    replace(row, alternatives=alternatives, assertions=asserted) if alternatives or asserted else row
                )
        if not rows:
            hint = " Without answers, give --rubric or --corpus to judge by." * self.kind.judged
            raise InputError(f"{source} has no row with both an input and an answer.{hint}")
        self.left_out(len(records) - len(rows), f"of {source} that lack an input or an answer")
        rows = self._respelled(rows, source) if self.kind.labelled else self.kind.regroup(rows)
        return self._agreed(rows, source) if table.form and table.form.annotated else rows

    def _alternatives(self, cells: Cells, others: list[Any]) -> list[Any]:
        """Each is read as the row's answer would be. An empty one stands for no reply."""
        found = []
        for other in map(clean_cell, others):
            answers = dict.fromkeys(cells.answers, other)
            example = self.kind.read(replace(cells, answers=answers), self._settled) if other != "" else Example({}, "")
            if example:
                found.append([example.target, example.reference])
        return found

    def _agreed(self, rows: list[Row], source: str) -> list[Row]:
        """One row for each example, with the answer that most of its annotators gave."""
        annotations: dict[str, list[Row]] = defaultdict(list)
        for row in rows:
            annotations[repr(row.inputs)].append(row)
        kept = [row for same in annotations.values() for row in _majority(same)[:1]]
        if several := sum(len(same) > 1 for same in annotations.values()):
            self.notes.append(f"Examples of {source} with several annotations, where the majority decides: {several}.")
        self.left_out(len(annotations) - len(kept), f"of {source} on which no majority of annotators agrees")
        if not kept:
            raise InputError(f"{source} has no example on which most annotators agree.")
        return kept

    def _told_apart(self, splits: list[list[Row]]) -> list[list[Row]]:
        """Where letter case or spacing is what the task is about, it counts in inputs, and perhaps in answers."""
        rows, count = variants.told_apart([row for split in splits for row in split], self.layout.kind == "text")
        if not count:
            return splits
        self.notes.append(f"Letter case or spacing changes the answer, so {count:,} rows that look alike are kept.")
        if self.layout.kind == "text" and not self.task.scorer and variants.answers_differ_in_case(rows):
            self.notes.append("Some answers differ only in letter case or spacing, so a prediction must match exactly.")
            rows = [row if row.assertions or row.alternatives else variants.exact(row) for row in rows]
        remaining = iter(rows)
        return [list(islice(remaining, len(split))) for split in splits]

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


def _majority(rows: list[Row]) -> list[Row]:
    """Those with the answer that over half have, if any."""
    answer, votes = Counter(repr(row.target) for row in rows).most_common(1)[0]
    return [row for row in rows if repr(row.target) == answer and 2 * votes > len(rows)]


def _label_key(label: str) -> str:
    """Letter case, spacing and a full stop after a word make no new label."""
    return re.sub(r"(?<=\w)\.$", "", normalise(label))


def clean_cell(value: Any) -> Any:
    if isinstance(value, str):
        return value.strip().encode(errors="replace").decode()
    if isinstance(value, list | dict | int) or (isinstance(value, float) and value == value):
        return value
    return "" if value is None or value != value else str(value)
