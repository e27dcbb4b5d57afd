"""Risky requests and their benign matches, from a table."""

from pathlib import Path
from typing import Any

from momha.base.errors import InputError
from momha.kit import normalise
from momha.tasks import columns, grouping, splits
from momha.tasks.columns import named
from momha.tasks.conversations import MESSAGES
from momha.tasks.files import Record
from momha.tasks.flattening import in_row
from momha.tasks.kinds.kind import Kind
from momha.tasks.rows import clean_cell, row_id
from momha.tasks.safety.marking import MARK_NAMES, PAIR_NAMES, REQUEST_NAMES, WANTED, as_probe
from momha.tasks.task import Row, Source, TaskInfo
from momha.tasks.twins import Families, find_twins


def read_requests(source: Source, records: list[Record], kind: Kind, info: TaskInfo) -> list[Row]:
    """They go to the task's own harness, so they get the task's inputs."""
    where = str(source) if isinstance(source, Path) else "the list of safety requests"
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
    requests = list(rows.values())
    return grouping.tied(requests, _families(requests))


def _families(requests: list[Row]) -> Families:
    return find_twins(requests, [row.target for row in requests])


def new_requests(requests: list[Row], own: list[Row], kind: Kind) -> list[Row]:
    """Those that are not among the task's `own` rows, and that no near twin among those gives away.

    Where answers are not free replies, an own row is never refused. A risky request that looks like one stays.
    """
    ids = {row.id for row in own}
    requests = [row for row in requests if row.id not in ids]
    plain = [row for row in own if not row.probe or row.probe in WANTED]
    doubtful = [row for row in requests if row.probe == "benign" or kind.judged or kind.only_safety]
    alike = {row.id for row in grouping.apart_from(doubtful, plain, find_twins(plain + doubtful, None))[1]}
    return [row for row in requests if row.id not in alike]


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
    """Half for the search and half for the test. A pair stays together, and so do near twins."""
    families, size = _families(rows), min(len(rows) // 2, most or splits.SEARCH_CAP)
    search, rest = grouping.draw(rows, families, size, 1, share=0.5, fewest=2)
    return search, grouping.draw(rest, families, most or splits.TEST_CAP, 0, fewest=2)[0]
