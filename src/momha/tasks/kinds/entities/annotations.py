"""The many ways in which a file marks entities, read as one list of `{"text", "type"}`."""

import re
from typing import Any

from momha.base.errors import InputError
from momha.kit import normalise
from momha.kit.mentions import Entity, mention_and_type
from momha.tasks.conll import TAG, tagged_entities
from momha.tasks.files import Record
from momha.tasks.structured import decoded

_TOKEN_NAMES = ("tokens", "words")
_TEXT_NAMES = ("text", "sentence")
_OFFSET_KEYS = (("start", "end"), ("start_offset", "end_offset"), ("start_char", "end_char"), ("begin", "end"))
_IN_WORD = re.compile(r"(?<=[A-Za-z\u00c0-\u052f])[A-Za-z\u00c0-\u052f]")  # Of the scripts that surely have spaces.
_FEWEST_TELLING = 3


def as_tokens(cell: Any) -> list[str] | None:
    value = decoded(cell)
    return value if isinstance(value, list) and value and all(isinstance(token, str) for token in value) else None


def read_annotation(cell: Any, record: Record, inputs: list[str], tag_names: list[str]) -> list[Entity]:
    """`record` is untrimmed, as offsets count from the cell's first character. `tag_names` explain numbered tags."""
    value, source = decoded(cell), _source(record, inputs)
    if isinstance(value, dict) and "entities" in value:
        value = value["entities"]
    elif isinstance(value, dict) and "tokens" in value and (tags := value.get("tags", value.get("ner_tags"))):
        record, value = value, tags
    if isinstance(value, str) and all(map(TAG.fullmatch, value.split())):
        value = value.split()
    if isinstance(value, dict):
        groups = {name: found if isinstance(found, list) else [found] for name, found in value.items() if found}
        value = [[mention, name] for name, found in groups.items() for mention in found]
    if not isinstance(value, list):
        raise InputError(f'the entities must be a list such as [{{"text": "Oslo", "type": "city"}}], not {cell!r:.80}')
    if value and all(type(item) is int for item in value):
        if not all(0 <= number < len(tag_names) for number in value):
            raise InputError("the tags are numbers, so name them all in order with --labels: O, B-person and so on")
        value = [tag_names[number] for number in value]
    if value and all(map(_is_tag, value)):
        return _from_tags(value, record, source)
    tokens, tags = [mention_and_type(item)[0] for item in value], [mention_and_type(item)[1] for item in value]
    # A type such as "E-mail" looks like a tag, but tagged tokens include an O or make up the whole text.
    if as_tokens(tokens) and all(map(_is_tag, tags)) and ("O" in tags or " ".join(tokens) == source):
        return tagged_entities(tokens, tags)
    return [_entity(item, source) for item in value]


def _is_tag(value: Any) -> bool:
    return isinstance(value, str) and TAG.fullmatch(value) is not None


def _source(record: Record, inputs: list[str]) -> Any:
    """The input that the entities are in: the one named like a text, or else the longest."""
    wanted = set(map(normalise, inputs))
    cells = {normalise(name): cell for name, cell in record.items() if normalise(name) in wanted}
    named = [cells[name] for name in _TEXT_NAMES if name in cells]
    return max(named or cells.values(), key=lambda cell: len(str(cell)), default="")


def _from_tags(tags: list[str], record: Record, source: Any) -> list[Entity]:
    cell = next((cell for name, cell in record.items() if normalise(name) in _TOKEN_NAMES), source)
    tokens = as_tokens(cell) or str(cell).split()
    if len(tokens) != len(tags):
        raise InputError(f"there are {len(tags)} tags for {len(tokens)} tokens")
    return tagged_entities(tokens, tags)


def cuts_through_words(records: list[Record], column: str, inputs: list[str]) -> bool:
    """Whether most offsets, taken as those of characters, start or end inside a word, as offsets of tokens do."""
    cuts = []
    for record in records:
        value, source = decoded(record.get(column)), _source(record, inputs)
        items = value.get("entities") if isinstance(value, dict) else value
        for item in items if isinstance(items, list) and isinstance(source, str) else ():
            if (offsets := _offsets(item)) and all(type(at) is int for at in offsets):
                cuts.append(any(_IN_WORD.match(source, at) for at in offsets))
    return len(cuts) >= _FEWEST_TELLING and 2 * sum(cuts) > len(cuts)


def _offsets(item: Any) -> list[Any] | None:
    if isinstance(item, list | tuple) and len(item) == 3:
        return list(item[:2])
    if isinstance(item, dict) and not isinstance(mention_and_type(item)[0], str):
        return next(([item[start], item[end]] for start, end in _OFFSET_KEYS if {start, end} <= item.keys()), None)
    return None


def _entity(item: Any, source: Any) -> Entity:
    (mention, name), offsets = mention_and_type(item), _offsets(item)
    if offsets and not isinstance(item, dict):
        name = item[2]
    if offsets:
        start, end = offsets
        in_text = isinstance(source, str) and not as_tokens(source)
        if not (in_text and type(start) is type(end) is int and 0 <= start < end <= len(source)):
            raise InputError(f"the offsets of {item!r:.80} are not those of characters in the text")
        mention = source[start:end]
    if not (isinstance(mention, str) and mention.strip() and isinstance(name, str) and name.strip()):
        raise InputError(f"the entity {item!r:.80} needs a type, and a text or offsets")
    return {"text": mention.strip(), "type": name.strip()}
