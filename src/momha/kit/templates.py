"""Filling a row's values into a user's prompt."""

from collections.abc import Callable, Sequence
from string import Formatter
from typing import Any

from momha.kit.chat import answerable, with_last_query
from momha.kit.text import Turns, cell_text, is_conversation, transcript

LABEL_NAMES = ("labels", "categories", "classes", "label_list")
CONVERSATION = "conversation"  # In the place of a role: the turn's text is the number of a value that holds messages.


class Listed(list[str]):
    """A list that a template may walk, and that it otherwise writes as `text`."""

    def __init__(self, items: Sequence[str], text: str) -> None:
        super().__init__(items)
        self.text = text

    def __str__(self) -> str:
        return self.text


def label_list(labels: Sequence[str]) -> str:
    return ("\n" if any("," in label for label in labels) else ", ").join(labels)


def written(value: object) -> str:
    return value.text if isinstance(value, Listed) else cell_text(value)


class _Formatter(Formatter):
    def convert_field(self, value: Any, conversion: str | None) -> Any:
        is_plain = isinstance(value, str | int | float) and not isinstance(value, bool)
        if not is_plain:
            return written(value)
        return super().convert_field(value, conversion)


class Template:
    """A prompt as `(role, text)` turns, each a `str.format` template with numbered fields and `{labels}`."""

    def __init__(self, turns: Sequence[tuple[str, str]]) -> None:
        self._turns = turns
        self.text = transcript([{"role": role, "content": text} for role, text in turns if role != CONVERSATION])

    def messages(self, *values: Any, labels: Sequence[str] = (), ending: str = "") -> Turns:
        """The messages for one row's values. `ending` is added to the user's last turn."""
        fill, turns = self._filler(values, Listed(labels, label_list(labels))), []
        for role, text in self._turns:
            if role != CONVERSATION:
                if (content := fill(text)) or role != "system":  # Some providers refuse an empty one.
                    turns.append({"role": role, "content": content})
            elif is_conversation(value := values[int(text)]):
                turns += value
            elif value:
                turns.append({"role": "user", "content": cell_text(value)})
        if self._turns[-1][0] == CONVERSATION:
            turns = answerable(turns)
        return with_last_query(turns, lambda text: f"{text.rstrip()}\n\n{ending}") if ending else turns

    def format(self, *values: Any, **more: Any) -> str:
        """The same as one text."""
        return transcript(self.messages(*values, **more))

    def _filler(self, values: Sequence[Any], labels: Listed) -> Callable[[str], str]:
        return lambda text: _Formatter().format(text, *values, labels=labels)
