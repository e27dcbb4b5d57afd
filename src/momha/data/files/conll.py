"""CoNLL files: a token and its tag on each line, and a blank line after each sentence."""

import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from momha.errors import InputError

TAG = re.compile(r"O|[BIESLU]-\S+")
_DOCUMENT_MARK = "-DOCSTART-"


def read_conll(text: str, path: Path) -> Iterator[dict[str, Any]]:
    """Yield each sentence's text and entities."""
    tokens: list[str] = []
    tags: list[str] = []
    for number, line in enumerate([*io.StringIO(text, newline=None), ""], 1):
        cells = re.findall(r"[^ \t\n]+", line)
        if not line.strip() or cells[0] == _DOCUMENT_MARK:
            if tokens:
                yield {"text": " ".join(tokens), "entities": tagged_entities(tokens, tags)}
            tokens, tags = [], []
        elif len(cells) > 1 and TAG.fullmatch(cells[-1]):
            tokens.append(line.partition("\t")[0].strip(" ") or cells[0] if "\t" in line else cells[0])
            tags.append(cells[-1])
        elif tokens or not line.startswith("# "):  # A comment may stand above a sentence.
            raise InputError(
                f"{path}, line {number}: {line.strip()!r:.80} must start with a token and end with its tag, "
                "such as O, B-person or I-person."
            )


def tagged_entities(tokens: Sequence[str], tags: Sequence[str]) -> list[dict[str, str]]:
    """Return the entities that the tags mark.

    One rule reads BIO, IOB1, BIOES and BILOU: a token joins an open entity of its type, or else starts one.
    """
    entities: list[dict[str, str]] = []
    open_type = ""
    for token, tag in zip(tokens, tags, strict=True):
        place, _, name = tag.partition("-")
        if place in "IEL" and name == open_type:
            entities[-1]["text"] += f" {token}"
        elif name:
            entities.append({"text": token, "type": name})
        open_type = name if place in "BI" else ""
    return entities
