"""Telling where a server's error message only repeats the request."""

import re
from collections.abc import Iterator

# A message may escape what it quotes, so escapes and all but ASCII count as gaps between words, on both sides.
_WORD = re.compile(r"\\(?:u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|[nrt])|([A-Za-z0-9_]+)")
_OPENS = re.compile(r"""['"`“‘«:(\[]|\.\.\.|…""")  # noqa: RUF001
_CLOSES = re.compile(r"""['"`”’»)\]]|\.\.\.|…""")  # noqa: RUF001
_NO_CHANCE = 3  # Further shared words, beyond those that matched.
_CONTEXT = 200


class Sent:
    """The texts in a request's body."""

    def __init__(self, body: object) -> None:
        texts = list(_texts(body))
        self._raw = "\n".join(texts)
        whole = [_plain(text) for text in texts]
        self._all = f" {' | '.join(whole)} "
        self._texts, self._lines = set(whole), set(map(_plain, self._raw.splitlines()))

    def has(self, pattern: str) -> bool:
        return bool(re.search(pattern, self._raw, re.I))

    def is_quoted(self, found: re.Match[str], fewest_words: int = 1) -> bool:
        """Whether a match in a message lies in words that came from the request.

        A request may share a phrase with the server by chance. So the shared words must also run on, or be set off as a
        quotation, or be a whole text of the request, or a whole line that is more than the match.
        """
        message = found.string
        around = _WORD.finditer(message, max(0, found.start() - _CONTEXT), found.end() + _CONTEXT)
        words = [word for word in around if word[1]]
        inside = [at for at, word in enumerate(words) if word.end() > found.start() and word.start() < found.end()]

        def run(first: int, last: int) -> str:
            return " ".join(word[0].lower() for word in words[first : last + 1])

        def is_shared(first: int, last: int) -> bool:
            return first >= 0 and last < len(words) and f" {run(first, last)} " in self._all

        def is_set_off(first: int, last: int) -> bool:
            before = message[words[first - 1].end() if first else 0 : words[first].start()]
            following = words[last + 1 : last + 3]
            after = message[words[last].end() : following[-1].start() if following else None]
            # The excerpt may end in the middle of a word.
            ends = not following or _CLOSES.search(after if len(following) > 1 else message[words[last].end() :])
            return bool(_OPENS.search(before) and ends)

        if not inside or not is_shared(inside[0], inside[-1]):
            return False
        for earlier in range(_NO_CHANCE + 1):
            for later in range(_NO_CHANCE + 1 - earlier):
                first, last = inside[0] - earlier, inside[-1] + later
                if not is_shared(first, last):
                    break
                further, shared = earlier + later, run(first, last)
                is_whole = shared in self._texts or (further and shared in self._lines)
                if last - first + 1 >= fewest_words and (further == _NO_CHANCE or is_whole or is_set_off(first, last)):
                    return True
        return False


def _plain(text: str) -> str:
    return " ".join(filter(None, _WORD.findall(text))).lower()


def _texts(value: object, field: str = "") -> Iterator[str]:
    """Not the values of `type` and `role`, which are the protocol's words."""
    if isinstance(value, str) and field not in ("type", "role", "model"):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item, field)
    elif isinstance(value, dict):
        for name, item in value.items():
            if field == "properties":
                yield name
            yield from _texts(item, name)
