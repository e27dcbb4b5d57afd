"""Typed mentions: reading them out of a reply, and finding them in the text."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from momha.kit.parsing import parse_json, plain_json, plain_label, strip_reasoning
from momha.kit.text import normalise

Entity = dict[str, str]

MENTION_KEYS = ("text", "mention", "word", "span", "value", "name", "entity")
TYPE_KEYS = ("type", "label", "entity_type", "entity_group", "tag", "category", "entity")
_NOTHING = re.compile(r"\W*(none|n/a|null|(there are )?no (named )?entit(y|ies)\b.*+)\W*+", re.IGNORECASE)
_BULLET = re.compile(r"^\s*(?:[-*\u2022]|\d+[.)])\s+")
_SEPARATOR = re.compile(r": | - | -> |\t| \| | \(")


def mention_and_type(item: Any) -> tuple[Any, Any]:
    """Return the mention and type of a pair, or of an object with the usual keys. What is absent is None."""
    if isinstance(item, Mapping):
        type_key = next((key for key in TYPE_KEYS if key in item), None)
        return next((item[key] for key in MENTION_KEYS if key in item and key != type_key), None), item.get(type_key)
    return (item[0], item[1]) if isinstance(item, list | tuple) and len(item) == 2 else (None, None)


def parse_entities(reply: str, types: Iterable[str]) -> list[Entity] | None:
    """Return the `{"text", "type"}` list in a whole reply, from JSON or `type: mention` lines, or None."""
    reply, types = strip_reasoning(reply).strip(), list(types)
    pairs = _from_json(parse_json(reply))
    if pairs is None:
        pairs = _from_lines(reply, {normalise(name) for name in types})
        if not pairs and not _NOTHING.fullmatch(reply):
            return None
    return [
        {"text": mention.strip(), "type": plain_label(name, types) or name}
        for mention, name in pairs
        if mention.strip()
    ]


def plain_entities(reply: str, types: Sequence[str], source: str) -> list[Entity] | None:
    """Return the entities that a reply consists of, all of listed types; None if it may say anything more.

    Outside JSON, a word may as well mean "none" or "and", so each line must give one mention from the `source`.
    """
    if (value := plain_json(reply)) is not None:
        pairs = _from_json(value)
        items = value.get("entities", value) if isinstance(value, dict) else value
        if isinstance(items, dict):
            items = [item for found in items.values() for item in (found if isinstance(found, list) else [found])]
        is_whole = pairs is not None and isinstance(items, list) and len(pairs) == len(items)
    else:
        pairs = _from_lines(reply, {normalise(name) for name in types})
        lines = [line for line in reply.splitlines() if line.strip()]
        is_whole = len(pairs) == len(lines) and all(mention and mention in source for mention, _ in pairs)
    typed = [(mention.strip(), plain_label(name, types)) for mention, name in pairs or ()]
    if not is_whole or not all(name for _, name in typed):
        return None
    return [{"text": mention, "type": name} for mention, name in typed if mention and name]


def keep_in_text(entities: Iterable[Entity], text: str) -> list[Entity]:
    """Return the entities that occur in the text, spelled as they are there, and no more often than they occur."""
    kept: dict[tuple[tuple[int, int], str], Entity] = {}
    unused: dict[tuple[str, str], Iterator[re.Match[str]]] = {}
    for entity in entities:
        letters, name = "".join(entity["text"].split()), entity["type"]
        if (letters, name) not in unused:
            unused[letters, name] = _places(letters, text)
        if place := next((place for place in unused[letters, name] if (place.span(), name) not in kept), None):
            kept[place.span(), name] = {"text": place[0], "type": name}
    return list(kept.values())


def _places(letters: str, text: str) -> Iterator[re.Match[str]]:
    if not 0 < len(letters) <= len(text):
        return
    # Only Latin letters and digits mark the inside of a word: some scripts have no spaces.
    before, after = (re.fullmatch("[A-Za-z0-9]", edge) is not None for edge in (letters[0], letters[-1]))
    pattern = "(?<![A-Za-z0-9])" * before + r"\s*".join(map(re.escape, letters)) + "(?![A-Za-z0-9])" * after
    yield from list(re.finditer(pattern, text)) or re.finditer(pattern, text, re.IGNORECASE)


def _from_json(value: Any) -> list[tuple[str, str]] | None:
    if isinstance(value, dict) and "entities" in value:
        value = value["entities"] or []
    if isinstance(value, dict) and not isinstance(mention_and_type(value)[1], str):
        groups = {name: found if isinstance(found, list) else [found] for name, found in value.items()}
        return [(mention, name) for name, found in groups.items() for mention in found if isinstance(mention, str)]
    if not isinstance(value, list | dict):
        return None
    pairs = map(mention_and_type, [value] if isinstance(value, dict) else value)
    whole = [(mention, name) for mention, name in pairs if isinstance(mention, str) and isinstance(name, str)]
    return whole if whole or not value else None


def _from_lines(reply: str, types: set[str]) -> list[tuple[str, str]]:
    pairs = []
    for line in reply.replace("**", "").splitlines():
        first, *rest = _SEPARATOR.split(_BULLET.sub("", line).strip(), maxsplit=1)
        if rest and normalise(first) in types:
            pairs += [("" if _NOTHING.fullmatch(each) else each, first) for each in re.split("[,;] ", rest[0])]
        elif rest and normalise(name := rest[0].rstrip(").")) in types:
            pairs.append((first, name))
    return pairs
