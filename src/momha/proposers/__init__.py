"""Proposers read the history and write new harnesses. One module each."""

from collections.abc import Callable
from typing import Protocol

from momha.base.errors import InputError
from momha.history.candidates import History, Proposal
from momha.proposers.playbook import Playbook


class Proposer(Protocol):
    name: str

    async def propose(self, history: History) -> list[Proposal]:
        """The next candidates, or none when it has nothing left to try."""


_PROPOSERS: dict[str, Callable[[], Proposer]] = {"playbook": Playbook}


def get(name: str) -> Proposer:
    if name not in _PROPOSERS:
        raise InputError(f"Unknown proposer {name!r}. Known: {', '.join(_PROPOSERS)}.")
    return _PROPOSERS[name]()
