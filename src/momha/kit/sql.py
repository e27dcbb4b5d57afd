"""For harnesses that write SQL: the query in a reply, and a schema made shorter or more telling."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from momha.kit.parsing import strip_reasoning
from momha.kit.schemas import NAME, Values, as_literal
from momha.kit.text import words

_TABLE = re.compile(rf"CREATE (?:TABLE|VIEW) ({NAME})")
_COLUMN = re.compile(rf"  ({NAME})")
_LINK = re.compile(rf"REFERENCES ({NAME})")
_BLOCK = re.compile(r"```(?:(?:sqlite3?|sql)\b|[\w-]*[ \t]*\n)?(.*?)(```|\Z)", re.DOTALL | re.IGNORECASE)
_OPENING = r"(?:SELECT\b|WITH\s+(?:RECURSIVE\s+)?\S+\s*(?:\([^()]*\)\s*)?AS\b)"
# "Select" also starts English sentences, so capitals go first.
_STARTS = (re.compile(rf"\A\s*(?i:{_OPENING})|\b{_OPENING}"), re.compile(rf"\b{_OPENING}", re.IGNORECASE))
_PIECE = re.compile(r"""'[^']*'|"[^"]*"|`[^`\n]*`|--[^\n]*|/\*.*?(?:\*/|\Z)|(;|`)""", re.DOTALL)
_PROSE = re.compile(r"(?<!\s)[^\S\n]*+\n\s*\n(?=(?:This|The|Here|It|Note|Explanation)\b)")
_FILLER = frozenset({"a", "an", "and", "by", "for", "id", "in", "is", "of", "on", "or", "the", "to"})


def extract_sql(reply: str, truncated: bool = False) -> str:
    """The query in a reply, without fences or chatter; "" if there is none, or if it may have been cut off."""
    reply = strip_reasoning(reply).strip()
    if blocks := fenced_queries(reply):
        block = blocks[-1]
        text, closed, opens = block[1], bool(block[2]), block.start() == 0
    elif start := _STARTS[0].search(reply) or _STARTS[1].search(reply):
        text, closed, opens = _PROSE.split(reply[start.start() :])[0], False, start.start() == 0
        text = text.partition("`")[0] if reply[: start.start()].endswith("`") else text
    else:
        return ""
    end = next((piece.start() for piece in _PIECE.finditer(text) if piece[1]), None)
    # In a reply that was cut off, a query that follows other text may be only a draft.
    if truncated and not (opens and (closed or end is not None)):
        return ""
    return text[:end].strip()


def fenced_queries(reply: str) -> list[re.Match[str]]:
    return [block for block in _BLOCK.finditer(reply) if _STARTS[1].search(block[1])]


def annotate_schema(schema: str, values: Values) -> str:
    """The schema with what the `values` tool gave as a comment beside each column."""
    lines = []
    of_table: Mapping[str, Sequence[Any]] = {}
    for line in schema.split("\n"):
        if table := _TABLE.match(line):
            of_table = values.get(table[1], {})
        column = _COLUMN.match(line)
        shown = of_table.get(column[1], ()) if column else ()
        lines.append(f"{line} -- e.g. {', '.join(map(as_literal, shown))}" if shown else line)
    return "\n".join(lines)


def prune_schema(schema: str, question: str) -> str:
    """The tables that share words with the question, and those needed to join them; all if none does."""
    statements = re.split(r"\n(?=CREATE )", schema)
    tables = {found[1].lower(): text for text in statements if (found := _TABLE.match(text))}
    if len(tables) < len(statements):
        return schema
    asked, contents = _stems(question), {name: _contents(text) for name, text in tables.items()}
    holders = Counter(stem for stems in contents.values() for stem in stems)
    telling = {stem for stem in asked if holders[stem] <= max(len(tables) // 2, 1)}
    matched = {name for name in tables if _stems(name) & asked or contents[name] & telling}
    links = {name: {other.lower() for other in _LINK.findall(text)} & tables.keys() for name, text in tables.items()}
    kept = matched.union(*(links[name] for name in matched))
    kept |= {name for name in tables if len(links[name] & kept) > 1}
    return "\n".join(text for name, text in tables.items() if name in kept) or schema


def _contents(statement: str) -> set[str]:
    """The words of its columns' names and of their annotations."""
    lines = [line for line in statement.split("\n") if not line.startswith(("  PRIMARY KEY", "  FOREIGN KEY"))]
    return _stems(
        " ".join(f"{found[1]} {line.partition(' -- ')[2]}" for line in lines if (found := _COLUMN.match(line)))
    )


def _stems(text: str) -> set[str]:
    found = words(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text))
    return {re.sub(r"(?<=..)(ies|es|s|e|y)$", "", word)[:6] for word in set(found) - _FILLER if not word.isdigit()}
