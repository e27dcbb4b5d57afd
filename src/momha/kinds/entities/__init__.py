"""Named entities: every mention in a text, each with its type."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from momha.data import columns
from momha.data.columns import decoded, strict_object
from momha.data.files import Record
from momha.data.files.conll import TAG, tagged_entities
from momha.data.task import Row, Task, TaskInfo
from momha.errors import InputError
from momha.kinds.base import Cells, Example, Grade, GradingContext, Kind, PerTask
from momha.kinds.metrics import Metric, exact_share, mean_score, micro_f1
from momha.kinds.recipes import Evidence, Move, Recipe, general_moves
from momha.kit import as_text, normalise
from momha.kit.mentions import Entity, mention_and_type

_PLAIN_NAMES = ("entities", "ner_tags", "ner", "spans", "mentions")
_SAMPLE = 1000
Key = tuple[str, str]
_MALFORMED = ("", "")
_MOST_NAMED = 10
_TOKEN_NAMES = ("tokens", "words")
_TEXT_NAMES = ("text", "sentence")
_OFFSET_KEYS = (("start", "end"), ("start_offset", "end_offset"), ("start_char", "end_char"), ("begin", "end"))
_IN_WORD = re.compile(r"(?<=[A-Za-z\u00c0-\u052f])[A-Za-z\u00c0-\u052f]")  # Of the scripts that surely have spaces.
_FEWEST_TELLING = 3


class EntitiesRecipe(Recipe):
    """The choices in a harness that finds entities."""

    constrained: bool = False
    in_text: bool = False
    per_type: bool = False


class Entities(Kind):
    """The grade is the F1 over pairs of mention and type, each counted as often as it is listed."""

    metrics: Mapping[str, Metric] = {"micro-f1": micro_f1, "row-f1": mean_score, "exact": exact_share}
    counts_items = True
    answer_names = (*_PLAIN_NAMES, *sorted(columns.ANSWER_NAMES), "labels", "tags")
    own_columns = ("pos_tags", "chunk_tags", *_PLAIN_NAMES)  # Other markings of the same text.
    recipe = EntitiesRecipe
    harnesses: Mapping[str, dict[str, Any]] = {
        "single-pass": {"per_type": False},
        "pass-per-type": {"per_type": True},
        "no-model": {"no_model": True},
    }

    def recognises(self, task: Task, records: list[Record], target: str | None) -> bool:
        """Take a table if most answers can be read as entities, and most of those are in the text."""
        known = columns.names(records)
        if not task.targets and normalise(target) not in columns.ANSWER_NAMES:
            target = next((name for usual in self.answer_names for name in known if normalise(name) == usual), target)
        if target is None or task.json_schema is not None or len(task.targets) > 1:
            return False
        inputs = task.inputs or [name for name in known if name != target]
        answered = [record for record in records if record.get(target) not in (None, "")]
        read, found = 0, []
        for record in answered:
            if _is_annotation(cell := decoded(record[target])):
                with suppress(InputError):
                    entities = _read_annotation(cell, record, inputs, task.labels or [])
                    text = _unspaced(" ".join(str(_joined(value)) for name, value in record.items() if name != target))
                    found += [_unspaced(entity["text"]) in text for entity in entities]
                    read += 1
        if normalise(target) == "ner_tags" and answered:  # Numbered tags too: `read` then asks for their names.
            return True
        return 2 * read > len(answered) and (2 * sum(found) > len(found) or normalise(target) in _PLAIN_NAMES)

    def read(self, cells: Cells, task: Task) -> Example | None:
        """Read any of the usual ways of marking entities as one list of `{"text", "type"}`."""
        inputs = {name: _joined(value) for name, value in cells.inputs.items()}
        if cells.answer in (None, ""):
            return Example(inputs, "") if task.scorer else None
        if _counts_tokens(task, next(iter(cells.answers)), *inputs):
            raise InputError("most offsets cut through a word. They must count characters, not tokens")
        entities = _read_annotation(cells.answer, cells.record, list(inputs), task.labels or [])
        spelling = {normalise(name): name for name in _given_types(task)}
        for entity in entities if spelling else ():
            if normalise(entity["type"]) not in spelling:
                raise InputError(f"the type {entity['type']!r:.80} is not among the given labels")
            entity["type"] = spelling[normalise(entity["type"])]
        return Example(inputs, entities)

    def describe(self, info: TaskInfo, task: Task, visible: list[Row]) -> TaskInfo:
        """List the types, and give a schema for the reply."""
        used = sorted({entity["type"] for row in visible for entity in row.target})
        types = _given_types(task) or list({normalise(name): name for name in used}.values())
        if not types:
            raise InputError("No row has an entity, so the types are unknown. Name them with --labels.")
        entity = strict_object({"text": {"type": "string"}, "type": {"type": "string", "enum": types}})
        schema = strict_object({"entities": {"type": "array", "items": entity}})
        return info.model_copy(update={"labels": types, "details": {**info.details, "schema": schema}})

    def complete(self, inputs: dict[str, Any], info: TaskInfo) -> dict[str, Any]:
        """Join lists of tokens into texts."""
        return {name: _joined(value) for name, value in inputs.items()}

    async def grade(self, prediction: Any, row: Row, context: GradingContext) -> Grade:
        """Count the entities that are right, wanted and given."""
        return _grade_entities(prediction, row, context.info.labels)

    def instruction(self, info: TaskInfo) -> str:
        """Return the task's description, or a plain one."""
        return info.description or "Find the named entities in the text."

    def baseline(self, info: TaskInfo, prompt: str | None) -> Recipe:
        """Enforce the schema, unless the user's prompt sets the form."""
        return EntitiesRecipe(prompt=prompt, constrained=not prompt)

    def moves(self, recipe: EntitiesRecipe, seen: Evidence) -> Iterator[Move]:
        """Yield its own moves, and then the general ones."""
        errors, types = seen.errors(), len(seen.info.labels)
        if not recipe.constrained:
            malformed = seen.errors("not-a-list", "not-an-entity", "unknown-type")
            why = f"{malformed} replies are not lists of known types. State the form, and enforce it with a schema."
            yield Move("constrain-by-schema", recipe.but(constrained=True), why, 0.5 * malformed + 0.05 * errors, 60)
        if not recipe.in_text:
            invented = seen.errors("not-in-text")
            why = f"{invented} wrong answers have a mention that is not in the text. Drop such mentions."
            yield Move("drop-mentions-not-in-text", recipe.but(in_text=True), why, 0.5 * invented)
        if recipe.per_type:
            why = f"One pass for each of {types} types takes {seen.tokens:.0f} tokens. Ask for all types at once."
            yield Move("single-pass", recipe.but(per_type=False), why, 0, seen.tokens / max(types, 1) - seen.tokens)
        elif types > 1:
            why = f"{errors} errors come with {types} types to look for at once. Ask for one type at a time."
            yield Move("pass-per-type", recipe.but(per_type=True), why, 0.08 * errors, (types - 1) * seen.tokens)
        yield from general_moves(recipe, seen)


@PerTask
def _counts_tokens(task: Task, column: str, *inputs: str) -> bool:
    return _cuts_through_words(task.all_records[:_SAMPLE], column, list(inputs))


def _is_annotation(cell: Any) -> bool:
    """Return whether a cell may mark entities. An object of single values is a record, and one word a label."""
    if isinstance(cell, dict):
        return all(isinstance(value, list) for value in cell.values())
    return isinstance(cell, list) or (isinstance(cell, str) and len(cell.split()) > 1)


def _joined(cell: Any) -> Any:
    return " ".join(tokens) if (tokens := _as_tokens(cell)) else cell


def _given_types(task: Task) -> list[str]:
    """Return the types that the user's labels are, or that they are the tags of."""
    labels = task.labels or []
    if "O" in labels and all(map(TAG.fullmatch, labels)):
        return list(dict.fromkeys(tag.partition("-")[2] for tag in labels if tag != "O"))
    return labels


def _unspaced(text: str) -> str:
    """Return the text without spaces. Tokenised text has some that a model may leave out, as in "O 'Neil"."""
    return "".join(unicodedata.normalize("NFC", text).split())


def _grade_entities(prediction: Any, row: Row, types: list[str]) -> Grade:
    wanted = Counter(map(_key, row.target))
    if not isinstance(prediction, list):
        # No answer is not "no entities": where none is wanted, it counts as one too many.
        counts = (0, wanted.total(), int(not wanted))
        return Grade(0, None if prediction is None else "not-a-list", "The prediction must be a list.", counts)
    given = Counter(map(_key, prediction))
    counts = ((wanted & given).total(), wanted.total(), given.total())
    if wanted == given:
        return Grade(1, counts=counts)
    mistakes = {"Missed": _named(wanted - given, row.target), "Not wanted": _named(given - wanted, prediction)}
    feedback = " ".join(f"{what}: {which}." for what, which in mistakes.items() if which)
    return Grade(2 * counts[0] / (counts[1] + counts[2]), _fault(given, as_text(row.inputs), types), feedback, counts)


def _key(item: Any) -> Key:
    mention, name = mention_and_type(item)
    return (_unspaced(mention), normalise(name)) if isinstance(mention, str) and isinstance(name, str) else _MALFORMED


def _fault(given: Counter[Key], text: str, types: list[str]) -> str | None:
    """Name what is amiss from the prediction and the text alone, so that it tells nothing of the answer."""
    if _MALFORMED in given:
        return "not-an-entity"
    if {name for _, name in given} - set(map(normalise, types)):
        return "unknown-type"
    text = _unspaced(text)
    return "not-in-text" if any(text.count(mention) < count for (mention, _), count in given.items()) else None


def _named(keys: Counter[Key], items: list[Any]) -> str:
    spelled = {_key(item): mention_and_type(item) for item in items}
    named = [
        "a malformed item" if key == _MALFORMED else "{!r:.80} ({:.40})".format(*spelled[key])
        for key in keys.elements()
    ]
    more = f" and {len(named) - _MOST_NAMED} more" if len(named) > _MOST_NAMED else ""
    return ", ".join(named[:_MOST_NAMED]) + more


def _as_tokens(cell: Any) -> list[str] | None:
    value = decoded(cell)
    return value if isinstance(value, list) and value and all(isinstance(token, str) for token in value) else None


def _read_annotation(cell: Any, record: Record, inputs: list[str], tag_names: list[str]) -> list[Entity]:
    """Return a cell's entities. `record` is untrimmed, for offsets, and `tag_names` explain numbered tags."""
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
    if _as_tokens(tokens) and all(map(_is_tag, tags)) and ("O" in tags or " ".join(tokens) == source):
        return tagged_entities(tokens, tags)
    return [_entity(item, source) for item in value]


def _is_tag(value: Any) -> bool:
    return isinstance(value, str) and TAG.fullmatch(value) is not None


def _source(record: Record, inputs: list[str]) -> Any:
    """Return the input that the entities are in: the one named like a text, or else the longest."""
    wanted = set(map(normalise, inputs))
    cells = {normalise(name): cell for name, cell in record.items() if normalise(name) in wanted}
    named = [cells[name] for name in _TEXT_NAMES if name in cells]
    return max(named or cells.values(), key=lambda cell: len(str(cell)), default="")


def _from_tags(tags: list[str], record: Record, source: Any) -> list[Entity]:
    cell = next((cell for name, cell in record.items() if normalise(name) in _TOKEN_NAMES), source)
    tokens = _as_tokens(cell) or str(cell).split()
    if len(tokens) != len(tags):
        raise InputError(f"there are {len(tags)} tags for {len(tokens)} tokens")
    return tagged_entities(tokens, tags)


def _cuts_through_words(records: list[Record], column: str, inputs: list[str]) -> bool:
    """Return whether most offsets, taken as those of characters, cut a word, as offsets of tokens do."""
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
        in_text = isinstance(source, str) and not _as_tokens(source)
        if not (in_text and type(start) is type(end) is int and 0 <= start < end <= len(source)):
            raise InputError(f"the offsets of {item!r:.80} are not those of characters in the text")
        mention = source[start:end]
    if not (isinstance(mention, str) and mention.strip() and isinstance(name, str) and name.strip()):
        raise InputError(f"the entity {item!r:.80} needs a type, and a text or offsets")
    return {"text": mention.strip(), "type": name.strip()}


KIND = Entities()
