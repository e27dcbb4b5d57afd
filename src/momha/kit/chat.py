"""Building a request around messages that are the user's own: those of a row, or of a prompt."""

from collections.abc import Callable, Sequence

from momha.kit.text import Example, Turns, is_conversation, transcript

_CLOSING = "That was the conversation. Now give your answer about it."


def chat_messages(example: Example, query: Callable[[Example], str]) -> Turns:
    """The messages in an example's input. `query` words the user's last turn, together with the other inputs."""
    names = [name for name, value in example.items() if name != "target" and is_conversation(value)]
    if len(names) != 1:
        return [{"role": "user", "content": query(example)}]
    turns = answerable(example[names[0]])
    if example.keys() <= {names[0], "target"}:
        return turns
    return with_last_query(turns, lambda text: query({**example, names[0]: text}))


def answerable(turns: Turns) -> Turns:
    """The turns, with the last word given to the user. A model would otherwise go on with the assistant's turn."""
    roles = [turn["role"] for turn in turns if turn["role"] != "system"]
    if not roles:
        return [*turns[:-1], {**turns[-1], "role": "user"}]
    return turns if roles[-1] == "user" else [*turns, {"role": "user", "content": _CLOSING}]


def with_last_query(turns: Turns, change: Callable[[str], str]) -> Turns:
    """The turns, with the text of the user's last one changed."""
    at = max(at for at, turn in enumerate(turns) if turn["role"] == "user")
    return [*turns[:at], {"role": "user", "content": change(turns[at]["content"])}, *turns[at + 1 :]]


def as_shown(turns: Turns, own: Turns) -> str:
    """Another example's messages as one text, less those that the request's `own` messages already hold."""
    return transcript([turn for at, turn in enumerate(turns) if own[at : at + 1] != [turn]] or turns[-1:])


def extended(
    own: Turns, system: str = "", shown: Sequence[str] = (), preface: str = "", later: Sequence[str] = ()
) -> Turns:
    """`own` messages with more for the system message, turns `shown` before them, a `preface` to the user's last turn
    and `later` turns. `shown` begins with the user, and `later` with the model.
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


def _alternating(texts: Sequence[str], *roles: str) -> Turns:
    return [{"role": roles[at % 2], "content": text} for at, text in enumerate(texts)]
