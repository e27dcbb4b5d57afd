"""Building a request from what is the user's own: their prompt's template, and a row's chat messages."""

from collections.abc import Callable, Sequence
from string import Formatter
from typing import Any

from momha.kit.text import Example, Turns, cell_text, is_conversation, transcript

LABEL_NAMES = ("labels", "categories", "classes", "label_list")
CONVERSATION = "conversation"  # In the place of a role: the turn's text is the number of a value that holds messages.
_CLOSING = "That was the conversation. Now give your answer about it."


class Listed(list[str]):
    """A list that a template may walk, and that it otherwise writes as `text`."""

    def __init__(self, items: Sequence[str], text: str) -> None:
        super().__init__(items)
        self.text = text

    def __str__(self) -> str:
        return self.text


def label_list(labels: Sequence[str]) -> str:
    """Return the labels as a prompt lists them."""
    return ("\n" if any("," in label for label in labels) else ", ").join(labels)


def written(value: object) -> str:
    """Return a value as a template writes it."""
    return value.text if isinstance(value, Listed) else cell_text(value)


class Template:
    """A prompt as `(role, text)` turns, each a `str.format` template with numbered fields and `{labels}`."""

    def __init__(self, turns: Sequence[tuple[str, str]]) -> None:
        self._turns = turns
        self.text = transcript([{"role": role, "content": text} for role, text in turns if role != CONVERSATION])

    def messages(self, *values: Any, labels: Sequence[str] = (), ending: str = "") -> Turns:
        """Return the messages for one row's values. `ending` is added to the user's last turn."""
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
        """Return the same as one text."""
        return transcript(self.messages(*values, **more))

    def _filler(self, values: Sequence[Any], labels: Listed) -> Callable[[str], str]:
        return lambda text: _Formatter().format(text, *values, labels=labels)


def chat_messages(example: Example, query: Callable[[Example], str]) -> Turns:
    """Return the messages in an example's input. `query` words the user's last turn, together with the other inputs."""
    names = [name for name, value in example.items() if name != "target" and is_conversation(value)]
    if len(names) != 1:
        return [{"role": "user", "content": query(example)}]
    turns = answerable(example[names[0]])
    if example.keys() <= {names[0], "target"}:
        return turns
    return with_last_query(turns, lambda text: query({**example, names[0]: text}))


def answerable(turns: Turns) -> Turns:
    """Return the turns, with the last word given to the user.

    A model would otherwise go on with the assistant's turn.
    """
    roles = [turn["role"] for turn in turns if turn["role"] != "system"]
    if not roles:
        return [*turns[:-1], {**turns[-1], "role": "user"}]
    return turns if roles[-1] == "user" else [*turns, {"role": "user", "content": _CLOSING}]


def with_last_query(turns: Turns, change: Callable[[str], str]) -> Turns:
    """Return the turns, with the text of the user's last one changed."""
    at = max(at for at, turn in enumerate(turns) if turn["role"] == "user")
    return [*turns[:at], {"role": "user", "content": change(turns[at]["content"])}, *turns[at + 1 :]]


def as_shown(turns: Turns, own: Turns) -> str:
    """Another example's messages as one text, less those that the request's `own` messages already hold."""
    return transcript([turn for at, turn in enumerate(turns) if own[at : at + 1] != [turn]] or turns[-1:])


def extended(
    own: Turns, system: str = "", shown: Sequence[str] = (), preface: str = "", later: Sequence[str] = ()
) -> Turns:
    """Return `own` messages with more for the system message, turns `shown` before them, a `preface` and `later` turns.

    The preface goes before the user's last turn. `shown` begins with the user, and `later` with the model.
    """
    turns = with_last_query(own, lambda text: preface + text)
    start = next(at for at, turn in enumerate(turns) if turn["role"] != "system")
    opening, rest = turns[:start], turns[start:]
    if system:  # Many models take only one system message.
        whole = "\n\n".join([*(turn["content"] for turn in opening), system])
        opening = [{"role": "system", "content": whole}]
    if later and rest[-1]["role"] == "assistant":  # It only began the reply that now follows.
        rest.pop()
    return [*opening, *_alternating(shown, "user", "assistant"), *rest, *_alternating(later, "assistant", "user")]


class _Formatter(Formatter):
    def convert_field(self, value: Any, conversion: str | None) -> Any:
        is_plain = isinstance(value, str | int | float) and not isinstance(value, bool)
        if not is_plain:
            return written(value)
        return super().convert_field(value, conversion)


def _alternating(texts: Sequence[str], *roles: str) -> Turns:
    return [{"role": roles[at % 2], "content": text} for at, text in enumerate(texts)]
