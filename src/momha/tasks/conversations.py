"""The `messages` input: a conversation up to the turn that is to be answered."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from momha.base.errors import InputError
from momha.base.storage import digest
from momha.kit import normalise
from momha.tasks.columns import by_plain_name
from momha.tasks.structured import decoded
from momha.tasks.task import Row

MESSAGES = "messages"
Turns = list[dict[str, str]]

_ROLES = {
    **dict.fromkeys(("user", "human", "customer"), "user"),
    **dict.fromkeys(("assistant", "gpt", "ai", "bot", "agent", "model"), "assistant"),
    **dict.fromkeys(("system", "developer"), "system"),
}
_LIST_START = re.compile(r"\s*\[\s*[{\]]")
_MOST_BRANCHES = 3  # An opening with more continuations than this is a greeting that many conversations share.
_DEEPEST_OPENING = 4


def read_turns(cell: Any) -> Turns:
    """From a list of messages, the same as JSON or Python text, or the user's one message."""
    if isinstance(cell, str) and _LIST_START.match(cell) and isinstance(cell := decoded(cell), str):
        raise InputError(f"{MESSAGES} begin like a JSON list, but are not one: {cell!r:.60}")
    listed = cell if isinstance(cell, list) else [cell if isinstance(cell, dict) else {"role": "user", "content": cell}]
    return [turn for turn in map(_turn, listed) if turn["content"]]


def _turn(message: Any) -> dict[str, str]:
    fields = by_plain_name(message) if isinstance(message, dict) else {}
    role, content = fields.get("role", fields.get("from")), fields.get("content", fields.get("value"))
    if isinstance(content, list):
        with suppress(KeyError, TypeError):
            content = "\n".join(part["text"] for part in content)
    if normalise(role) not in _ROLES or not isinstance(content, str | int | float):
        raise InputError(
            f"each of {MESSAGES} needs a role (system, user or assistant) and text as its content, not {message!r:.80}"
        )
    return {"role": _ROLES[normalise(role)], "content": str(content).strip().encode(errors="replace").decode()}


def split_reply(turns: Turns) -> tuple[Turns, str]:
    """The conversation up to the user's last turn, and the reply that it got, if any."""
    last = max((at for at, turn in enumerate(turns) if turn["role"] == "user"), default=-1)
    return turns[: last + 1], "\n".join(turn["content"] for turn in turns[last + 1 :] if turn["role"] == "assistant")


def as_transcript(inputs: dict[str, Any]) -> str:
    """The words of an example's inputs."""
    parts = (
        "\n".join(turn["content"] for turn in value) if name == MESSAGES and isinstance(value, list) else str(value)
        for name, value in inputs.items()
    )
    return "\n".join(parts)


def by_conversation(rows: list[Row]) -> list[Row]:
    """Rows that begin alike are turns of one conversation, and get one group, unless they have one."""
    asked = {
        at: [normalise(turn["content"]) for turn in row.inputs[MESSAGES] if turn["role"] == "user"]
        for at, row in enumerate(rows)
        if row.group is None
    }
    groups = {at: name for name, members in _conversations(asked, 1) for at in members}
    return [replace(row, group=groups[at]) if at in groups else row for at, row in enumerate(rows)]


def _conversations(asked: dict[int, list[str]], depth: int) -> Iterator[tuple[str, list[int]]]:
    by_opening: dict[tuple[str, ...], dict[int, list[str]]] = defaultdict(dict)
    for at, turns in asked.items():
        by_opening[tuple(turns[:depth])][at] = turns
    for opening, alike in by_opening.items():
        branches = {turns[depth] for turns in alike.values() if len(turns) > depth}
        if len(branches) > _MOST_BRANCHES and depth < _DEEPEST_OPENING:
            yield from _conversations(alike, depth + 1)
        else:
            yield digest(opening)[:16], list(alike)
