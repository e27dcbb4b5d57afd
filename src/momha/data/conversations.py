"""Chat messages as an input."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from momha.base.files import digest
from momha.data.columns import by_plain_name, decoded
from momha.data.task import Row
from momha.errors import InputError
from momha.kit import normalise
from momha.kit.text import Turns, cell_text, is_conversation

MESSAGES = "messages"
ROLES = {
    **dict.fromkeys(("user", "human", "customer"), "user"),
    **dict.fromkeys(("assistant", "gpt", "ai", "bot", "agent", "model"), "assistant"),
    **dict.fromkeys(("system", "developer"), "system"),
}
_LIST_START = re.compile(r"\s*\[\s*[{\]]")
_MOST_BRANCHES = 3  # An opening with more continuations than this is a greeting that many conversations share.
_DEEPEST_OPENING = 4


def read_turns(cell: Any) -> Turns:
    """Return the turns in a list of messages, the same as JSON or Python text, or the user's one message."""
    if isinstance(cell, str) and _LIST_START.match(cell) and isinstance(cell := decoded(cell), str):
        raise InputError(f"{MESSAGES} begin like a JSON list, but are not one: {cell!r:.60}")
    listed = cell if isinstance(cell, list) else [cell if isinstance(cell, dict) else {"role": "user", "content": cell}]
    return [turn for turn in map(_turn, listed) if turn["content"]]


def role_and_content(message: Any) -> tuple[str, Any]:
    """Return a message's role and content, as OpenAI, Anthropic, Gemini, ShareGPT or LangChain write them."""
    fields = by_plain_name(message) if isinstance(message, dict) else {}
    if isinstance(fields.get("data"), dict):  # As LangSmith stores it.
        fields = fields["data"] | fields
    role = next((fields[name] for name in ("role", "from", "type") if name in fields), "")
    content = next((fields[name] for name in ("content", "value", "parts") if name in fields), None)
    if isinstance(content, list):
        with suppress(KeyError, TypeError):
            content = "\n".join(part if isinstance(part, str) else part["text"] for part in content)
    return normalise(role), content


def as_conversation(cell: Any) -> Any:
    """Return a list of chat messages, or its JSON text, as `{"role", "content"}` dicts.

    Any other cell stays as it is. So does a conversation with tool calls, which cannot be sent without its tools.
    """
    listed = decoded(cell) if isinstance(cell, str) and _LIST_START.match(cell) else cell
    if not isinstance(listed, list) or not listed:
        return cell
    for message in listed:
        role, content = role_and_content(message)
        if role not in ROLES or content is None or isinstance(content, dict) or message.get("tool_calls"):
            return cell
        if isinstance(content, list):
            if "tool_" in cell_text([part.get("type") for part in content if isinstance(part, dict)]):
                return cell
            raise InputError("a message holds an image, a sound or a file, and only text can be sent")
    return read_turns(listed) or ""


def conversation_input(rows: Sequence[Row]) -> str | None:
    """Return the input that holds chat messages, if only one does."""
    names = {name for row in rows for name, value in row.inputs.items() if is_conversation(value)}
    return names.pop() if len(names) == 1 else None


def split_reply(turns: Turns) -> tuple[Turns, str]:
    """Return the conversation up to the user's last turn, and the reply that it got, if any."""
    last = max((at for at, turn in enumerate(turns) if turn["role"] == "user"), default=-1)
    return turns[: last + 1], "\n".join(turn["content"] for turn in turns[last + 1 :] if turn["role"] == "assistant")


def as_transcript(inputs: dict[str, Any]) -> str:
    """Return the words of an example's inputs."""
    parts = (
        "\n".join(turn["content"] for turn in value) if is_conversation(value) else cell_text(value)
        for value in inputs.values()
    )
    return "\n".join(parts)


def by_conversation(rows: list[Row]) -> list[Row]:
    """Give one group to the rows that begin alike, as turns of one conversation, unless they have a group."""
    column = MESSAGES if MESSAGES in rows[0].inputs else conversation_input(rows)
    asked = {
        at: [normalise(turn["content"]) for turn in row.inputs[column] if turn["role"] == "user"]
        for at, row in enumerate(rows)
        if row.group is None and column and is_conversation(row.inputs[column])
    }
    groups = {at: name for name, members in _conversations(asked, 1) for at in members}
    return [replace(row, group=groups[at]) if at in groups else row for at, row in enumerate(rows)]


def _turn(message: Any) -> dict[str, str]:
    role, content = role_and_content(message)
    if role not in ROLES or not isinstance(content, str | int | float):
        raise InputError(
            f"each of {MESSAGES} needs a role (system, user or assistant) and text as its content, not {message!r:.80}"
        )
    return {"role": ROLES[role], "content": str(content).strip().encode(errors="replace").decode()}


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
