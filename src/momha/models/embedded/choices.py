"""Constrained choice over tokens.

A grammar over characters lets a model spell a label in tokens that it has never seen it in, which
ruins both the choice and its probability. This one allows only each label's own tokens, and stops as
soon as one label is left.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from momha.models.embedded.shelf import Tokens


def spellings(choices: list[str]) -> dict[str, str]:
    """Each choice as given and as it would open a sentence."""
    return {choice[0].upper() + choice[1:]: choice for choice in choices} | {choice: choice for choice in choices}


class ChoiceTree:
    def __init__(self, choices: Mapping[Tokens, str]) -> None:
        self._ends = dict(_deciding_prefixes(choices, 1))
        self.depth = max(map(len, self._ends))
        self._next: dict[Tokens, set[int]] = defaultdict(set)
        for path in self._ends:
            for length in range(len(path)):
                self._next[path[:length]].add(path[length])

    def grammar(self) -> str:
        return "root ::= " + " | ".join(" ".join(f"<[{token}]>" for token in path) for path in self._ends)

    def read(self, steps: list[dict[str, Any]]) -> tuple[str, float]:
        """The choice that the generated tokens lead to, and its probability among the allowed ones."""
        path: Tokens = ()
        confidence = 1.0
        for step in steps:
            if path not in self._next:
                break
            confidence *= self._share(path, step)
            if step["id"] not in self._next[path]:
                break
            path += (step["id"],)
        return self._ends[path], confidence

    def _share(self, path: Tokens, step: dict[str, Any]) -> float:
        listed = {rival["id"]: rival for rival in step["top_logprobs"]} | {step["id"]: step}
        # A rival outside the server's list is at most as likely as the list's last entry.
        unlisted = min(rival["logprob"] for rival in listed.values())
        allowed = [listed[token]["logprob"] if token in listed else unlisted for token in self._next[path]]
        if path in self._ends:  # One label is the start of another, so ending here is a choice too.
            allowed.append(max((r["logprob"] for r in listed.values() if not r["bytes"]), default=unlisted))
        return min(1.0, 1 / sum(math.exp(logprob - step["logprob"]) for logprob in allowed))


def _deciding_prefixes(choices: Mapping[Tokens, str], length: int) -> Iterator[tuple[Tokens, str]]:
    groups: dict[Tokens, dict[Tokens, str]] = defaultdict(dict)
    for tokens, choice in choices.items():
        groups[tokens[:length]][tokens] = choice
    for prefix, group in groups.items():
        if len(set(group.values())) == 1:
            yield prefix, next(iter(group.values()))
        else:
            yield from _deciding_prefixes(group, length + 1)
