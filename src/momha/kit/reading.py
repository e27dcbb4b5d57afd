"""Getting the answer out of a reply in any language and format."""

import json
import re
import textwrap
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Protocol

from momha.kit.label_sets import plain_labels
from momha.kit.matching import lettered, letters, mentioned_letters, stated_choices, sure_choice, sure_label
from momha.kit.maths import as_written, from_first_box, plain_value
from momha.kit.mentions import Entity, plain_entities
from momha.kit.parsing import final_parts, plain_json, plain_label, plain_letter, strip_reasoning
from momha.kit.python_code import defines_twice, extract_code, parse_python
from momha.kit.records import doubtful_fields, parse_record, unclear_fields
from momha.kit.sql import extract_sql, fenced_queries
from momha.kit.text import mentioned_labels, normalise, words
from momha.kit.values import split_unit

NO_ANSWER = "(no answer)"
# The reply comes last: a small model otherwise answers from the list of choices.
_FOLLOW_UP = (
    "A model was given these instructions, and an input that is not shown.\n\n<instructions>\n{prompt}\n</instructions>"
    "\n\nReport what its reply says, right or wrong. {request}\n\n<reply>\n{reply}\n</reply>"
)
_SMALLEST_CAP, _USUAL_CAP = 256, 2048
_LOOP = 200  # Characters.
_NUMBER = re.compile(r"[-\d.,:/]+")
_FIGURE = re.compile(r"\d+(?:[.,]\d+)*")
_PIECE_END = re.compile(r'[\n:,"<>\uff1a]')
_PIECES = 6  # At each end of a reply, where an answer that stands apart would be.
_PROSE = re.compile(r"[^\W\d_]{2} [^\W\d_]{2}")
_NOT_SQL = re.compile("syntax error|unrecognized token|incomplete input")


class Reply(Protocol):
    """What the reader needs of a model's reply."""

    text: str
    truncated: bool


def chat_whole(client: Any, messages: Any, **options: Any) -> Any:
    """Call `client.chat`, and ask again with four times the room if the default cap cuts the reply off."""
    reply = client.chat(messages, **options)
    is_stuck = reply.text[-_LOOP:] in reply.text[:-_LOOP] and len(reply.text) > _LOOP
    if not reply.truncated or options.get("max_tokens") or is_stuck:
        return reply
    cap = reply.output_tokens if reply.output_tokens >= _SMALLEST_CAP else _USUAL_CAP  # A server may miscount.
    for times in (4, 2):
        with suppress(RuntimeError):  # The model has less room than that.
            reply = client.chat(messages, **{**options, "max_tokens": times * cap})
            break
    if reply.truncated:
        client.note(unread=True)
    return reply


class Reader:
    """Reads a reply to `prompt`: directly if it is unambiguous, and otherwise by one constrained call.

    That call does not see the example, so it cannot solve the task. Where it fails, or goes against the reply's own
    words, the trace gets the note `unread`. A reply that gives no answer, or was cut off, is read as None.
    """

    def __init__(self, client: Any, prompt: str = "", model: str | None = None) -> None:
        self._client, self._prompt, self._model = client, prompt, model

    def label(self, reply: Reply, labels: Sequence[str]) -> str | None:
        """Return the one label that the reply gives."""
        if reply.truncated:
            return sure_label(reply.text, labels, truncated=True)
        return self._one_of(
            _finished(reply),
            labels,
            plain=lambda text: plain_label(text, labels),
            mentioned=lambda text: mentioned_labels(text, labels),
            request="Which answer does it give: " + " or ".join(f'"{label}"' for label in labels) + "?",
        )

    def letter(self, reply: Reply, options: Sequence[str]) -> str | None:
        """Return the letter of the option that the reply chooses."""
        by_letter = dict(zip(letters(options), options, strict=True))
        return self._one_of(
            _finished(reply),
            list(by_letter),
            plain=lambda text: plain_letter(text, by_letter),
            mentioned=lambda text: mentioned_letters(text, options),
            request=f"The options are:\n{lettered(options)}\nWhich letter does it choose?",
        )

    def labels(self, reply: Reply, config: Mapping[str, Any], as_lines: bool = False) -> list[str] | None:
        """Return the labels that the reply gives, spelled as in `config`. `as_lines`: it was asked for one a line."""
        if not (text := _finished(reply)):
            return None
        known = config["labels"]
        for part in [text, *self._only_part(text)]:
            if (found := plain_labels(part, config, as_lines)) is not None:
                return found
        item = {"type": "string"} if config["other_labels"] else {"type": "string", "enum": known}
        request = "List the labels that it gives: none if it says that none applies, null if it gives no answer."
        if known:
            request += " Spell these as they are here:\n" + "\n".join(known)
        listed = self._list(text, request, "labels", item)
        found = None if listed is None else plain_labels(json.dumps(listed), config)
        mentioned = set(mentioned_labels(text, known))
        is_invalid = listed is not None and found is None
        is_invented = not all(label in known or _holds(text, label) for label in found or ())
        if is_invalid or is_invented or (mentioned and mentioned.isdisjoint(found or ())):
            self._unread()
        return found

    def entities(self, reply: Reply, types: Sequence[str], source: str) -> list[Entity] | None:
        """Return the `{"text", "type"}` list that the reply gives for the text `source`."""
        if not (text := _finished(reply)):
            return None
        if (found := plain_entities(text, types, source)) is not None:
            return found
        entity = _object({"text": {"type": "string"}, "type": {"type": "string", "enum": list(types)}})
        request = (
            "List the entities that it names, each copied exactly: none if it says that there are none, null if it "
            f"gives no answer. Give each the type that it means, one of: {', '.join(types)}."
        )
        if (listed := self._list(text, request, "entities", entity)) is None:
            return None
        found = plain_entities(json.dumps(listed), types, source)
        if found is None or not all(_holds(text, each["text"]) for each in found):
            self._unread()
        return found

    def record(self, reply: Reply, config: Mapping[str, Any], source: str) -> dict[str, Any] | None:
        """Return the fields that the reply gives for the text `source`. Those stated plainly stay as they are."""
        if not (text := _finished(reply)):
            return None
        schema = config["schema"]
        record = parse_record(text, schema)
        if not (unclear := unclear_fields(text, schema, config["rules"], source)):
            return record
        request = f"Give its values for these fields, and null where it gives none:\n{config['guide']}"
        read = parse_record(self._json(text, request, schema) or {}, schema)
        if read is None:
            self._unread()
            return record
        if any(read[name] and name in unclear for name in doubtful_fields(read, schema, text)):
            self._unread()
        if record is None and not any(value not in (None, []) for value in read.values()):
            return None
        return {**(record or {}), **{name: read[name] for name in unclear}}

    def value(self, reply: Reply, boxed: bool = False) -> str | None:
        """Return the final answer to a maths problem, or "". `boxed`: it was told to box that answer and no other."""
        if not (text := _finished(reply)):
            return None if reply.truncated else ""
        for part in [text, *self._only_part(text)]:
            if stated := plain_value(part, boxed):
                return stated
        text = from_first_box(text)  # The working before it would only cost tokens.
        request = (
            "Give its final answer as a number or in LaTeX, with its sign and any unit, and with a point as the "
            "decimal mark. Write a scale such as million in digits. If it offers several answers, give all, joined by "
            "commas."
        )
        found = self._copied(text, request)
        given, written, last = (_figures(each) for each in (found or "", text, text.splitlines()[-1]))
        is_invented = bool(given and written) and not any(figure in "".join(written) for figure in given)
        if (
            is_invented
            or _PROSE.search(split_unit(found or "")[0])
            or (len(last) == 1 and last[0] not in "".join(given))
        ):
            self._unread()
        return as_written(found or "", text)

    def answer(self, reply: Reply) -> str:
        """Return a free-text answer, without what the reply says around it; the whole reply if there is none."""
        text = strip_reasoning(reply.text).strip()
        word = text.removesuffix(".")
        if reply.truncated or not text or (word.isalnum() and len(words(word)) == 1) or _NUMBER.fullmatch(text):
            return text
        for part in self._only_part(text):
            if "\n" not in part and part[:1].isalnum() and part.removesuffix(".")[-1:].isalnum():
                return part
        request = "Copy its answer exactly, and whole, without any introduction, explanation or markup around it."
        return self._verbatim(text, request) or text

    def query(self, reply: Reply) -> str:
        """Return the SQL query that the reply gives; "" if there is none."""
        guess = extract_sql(reply.text, reply.truncated)
        if reply.truncated or not guess:
            return guess
        text = _finished(reply)
        for part in [*self._only_part(text), text]:
            query = extract_sql(part)
            if query and (len(fenced_queries(part)) == 1 or self._is_only_sql(part, query)):
                return query
        return self._verbatim(text, "Copy its final SQL query exactly.", extract_sql) or guess

    def code(self, reply: Reply) -> str:
        """Return the Python source that the reply gives."""
        guess = extract_code(reply.text, reply.truncated)
        if not (text := _finished(reply)):
            return guess
        has_rivals = text.count("```") > 2 and defines_twice(guess)
        if plain_json(text) is None and ("```" in text or _is_python(guess)) and not has_rivals:
            return guess
        for part in self._only_part(text):
            if _is_python(code := extract_code(part)):
                return code
        return self._verbatim(text, "Copy its final Python code exactly, with its indentation.", extract_code) or guess

    def _one_of(
        self,
        text: str,
        choices: Sequence[str],
        plain: Callable[[str], str | None],
        mentioned: Callable[[str], list[str]],
        request: str,
    ) -> str | None:
        if not text:
            return None
        if found := sure_choice(text, self._prompt, plain, mentioned):
            return found
        # As JSON, not as `choices`: a small model that cannot open with a sentence picks its first token at random.
        request += f' If none or several, say "{NO_ANSWER}". Reply as {{"answer": "..."}}.'
        said = self._follow_up(text, request, _object({"answer": {"type": "string", "enum": [*choices, NO_ANSWER]}}))
        if isinstance(record := plain_json(said), dict):
            said = str(record.get("answer"))
        found = plain_label(said, choices)
        pieces = [piece for piece in _PIECE_END.split(text) if piece.strip()]
        apart = {alone for piece in pieces[:_PIECES] + pieces[-_PIECES:] if (alone := plain(piece))}
        expected = stated_choices(text, self._prompt, plain) or apart or set(mentioned(text))
        if said == NO_ANSWER and found is None:
            is_credible = len(expected) != 1
        else:
            is_credible = found is not None and (found in expected or not expected)
        if not is_credible:
            self._unread()
        return found

    def _only_part(self, text: str) -> list[str]:
        parts = final_parts(text, self._prompt)
        return parts if len(parts) == 1 else []

    def _is_only_sql(self, text: str, query: str) -> bool:
        """Return whether the text is that query alone. Only SQLite can tell words after it from its own."""
        if text.strip("` \n").removesuffix(";").strip() != query:
            return False
        try:
            return not _NOT_SQL.search(self._client.tool("query", sql=query)["error"] or "")
        except RuntimeError:  # In `learn`, the tool does not know the database.
            return True

    def _verbatim(self, text: str, request: str, clean: Callable[[str], str] = str.strip) -> str:
        """Ask for a part of the reply. Return "" for anything else, which would be the follow-up's own work."""
        found = clean(self._copied(text, request) or "")
        if found and not _holds(text, found):
            self._unread()
            return ""
        return found

    def _copied(self, text: str, request: str) -> str | None:
        """Ask for the reply's answer as text: "" if it gives none, and None if the call failed."""
        request += ' Reply as {"answer": "..."}, with an empty string if it gives none.'
        found = self._json(text, request, _object({"answer": {"type": "string"}})).get("answer")
        if type(found) in (str, int, float):
            return str(found)
        self._unread()
        return None

    def _list(self, text: str, request: str, name: str, item: dict[str, Any]) -> list[Any] | None:
        schema = _object({name: {"anyOf": [{"type": "array", "items": item}, {"type": "null"}]}})
        found = self._json(text, f'{request}\n\nReply as {{"{name}": [...]}}.', schema).get(name, False)
        if isinstance(found, list | None):
            return found
        self._unread()
        return None

    def _json(self, text: str, request: str, schema: Mapping[str, Any]) -> dict[str, Any]:
        found = plain_json(self._follow_up(text, request, schema))
        return found if isinstance(found, dict) else {}

    def _follow_up(self, text: str, request: str, schema: Mapping[str, Any]) -> str:
        """Make the follow-up call, and return its text; "" if it failed."""
        message = _FOLLOW_UP.format(prompt=self._prompt, reply=text, request=request)
        try:
            reply = chat_whole(self._client, message, model=self._model, schema=schema)
        except RuntimeError:  # Too long for the model.
            return ""
        return _finished(reply)

    def _unread(self) -> None:
        self._client.note(unread=True)


def _finished(reply: Reply) -> str:
    return "" if reply.truncated else strip_reasoning(reply.text).strip()


def _object(fields: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


def _holds(text: str, part: str) -> bool:
    """Return whether a text has a part, perhaps as a JSON string, spacing and letter case aside."""
    forms = (part, json.dumps(part)[1:-1], json.dumps(part, ensure_ascii=False)[1:-1])
    return any(normalise(form).replace(" ", "") in normalise(text).replace(" ", "") for form in forms)


def _figures(text: str) -> list[str]:
    """Return each number's significant digits, which neither its script, separators nor scale change."""
    numbers = ("".join(str(int(each)) for each in found if each.isdecimal()) for found in _FIGURE.findall(text))
    return [number.strip("0") or "0" for number in numbers]


def _is_python(code: str) -> bool:
    return bool(code) and parse_python(textwrap.dedent(code)) is not None
