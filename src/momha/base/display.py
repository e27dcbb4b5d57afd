"""How results show themselves at a Python prompt, in a notebook and in a data frame."""

import html
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import BaseModel

from momha.base.text import one_line, plain

_MOST_IN_HEADLINE, _HEADLINE_WIDTH = 6, 80
_MOST_ROWS, _CELL_WIDTH = 50, 200


class Displayable(BaseModel):
    """A result with a short repr, an HTML table for notebooks, and rows for a data frame.

    The defaults suit a result of a few plain fields. Others override `headline` and `to_rows`.
    """

    def to_rows(self) -> list[dict[str, Any]]:
        """Return the result as flat rows, as in `pandas.DataFrame(result.to_rows())`."""
        return [flattened(self.model_dump())]

    def headline(self) -> dict[str, Any]:
        """Return the few values that the repr shows, by name. By default they are the first texts and numbers."""
        simple = [(name, value) for name, value in self if isinstance(value, str | int | float) and value != ""]
        return dict(simple[:_MOST_IN_HEADLINE])

    def __repr__(self) -> str:
        values = ", ".join(f"{name}={_short_repr(value)}" for name, value in self.headline().items())
        return f"{type(self).__name__}({values})"

    def __str__(self) -> str:
        return repr(self)

    def _repr_html_(self) -> str:
        """Return the repr above a table of the rows. All text is escaped, as users and models wrote it."""
        rows = self.to_rows()
        shown = rows[:_MOST_ROWS]
        columns = list(dict.fromkeys(name for row in shown for name, value in row.items() if value not in (None, "")))
        if len(rows) == 1:
            lines = [_cells("th", [name]) + _cells("td", [rows[0][name]]) for name in columns]
        else:
            lines = [_cells("th", columns), *(_cells("td", map(row.get, columns)) for row in shown)]
        table = "".join(f"<tr>{line}</tr>" for line in lines)
        more = f"<p>The first {len(shown)} of {len(rows):,} rows.</p>" if len(shown) < len(rows) else ""
        # These classes keep a notebook from reading the text between two dollar signs as mathematics.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><code>{html.escape(repr(self))}</code></p>'
            f"<table>{table}</table>{more}</div>"
        )


def flattened(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return nested mappings as one, with dotted names such as `spent.tokens`."""
    flat = {}
    for name, value in values.items():
        if isinstance(value, Mapping):
            flat.update(flattened(value, f"{prefix}{name}."))
        else:
            flat[f"{prefix}{name}"] = value
    return flat


def _short_repr(value: object) -> str:
    return _number(value) if isinstance(value, float) else one_line(repr(value), _HEADLINE_WIDTH)


def _number(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def _cells(tag: str, values: Iterable[object]) -> str:
    return "".join(f"<{tag}>{html.escape(plain(_cell_text(value)))}</{tag}>" for value in values)


def _cell_text(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        return _number(value)
    return one_line(", ".join(map(str, value)) if isinstance(value, list) else value, _CELL_WIDTH)
