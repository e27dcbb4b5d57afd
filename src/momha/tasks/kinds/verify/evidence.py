"""Evidence as text. References to it are no evidence, and having one or not gives the verdict away."""

import re
from collections.abc import Iterator
from typing import Any

from momha.kit import normalise
from momha.kit.text import words
from momha.tasks.columns import as_answer, cell
from momha.tasks.files import Record
from momha.tasks.kinds.whole_file import column_fact
from momha.tasks.structured import decoded

COLUMN = "evidence"
_SHORTEST_UNSTOPPED = 8
_SENTENCE_END = re.compile(r"\s\S*[.!?]$|[\u3002\uff01\uff1f]$")
_REFERENCE = re.compile(r"https?://\S+|[\d\s,;]+")


def as_texts(inputs: dict[str, Any]) -> dict[str, Any]:
    return {name: _text(value) if normalise(name) == COLUMN else value for name, value in inputs.items()}


def _text(given: Any) -> str:
    value = decoded(given)
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return "\n".join(item.strip() for item in value).strip()
    if isinstance(value, list | dict):
        return "\n".join(dict.fromkeys(_sentences(value)))
    return value.strip() if isinstance(value, str) else as_answer(value)


def _sentences(value: Any) -> Iterator[str]:
    """Those among titles and numbers."""
    if isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _sentences(item)
    elif isinstance(value, str) and (
        _SENTENCE_END.search(value.strip()) or ("_" not in value and len(words(value)) >= _SHORTEST_UNSTOPPED)
    ):
        yield value.strip()


def _only_points(records: list[Record], column: str) -> bool:
    """Decided for the whole column: were it dropped row by row, its absence would tell the verdict."""
    cells = [cell(record, column) for record in records]
    texts = [_text(each) for each in cells if as_answer(each) not in ("", "[]")]
    return 2 * sum(not text or bool(_REFERENCE.fullmatch(text)) for text in texts) > len(texts)


only_points = column_fact(_only_points)
