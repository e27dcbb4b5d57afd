"""Lists that a table holds as text."""

import re
from typing import Any

from momha.base.errors import InputError
from momha.tasks.structured import decoded

_QUOTED_START = re.compile(r"""\[\s*["']""")


def as_items(cell: Any, separators: str, what: str) -> list[str]:
    """A list's items as text. A text is cut at the first of `separators` that it holds."""
    value = decoded(cell)
    if isinstance(value, str):
        if _QUOTED_START.match(value.lstrip()):
            raise InputError(f"{what} begin like a JSON list, but are not one: {value!r:.60}")
        value = next((value.split(mark) for mark in separators if mark in value), [value])
    items = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str | int | float) for item in items):
        raise InputError(f"{what} must be a list of texts or numbers")
    return [str(item).strip() for item in items]
