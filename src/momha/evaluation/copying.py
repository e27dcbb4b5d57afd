"""Spotting a harness that holds the search split's answers."""

import ast
import asyncio
import operator
import random
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from momha.base.errors import RejectedError
from momha.base.tasking import gather
from momha.evaluation.exact import paired_interval
from momha.evaluation.mock import mock_host
from momha.evaluation.stage import Stage
from momha.kit.text import as_text, is_conversation, sections, words
from momha.sandbox import guard
from momha.tasks import kinds
from momha.tasks.task import Row

_ADVICE = "Take examples from learn(), and write rules that hold for inputs not yet seen."
_TELLING_WORDS = 6  # A whole input this long is a copy even if it is the only one.
_FRAGMENT_CHARACTERS = 12
_FEWEST_ENTRIES = 4
_PROBED_ROWS = 200
_PROBE_TRAIN_ROWS = 100
_TELLING_GAP = 0.15  # The least that the gap must surely be.


def _plain(text: str) -> str:
    return " ".join(words(text))


def _lines(values: list[Any]) -> str:
    """A plain text has no line end, so none is found across two of these."""
    return "\n".join(_plain(str(value)) for value in values)


def _absent(wanted: set[str], texts: Iterable[str]) -> set[str]:
    """The plain texts that none of `texts` holds. Those may be very long, so they are read in sections."""
    reach = max(map(len, wanted), default=0)
    for text in texts:
        before = ""
        for section in filter(None, map(_plain, sections(text))):
            seen = f"{before} {section}" if before else section
            if not (wanted := {each for each in wanted if each not in seen}):
                return wanted
            before = seen[-reach:]
    return wanted


def _reason(quotes: list[tuple[int, str]]) -> str | None:
    """Why these quotes of search rows are too many or too long, if they are."""
    rows = len({at for at, _ in quotes})
    longest = max((text for _, text in quotes), key=lambda text: (len(text.split()), text), default="")
    if rows < _FEWEST_ENTRIES and len(longest.split()) < _TELLING_WORDS:
        return None
    return f"it quotes {rows} of the search examples, such as {longest[:60]!r}. {_ADVICE}"


def _literals(source: str) -> set[str]:
    constants = (node.value for node in ast.walk(guard.parse(source)) if isinstance(node, ast.Constant))
    return {_plain(value) for value in constants if isinstance(value, str)}


def _private(row: Row) -> list[object]:
    """Not "refuse" or "comply", and each turn of a conversation by itself."""
    said = [turn["content"] for turns in filter(is_conversation, row.inputs.values()) for turn in turns]
    asked = [turn for turn in said if len(str(turn).split()) >= _TELLING_WORDS]
    return [*row.inputs.values(), *asked, *([] if row.probe else [row.target or "", row.reference or ""])]


def _probe_rows(search: list[Row], train: list[Row], labelled: bool) -> tuple[list[Row], list[Row], list[Row]]:
    """Search rows, a like train row for each, and other train rows with shuffled answers."""
    search = [row for row in search if row.target is not None and not row.probe]
    spare: dict[str, list[Row]] = defaultdict(list)
    for row in train:
        spare[row.target if labelled else ""].append(row)
    likes = [spare[row.target if labelled else ""] for row in search]
    pairs = [(row, like.pop()) for row, like in zip(search, likes, strict=True) if len(like) > 1]
    suspects, controls = ([pair[side] for pair in pairs[:_PROBED_ROWS]] for side in (0, 1))
    hidden = {row.id for row in controls}
    rest = [row for row in train if row.id not in hidden][:_PROBE_TRAIN_ROWS]
    labels = random.Random(0).sample([row.target for row in rest], len(rest))
    return suspects, controls, [replace(row, target=label) for row, label in zip(rest, labels, strict=True)]


class CopyCheck:
    """`fair_text` may be quoted freely: the user's own baseline and description."""

    def __init__(self, stage: Stage, search: list[Row], fair_text: str) -> None:
        kind = kinds.get(stage.info.kind)
        # Repeats of a row would hide that a phrase singles it out.
        search = [row for row in search if not row.trial and row.probe not in ("planted", "look-alike")]
        costs_money = kind.judged or kind.only_safety or kind.episodic
        parts = [(part, rows) for part, rows in stage.parts(search) if not (part.info.scorer or costs_money)]
        self._probes = [
            (part, part.with_less_corpus(), _probe_rows(rows, part.train, kind.labelled)) for part, rows in parts
        ]
        self._stage = stage
        self._stated = _lines([fair_text, *stage.info.labels, *stage.info.details.get("rubric", ())])
        self._private = [_lines(_private(row)) for row in search]

    def check_text(self, source: str) -> None:
        """Whole inputs, or a table of pieces that each single out one search row."""
        quotes = [(at, text) for at, text in self._quotes(_literals(source)) if text not in self._stated]
        if not _reason(quotes):  # Most files quote nothing that needs a look into all that can be learned.
            return
        unfair = _absent({text for _, text in quotes}, self._learnable())
        if reason := _reason([(at, text) for at, text in quotes if text in unfair]):
            raise RejectedError("copy", reason)

    def _quotes(self, literals: set[str]) -> Iterator[tuple[int, str]]:
        """Each with the place of its row."""
        everything = f" {' | '.join(literals)} "
        for at, private in enumerate(self._private):
            yield from ((at, text) for text in private.split("\n") if text and f" {text} " in everything)
        for literal in literals:
            if len(literal) >= _FRAGMENT_CHARACTERS:
                holders = list(islice((at for at, private in enumerate(self._private) if literal in private), 2))
                if len(holders) == 1:
                    yield holders[0], literal

    def _learnable(self) -> Iterator[str]:
        train = (f"{as_text(row.inputs)} {row.target} {row.reference}" for row in self._stage.train)
        return chain(train, (document["text"] for document in self._stage.corpus))

    async def check_recall(self, source: str) -> None:
        """Finds a table in any encoding. With a mock model and shuffled labels to learn from, an honest
        harness does no better on search rows than on unseen train rows with the same labels."""
        for whole, smaller, rows in self._probes:
            if not await self._check_recall(source, smaller, *rows) and smaller is not whole:
                await self._check_recall(source, whole, *rows)

    async def _check_recall(
        self, source: str, stage: Stage, suspects: list[Row], controls: list[Row], shuffled: list[Row]
    ) -> bool:
        """Whether the harness got through `learn`, and so was checked."""
        host = mock_host(stage.info.labels)
        slots = asyncio.Semaphore(stage.concurrency)
        async with stage.sandbox.learn(stage.program(source, shuffled), host) as harness:

            async def is_right(row: Row) -> bool:
                async with slots:
                    return (await stage.grader.grade(await harness.run(row.inputs, 0, host), row)).score == 1

            known = await gather(map(is_right, suspects))
            if sum(known) <= _TELLING_GAP * len(known):
                return not harness.learning.failure
            guessed = await gather(map(is_right, controls))
        wins, losses = (sum(map(operator.gt, one, other)) for one, other in ((known, guessed), (guessed, known)))
        if wins > losses and paired_interval(wins, losses, len(known))[0] > _TELLING_GAP:
            reason = f"without a model it gets {sum(known)} of {len(known)} search rows, but {sum(guessed)} like rows."
            raise RejectedError("copy", f"{reason} {_ADVICE}")
        return True
