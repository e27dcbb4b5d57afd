"""What scoring needs to know of a query's text."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

_DIALECT = "sqlite"
_MIRRORED = {"gt": "lt", "lt": "gt", "gte": "lte", "lte": "gte"}
_OPPOSITES = {"eq": "neq", "neq": "eq", "gt": "lte", "lte": "gt", "lt": "gte", "gte": "lt"}


@dataclass(frozen=True)
class Ranking:
    """An ordered query without its LIMIT, and with its sort keys among its columns."""

    sql: str
    keys: list[int]
    offset: int


def orders(sql: str) -> bool:
    """Whether the outermost level has an ORDER BY."""
    depth = 0
    for token in _tokens(sql):
        depth += (token.token_type == TokenType.L_PAREN) - (token.token_type == TokenType.R_PAREN)
        split_by_comment = token.token_type == TokenType.VAR and token.text.upper() == "ORDER"
        if not depth and (token.token_type == TokenType.ORDER_BY or split_by_comment):
            return True
    return False


def ranking(sql: str, columns: list[str]) -> Ranking | None:
    """None where the keys cannot be told. `columns` are the names of the query's own."""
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


def conditions(sql: str, names: set[str]) -> set[tuple[object, ...]] | None:
    """What a query tests, in a form that aliases, order and joins do not change; None if it cannot be parsed.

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
    """Each test, whether it is negated, and whether it is one of several alternatives."""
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
    """A test as signs, each with what is on its left and on its right."""
    if isinstance(test, exp.Between):
        return [("gte", test.this, [test.args["low"]]), ("lte", test.this, [test.args["high"]])]
    if isinstance(test, exp.In):
        return [("eq", test.this, [each]) for each in test.expressions or [test.args.get("query") or test]]
    if isinstance(test, exp.Binary) and isinstance(test, exp.Predicate):
        return [("eq" if isinstance(test, exp.Like) else test.key, test.left, [test.right])]
    return [("true", test, [])]


def _is_link(one: exp.Expr, other: list[exp.Expr], names: set[str]) -> bool:
    """Whether an equation only ties two tables together, by a join or by a subquery."""
    sides = [side.unnest() for side in (one, *other)]
    columns = [
        side.selects[0] if isinstance(side, exp.Select) and not side.args.get("limit") else side for side in sides
    ]
    return all(isinstance(column, exp.Column) and column.name.lower() in names for column in columns)


def _is_leaf(node: exp.Expr) -> bool:
    """A subquery's own conditions are listed apart."""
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
    """ORDER BY may use the select list's aliases, but the list itself may not."""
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
