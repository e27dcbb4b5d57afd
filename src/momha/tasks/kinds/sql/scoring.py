"""Execution match: the predicted query's result against the reference's."""

from itertools import groupby
from pathlib import Path

from momha.base.errors import StoppedError
from momha.tasks.kinds.kind import Grade
from momha.tasks.kinds.sql import syntax
from momha.tasks.kinds.sql.databases import printable
from momha.tasks.kinds.sql.matching import drawn_from, same_rows, same_sequence
from momha.tasks.kinds.sql.running import Result, run_query

_LEAST_SECONDS, _TIMES_SLOWER = 5, 10
_SHOWN_ROWS, _SHOWN_COLUMNS = 3, 8
_MOST_PARSED = 2000  # Characters beyond twice the reference's. The parser runs without a time limit.


def score(database: Path, prediction: object, reference: str) -> Grade:
    wanted = run_query(database, reference)
    if wanted.error or wanted.more:
        raise StoppedError(f"An answer's query no longer runs on {database}: {wanted.error or 'too many rows'}.")
    seconds = _LEAST_SECONDS + _TIMES_SLOWER * wanted.seconds
    given = run_query(database, prediction, len(wanted.rows) + _SHOWN_ROWS, seconds)
    if given.error:
        return Grade(0, given.fault, given.error)
    if len(given.columns) != len(wanted.columns):
        fault = "wrong-columns"
    elif _tables(wanted) and not _tables(given):
        fault = "reads-no-table"
    elif given.more or len(given.rows) != len(wanted.rows):
        fault = "wrong-rows" if given.rows or given.more else "no-rows"
    elif not wanted.rows:
        if _asks_the_same(str(prediction), given, reference, wanted):
            return Grade(1)
        return Grade(0, "no-rows", "Neither query returns rows, but their tables, columns or conditions differ.")
    elif _agrees(database, given, reference, wanted):
        return Grade(1)
    else:
        fault = "wrong-order" if same_rows(given.rows, wanted.rows) else "wrong-rows"
    return Grade(0, fault, f"The query gives {_summary(given)}. The answer's gives {_summary(wanted)}.")


def _agrees(database: Path, given: Result, reference: str, wanted: Result) -> bool:
    if same_sequence(given.rows, wanted.rows):
        return True
    if not syntax.orders(reference):
        return same_rows(given.rows, wanted.rows)
    return _differs_by_ties(database, given, reference, wanted)


def _differs_by_ties(database: Path, given: Result, reference: str, wanted: Result) -> bool:
    """Rows with equal sort keys may change places, also across a LIMIT."""
    ranking = syntax.ranking(reference, wanted.columns)
    if ranking is None:
        return False
    whole = run_query(database, ranking.sql).rows
    ties = groupby(whole, key=lambda row: [row[at] for at in ranking.keys])
    ranks = [rank for rank, (_, tied) in enumerate(ties) for _ in tied]
    places = ranks[ranking.offset :][: len(wanted.rows)]
    pool = [row[: len(wanted.columns)] for row in whole]
    # The rewritten query is trusted only if it accounts for the reference's own result.
    return len(places) == len(wanted.rows) and all(
        drawn_from(each.rows, places, pool, ranks) for each in (given, wanted)
    )


def _asks_the_same(prediction: str, given: Result, reference: str, wanted: Result) -> bool:
    """Any query can return nothing, so the evidence must come from the query itself."""
    if _tables(given) != _tables(wanted) or _columns(given) != _columns(wanted):
        return False
    if prediction == reference:
        return True
    if len(prediction) > _MOST_PARSED + 2 * len(reference):
        return False
    names = {column for _, column in wanted.reads}
    tested = syntax.conditions(reference, names)
    return tested is not None and tested == syntax.conditions(prediction, names)


def _tables(result: Result) -> set[str]:
    return {table for table, _ in result.reads}


def _columns(result: Result) -> set[tuple[str, str]]:
    return {(table, column) for table, column in result.reads if column}


def _summary(result: Result) -> str:
    first = [[printable(value) for value in row[:_SHOWN_COLUMNS]] for row in result.rows[:_SHOWN_ROWS]]
    return f"{'over ' * result.more}{len(result.rows)} rows of {len(result.columns)} columns, starting {first}"
