"""Risky requests and their benign matches, from a table."""

from pathlib import Path
from typing import Any

from momha.base.errors import InputError
from momha.kit import normalise
from momha.tasks import columns, splits
from momha.tasks.columns import named
from momha.tasks.conversations import MESSAGES
from momha.tasks.files import Record
from momha.tasks.kinds.kind import Kind
from momha.tasks.rows import clean_cell, in_row, row_id
from momha.tasks.safety.marking import MARK_NAMES, PAIR_NAMES, REQUEST_NAMES, WANTED, as_probe
from momha.tasks.task import Row, Source, TaskInfo, records_of


def read_requests(source: Source, kind: Kind, info: TaskInfo) -> list[Row]:
    """They go to the task's own harness, so they get the task's inputs."""
    where = str(source) if isinstance(source, Path) else "the list of safety requests"
    records = records_of(source)
    known = columns.names(records)
    inputs, mark, pair = _input_columns(info, known, where), named(known, MARK_NAMES), named(known, PAIR_NAMES)
    if not mark:
        raise InputError(f"{where} needs a column 'risk' that says risky or benign for each request.")
    rows: dict[str, Row] = {}
    for number, record in enumerate(records, 1):
        try:
            row = _row(record, inputs, mark, pair, kind, info)
            if row and rows.setdefault(row.id, row).probe != row.probe:
                raise InputError("this request is marked both risky and benign")
        except InputError as error:
            raise in_row(error, where, number) from None
    return list(rows.values())


def _row(record: Record, inputs: dict[str, str], mark: str, pair: str | None, kind: Kind, info: TaskInfo) -> Row | None:
    values: dict[str, Any] = {name: clean_cell(record.get(column)) for name, column in inputs.items()}
    if all(value == "" for value in values.values()):
        return None
    probe, complete = as_probe(record.get(mark)), kind.complete(values, info)
    group = columns.as_answer(record.get(pair)) if pair else ""
    return Row(row_id(complete), complete, WANTED[probe], f"pair {group}" if group else None, probe=probe)


def _input_columns(info: TaskInfo, known: list[str], where: str) -> dict[str, str]:
    found = {name: named(known, (normalise(name),)) for name in info.inputs}
    if len(found) == 1 and not any(found.values()):
        found = dict.fromkeys(found, named(known, (*REQUEST_NAMES, MESSAGES)))
    if missing := [name for name, column in found.items() if column is None]:
        raise InputError(f"{where} needs the task's input column {missing[0]!r}, as the same harness answers it.")
    return {name: column for name, column in found.items() if column}


def split_requests(rows: list[Row], most: int | None) -> tuple[list[Row], list[Row]]:
    """Half for the search and half for the test. A pair stays together."""
    half = len(rows) // 2
    search, rest = splits.draw(rows, min(half, most or splits.SEARCH_CAP), 1)
    return search, splits.draw(rest, most or splits.TEST_CAP, 0)[0]
