"""A record's options, from one column or from several."""

import re
from string import ascii_lowercase, ascii_uppercase
from typing import Any

from momha.base.errors import InputError
from momha.kit import normalise
from momha.tasks.columns import as_answer, by_plain_name, names
from momha.tasks.files import Record
from momha.tasks.kinds.list_cells import as_items
from momha.tasks.structured import decoded

_LISTS = ("options", "choices")
_PREFIXES = [word + gap for word in ("option", "choice") for gap in ("_", " ", "")]
_FAMILIES = [
    *([f"{prefix}{letter}" for letter in ascii_lowercase] for prefix in _PREFIXES),
    *([f"{prefix}{number}" for number in range(1, 27)] for prefix in _PREFIXES),
    list(ascii_lowercase),
]
COLUMNS = (*_LISTS, *(name for family in _FAMILIES for name in family))
_COLUMNS = frozenset(COLUMNS)
_OWN_LETTER = re.compile(r"\(?([A-Za-z])[.)]\s+(.+)", re.DOTALL)


def is_column(name: str) -> bool:
    return normalise(name) in _COLUMNS


def is_named_column(name: str) -> bool:
    """Its name says that it holds options, as a bare letter does not."""
    return is_column(name) and len(normalise(name)) > 1


def only_features(records: list[Record]) -> bool:
    """Columns named A, B and so on, with no question beside them and the answer."""
    known = names(records)
    return not any(map(is_named_column, known)) and sum(not is_column(name) for name in known) < 2


def options_of(record: Record) -> list[str]:
    found = _given(by_plain_name(record))
    while found and not found[-1]:  # A table is as wide as its longest question.
        found.pop()
    if not 2 <= len(found) <= len(ascii_uppercase):
        raise InputError(f"a question needs 2 to {len(ascii_uppercase)} options, and this has {len(found)}")
    if "" in found:
        raise InputError(f"option {ascii_uppercase[found.index('')]} is blank")
    marked = [match for option in found if (match := _OWN_LETTER.fullmatch(option))]
    if "".join(match[1] for match in marked).upper() == ascii_uppercase[: len(found)]:
        return [match[2] for match in marked]
    return found


def _given(record: Record) -> list[str]:
    for name in _LISTS:
        if as_answer(record.get(name)):
            return as_items(_as_list(decoded(record[name])), "\n|;", "the options")
    for family in _FAMILIES:
        if family[0] in record and family[1] in record:
            width = next((at for at, name in enumerate(family) if name not in record), len(family))
            return [_text(record[name]) for name in family[:width]]
    raise InputError("there are no options: give a column named options or choices, or columns A, B, C and so on")


def _text(value: Any) -> str:
    return value.strip() if isinstance(value, str) else as_answer(value)


def _as_list(value: Any) -> Any:
    """An object has its options under `text`, or under their letters."""
    if isinstance(value, dict) and isinstance(value.get("text"), list):
        return value["text"]
    if isinstance(value, dict) and sorted(map(normalise, value)) == list(ascii_lowercase[: len(value)]):
        return [value[key] for key in sorted(value, key=normalise)]
    return value
