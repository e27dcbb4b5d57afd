"""A cell's value as text, as JSON or as a number, with nothing rounded."""

import json
import math
from decimal import Decimal
from typing import Any

from momha.tasks.files.as_written import Shown
from momha.tasks.files.json_files import SpelledNumber
from momha.tasks.files.values import plain_value


def value_of(cell: Any) -> Any:
    return plain_value(cell.value) if isinstance(cell, Shown) else cell


def as_json(cell: Any) -> str:
    value = value_of(cell)
    if isinstance(value, SpelledNumber):  # The json module cannot be told how to write a number.
        return value.spelling
    if isinstance(value, dict):
        return "{" + ", ".join([f"{as_json(str(key))}: {as_json(each)}" for key, each in value.items()]) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(as_json, value)) + "]"
    if isinstance(value, float) and not math.isfinite(value):
        return "null"
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace").decode()


def as_text(cell: Any) -> str:
    value = value_of(cell)
    if isinstance(cell, Shown) and (isinstance(value, bool) or (cell.isdecimal() and int(cell) == value)):
        return str(cell)  # A postcode keeps its zeros.
    if isinstance(value, str):
        return value.encode(errors="replace").decode()
    return "" if value is None else as_json(value)


def fits_a_float(value: Any) -> bool:
    if isinstance(value, SpelledNumber):
        return Decimal(value.spelling) in (Decimal(repr(value)), Decimal(f"{value:.17g}"))
    return isinstance(value, float) or (type(value) is int and abs(value) <= 2**53)
