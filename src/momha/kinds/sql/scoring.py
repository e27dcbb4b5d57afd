"""Execution match: whether a query gives the reference's result, but for the order of columns and ties, and float
noise.

Only this module imports sqlglot, for what the results cannot show.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from momha.errors import StoppedError
from momha.kinds.base import Grade
from momha.kinds.sql.databases import Result, Rows, printable, run_query

_LEAST_SECONDS, _TIMES_SLOWER = 5, 10
_SHOWN_ROWS, _SHOWN_COLUMNS = 3, 8
_MOST_PARSED = 2000  # Characters beyond twice the reference's. The parser runs without a time limit.
_EXACT_BELOW = 2**53
_MOST_STEPS = 20_000_000  # Cells looked at in the search for an order of columns.
_DIALECT = "sqlite"
_MIRRORED = {"gt": "lt", "lt": "gt", "gte": "lte", "lte": "gte"}
_OPPOSITES = {"eq": "neq", "neq": "eq", "gt": "lte", "lte": "gt", "lt": "gte", "gte": "lt"}


def score(database: Path, prediction: object, reference: str) -> Grade:
    """Run both queries, and grade the prediction."""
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
        fault = "wrong-order" if _same_rows(given.rows, wanted.rows) else "wrong-rows"
    return Grade(0, fault, f"The query gives {_summary(given)}. The answer's gives {_summary(wanted)}.")


@dataclass(frozen=True)
class Ranking:
    """An ordered query without its LIMIT, and with its sort keys among its columns."""

    sql: str
    keys: list[int]
    offset: int


def _agrees(database: Path, given: Result, reference: str, wanted: Result) -> bool:
    if _same_sequence(given.rows, wanted.rows):
        return True
    if not _orders(reference):
        return _same_rows(given.rows, wanted.rows)
    return _differs_by_ties(database, given, reference, wanted)


def _differs_by_ties(database: Path, given: Result, reference: str, wanted: Result) -> bool:
    """Return whether only rows with equal sort keys have changed places, also across a LIMIT."""
    ranking = _ranking(reference, wanted.columns)
    if ranking is None:
        return False
    whole = run_query(database, ranking.sql).rows
    ties = groupby(whole, key=lambda row: [row[at] for at in ranking.keys])
    ranks = [rank for rank, (_, tied) in enumerate(ties) for _ in tied]
    places = ranks[ranking.offset :][: len(wanted.rows)]
    pool = [row[: len(wanted.columns)] for row in whole]
    # The rewritten query is trusted only if it accounts for the reference's own result.
    return len(places) == len(wanted.rows) and all(
        _drawn_from(each.rows, places, pool, ranks) for each in (given, wanted)
    )


def _asks_the_same(prediction: str, given: Result, reference: str, wanted: Result) -> bool:
    """Return whether two queries with no rows test the same. Any query can return nothing."""
    if _tables(given) != _tables(wanted) or _columns(given) != _columns(wanted):
        return False
    if prediction == reference:
        return True
    if len(prediction) > _MOST_PARSED + 2 * len(reference):
        return False
    names = {column for _, column in wanted.reads}
    tested = _conditions(reference, names)
    return tested is not None and tested == _conditions(prediction, names)


def _tables(result: Result) -> set[str]:
    return {table for table, _ in result.reads}


def _columns(result: Result) -> set[tuple[str, str]]:
    return {(table, column) for table, column in result.reads if column}


def _summary(result: Result) -> str:
    first = [[printable(value) for value in row[:_SHOWN_COLUMNS]] for row in result.rows[:_SHOWN_ROWS]]
    return f"{'over ' if result.more else ''}{len(result.rows)} rows of {len(result.columns)} columns, starting {first}"


def _same_rows(given: Rows, wanted: Rows) -> bool:
    return _drawn_from(given, [0] * len(given), wanted, [0] * len(wanted))


def _same_sequence(given: Rows, wanted: Rows) -> bool:
    return _drawn_from(given, range(len(given)), wanted, range(len(wanted)))


def _drawn_from(given: Rows, given_ranks: Sequence[int], pool: Rows, pool_ranks: Sequence[int]) -> bool:
    """Return whether, in some order of its columns, each given row is a different row of the pool, of the same rank."""
    if not Counter(zip(given_ranks, given, strict=True)) - Counter(zip(pool_ranks, pool, strict=True)):
        return True
    steady = _without_noise([*given, *pool])
    ours, theirs = (list(zip(*rows, strict=True)) for rows in (steady[: len(given)], steady[len(given) :]))
    pending: list[list[int]] = [[]]
    steps = 0
    while pending and steps < _MOST_STEPS:
        placed = pending.pop()
        steps += len(steady) * (len(placed) + 1) + len(ours)
        have = Counter(zip(given_ranks, *(ours[at] for at in placed), strict=True))
        if have <= Counter(zip(pool_ranks, *theirs[: len(placed)], strict=True)):
            if len(placed) == len(ours):
                return True
            # Equal columns are tried once, and the given order first.
            free = {ours[at]: at for at in reversed(range(len(ours))) if at not in placed}
            pending += [[*placed, at] for at in sorted(free.values(), reverse=True)]
            steps += len(given) * len(ours)
    return False


def _without_noise(rows: Rows) -> Rows:
    """Make floats that are close equal. Rounding would part those on either side of a boundary."""
    floats = {value for row in rows for value in row if isinstance(value, float) and math.isfinite(value)}
    steady: dict[float, Any] = {}
    anchor = math.inf
    for value in sorted(floats):
        if _is_remainder(value) or (abs(value) < _EXACT_BELOW and _close(value, round(value))):
            steady[value] = round(value)
        else:
            steady[value] = anchor = anchor if _close(value, anchor) else value
    return [tuple(steady.get(value, value) if isinstance(value, float) else value for value in row) for row in rows]


def _close(one: float, other: float) -> bool:
    return math.isclose(one, other, rel_tol=1e-11)


def _is_remainder(value: float) -> bool:
    """Return whether it is what 0.1 + 0.2 - 0.3 leaves: unlike a truly tiny value, that has only a few bits."""
    return abs(value) < 1e-12 and abs(value.as_integer_ratio()[0]) < 2**16


def _orders(sql: str) -> bool:
    """Return whether the outermost level has an ORDER BY."""
    depth = 0
    for token in _tokens(sql):
        depth += (token.token_type == TokenType.L_PAREN) - (token.token_type == TokenType.R_PAREN)
        split_by_comment = token.token_type == TokenType.VAR and token.text.upper() == "ORDER"
        if not depth and (token.token_type == TokenType.ORDER_BY or split_by_comment):
            return True
    return False


def _ranking(sql: str, columns: list[str]) -> Ranking | None:
    """Return an ordered query's ranking, or None where the keys cannot be told. `columns` are the query's own."""
    query = _parsed(sql)
    if not isinstance(query, exp.Query) or not (order := query.args.get("order")):
        return None
    names, selected = [name.lower() for name in columns], [each.unalias() for each in query.selects]
    aliases = {each.alias.lower(): each.unalias() for each in query.selects if each.alias}
    keys: list[int] = []
    added: list[exp.Expr] = []
    for key in (term.this.this if isinstance(term.this, exp.Collate) else term.this for term in order.expressions):
        name = key.name.lower() if isinstance(key, exp.Column) and not key.table else None
        if key.is_int:
            keys.append(int(key.to_py()) - 1)
        elif name in names and (name in aliases or not isinstance(query, exp.Select)):
            keys.append(names.index(name))
        elif key in selected and len(selected) == len(names):
            keys.append(selected.index(key))
        elif isinstance(query, exp.Select):
            keys.append(len(names) + len(added))
            added.append(_without_aliases(key, aliases))
        else:
            return None
    offset = query.args.get("offset")
    if offset and not offset.expression.is_int:
        return None
    query.set("limit", None)
    query.set("offset", None)
    whole = query.select(*added) if added else query
    return Ranking(whole.sql(_DIALECT, comments=False), keys, max(int(offset.expression.to_py()), 0) if offset else 0)


def _conditions(sql: str, names: set[str]) -> set[tuple[object, ...]] | None:
    """Return what a query tests, in a form that aliases, order and joins do not change; None if it cannot be parsed.

    SQLite takes a double-quoted word for text, unless it is one of these `names`.
    """
    query = _parsed(sql)
    if query is None:
        return None
    aliases = {alias.alias.lower(): alias.this for alias in query.find_all(exp.Alias)}

    def terms(side: exp.Expr) -> tuple[str, ...]:
        if isinstance(side, exp.Column) and not side.table and side.name.lower() not in names:
            side = aliases.get(side.name.lower(), side)
        return tuple(filter(None, (_term(node, names) for node in side.dfs(prune=_is_leaf))))

    found: set[tuple[object, ...]] = {(node.key,) for node in query.find_all(exp.Except, exp.Intersect)}
    for clause in query.find_all(exp.Where, exp.Having, exp.Join):
        condition = clause.args.get("on") if isinstance(clause, exp.Join) else clause.this
        for test, is_denied, is_optional in _tests(condition) if condition else ():
            for sign, one, other in _comparisons(test):
                if sign == "eq" and not is_denied and _is_link(one, other, names):
                    continue
                sign = _OPPOSITES.get(sign, f"not {sign}") if is_denied else sign
                sides = terms(one), tuple(term for each in other for term in terms(each))
                found.add((is_optional, min((sign, *sides), (_MIRRORED.get(sign, sign), *sides[::-1]))))
    for limit in query.find_all(exp.Limit, exp.Offset):
        if isinstance(limit, exp.Offset) or limit.expression.name == "0":
            found.add((limit.key, terms(limit.expression)))
    return found


def _tests(condition: exp.Expr) -> Iterator[tuple[exp.Expr, bool, bool]]:
    """Yield each test, whether it is negated, and whether it is one of several alternatives."""
    waiting = [(condition, False, False)]
    while waiting:
        node, is_denied, is_optional = waiting.pop()
        if isinstance(node, exp.Paren | exp.Not):
            waiting.append((node.this, is_denied != isinstance(node, exp.Not), is_optional))
        elif isinstance(node, exp.And | exp.Or):
            is_choice = isinstance(node, exp.Or) != is_denied
            waiting += [(side, is_denied, is_optional or is_choice) for side in (node.left, node.right)]
        else:
            is_denied = is_denied != bool(node.args.get("negate"))
            is_choice = isinstance(node, exp.In) and len(node.expressions) > 1 and not is_denied
            yield node, is_denied, is_optional or is_choice


def _comparisons(test: exp.Expr) -> list[tuple[str, exp.Expr, list[exp.Expr]]]:
    """Return a test as signs, each with what is on its left and on its right."""
    if isinstance(test, exp.Between):
        return [("gte", test.this, [test.args["low"]]), ("lte", test.this, [test.args["high"]])]
    if isinstance(test, exp.In):
        return [("eq", test.this, [each]) for each in test.expressions or [test.args.get("query") or test]]
    if isinstance(test, exp.Binary) and isinstance(test, exp.Predicate):
        return [("eq" if isinstance(test, exp.Like) else test.key, test.left, [test.right])]
    return [("true", test, [])]


def _is_link(one: exp.Expr, other: list[exp.Expr], names: set[str]) -> bool:
    """Return whether an equation only ties two tables together, by a join or by a subquery."""
    sides = [side.unnest() for side in (one, *other)]
    columns = [
        side.selects[0] if isinstance(side, exp.Select) and not side.args.get("limit") else side for side in sides
    ]
    return all(isinstance(column, exp.Column) and column.name.lower() in names for column in columns)


def _is_leaf(node: exp.Expr) -> bool:
    """Return whether a term ends here. A subquery's own conditions are listed apart."""
    return isinstance(node, exp.Column | exp.From | exp.Join | exp.Where | exp.Having)


def _term(node: exp.Expr, names: set[str]) -> str:
    if isinstance(node, exp.Column) and node.name.lower() in names:
        return f"column {node.name.lower()}"
    if isinstance(node, exp.Literal | exp.Column):
        return f"value {_plain(node.name)}"
    if isinstance(node, exp.Ordered):
        return "desc" if node.args.get("desc") else "asc"
    if isinstance(node, exp.Boolean | exp.Anonymous):
        return str(node.this).lower()
    is_operation = isinstance(node, exp.Func | exp.Binary | exp.Neg | exp.Null | exp.Distinct)
    return node.key if is_operation and not isinstance(node, exp.Lower | exp.Upper) else ""


def _without_aliases(key: exp.Expr, aliases: dict[str, exp.Expr]) -> exp.Expr:
    """Replace aliases by what they stand for. ORDER BY may use them, but the select list itself may not."""
    return key.transform(
        lambda node: (
            exp.paren(aliases[node.name.lower()])
            if isinstance(node, exp.Column) and not node.table and node.name.lower() in aliases
            else node
        )
    )


def _plain(value: str) -> str:
    with suppress(ValueError):
        return repr(float(value))
    return value.strip("% ").casefold()


def _tokens(sql: str) -> list[Token]:
    for ending in ("", "*/"):  # SQLite lets the last comment stay open.
        with suppress(SqlglotError):
            return sqlglot.tokenize(sql + ending, _DIALECT)
    return []


def _parsed(sql: str) -> exp.Expr | None:
    with suppress(SqlglotError, RecursionError):
        return next(filter(None, sqlglot.parse(sql, _DIALECT)), None)
    return None
