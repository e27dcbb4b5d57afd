"""Making examples from a description: one model writes them, free checks screen them, and a second model checks them.

What a batch asks depends only on the batches before it, never on timing, so a rerun finds its calls in the cache.
"""

import json
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Annotated, Self

from pydantic import Field, PositiveInt, StringConstraints, model_validator
from rapidfuzz import fuzz, process

from momha.base.concurrency import gather
from momha.base.text import one_line
from momha.base.validation import Validated
from momha.data.columns import strict_object
from momha.errors import HarnessError
from momha.kit import strip_reasoning
from momha.kit.text import normalise, words
from momha.models.calls import ASKED_AGAIN, Message, Reply, Request
from momha.models.dispatch import Caller
from momha.models.gateway import Gateway

_Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
FRUITLESS_FOR_LABEL = 40
FRUITLESS_IN_ALL = 200
_SMALLEST_BATCH, _LARGEST_BATCH = 8, 256
_AVOIDED = 3
WRITER, CHECKER = "writer", "checker"
_PURPOSE = "synth"
_AVOIDED_WIDTH = 200
_STYLES = (
    "short and plain",
    "detailed, with specific names or numbers",
    "casual in tone",
    "about an unusual situation",
    "formal in tone",
    "indirect, avoiding the most obvious words",
    "a typical everyday case",
    "harder than most, but with one clear answer",
)
_NEAR = 90


class Order(Validated):
    """What the user asks to have written."""

    description: _Text
    count: PositiveInt
    labels: list[_Text] | None = None
    seed: int = Field(ge=0, lt=2**32)

    @model_validator(mode="after")
    def _can_be_balanced(self) -> Self:
        if self.labels is None:
            return self
        if len(self.labels) < 2:
            raise ValueError("give at least two labels, each on its own, or none")
        if len(set(map(normalise, self.labels))) < len(self.labels):
            raise ValueError("two labels are the same, but for case or spacing")
        if self.count < len(self.labels):
            raise ValueError(f"count must be at least the number of labels, {len(self.labels)}")
        return self

    def shares(self) -> dict[str | None, int]:
        """Return the rows wanted of each label. Without labels there is one share, under None."""
        if not self.labels:
            return {None: self.count}
        each, extra = divmod(self.count, len(self.labels))
        return {label: each + (at < extra) for at, label in enumerate(self.labels)}


@dataclass(frozen=True)
class Example:
    """An input with its answer."""

    input: str
    target: str


class Asker:
    """Puts the writer's and the checker's requests, and reads their replies."""

    def __init__(self, gateway: Gateway, order: Order) -> None:
        self._gateway = gateway
        self._order = order
        self.refusal = ""  # The last reason that a provider gave.

    async def write(self, label: str | None, number: int, avoid: list[str]) -> Example:
        """Return a new example of this label, unlike those to avoid."""
        order = self._order
        if label is None:
            fields = ["input", "answer"]
            wish = "Write one realistic input for this task, and its correct answer."
        else:
            fields = ["input"]
            wish = (
                f"The labels are: {', '.join(order.labels or ())}.\n"
                f'Write one realistic input whose correct label is "{label}". Do not state the label.'
            )
        parts = [f"{wish} Make the input {_STYLES[(order.seed + number) % len(_STYLES)]}."]
        if avoid:
            parts.append("It must differ from these:\n" + "\n".join(f"- {one_line(a, _AVOIDED_WIDTH)}" for a in avoid))
        parts.append(f"Reply with only a JSON object that has {' and '.join(map(json.dumps, fields))}, as text.")
        schema = strict_object({name: {"type": "string"} for name in fields})
        request = Request(messages=self._prompt(*parts), model=WRITER, temperature=1, schema=schema)
        written = _whole_object(await self._ask(request, Caller(_PURPOSE, WRITER, sample=f"{order.seed}/{number}")))
        return Example(_text(written.get("input")), label or _text(written.get("answer")))

    async def agrees(self, example: Example) -> bool:
        """Return whether the checker gives the example's answer.

        It answers blind, as a model tends to accept what it is shown.
        """
        shown = f"Input:\n{example.input}"
        if labels := self._order.labels:
            chosen = await self._check(labels, f"The labels are: {', '.join(labels)}.", shown, "Which label fits?")
            return chosen == example.target
        own = await self._check(None, shown, "Reply with only the answer.")
        if normalise(own) == normalise(example.target):
            return True
        both = f"First answer:\n{example.target}", f"Second answer:\n{own}"
        return await self._check(["yes", "no"], shown, *both, "Do the two answers agree in substance?") == "yes"

    async def _check(self, choices: list[str] | None, *parts: str) -> str:
        # One model in both roles is connected once.
        model = CHECKER if CHECKER in self._gateway.models else WRITER
        request = Request(messages=self._prompt(*parts), model=model, choices=choices)
        text = (await self._ask(request, Caller(_PURPOSE, CHECKER))).text
        if choices and text not in choices:
            raise DroppedError("unparsable")
        return text if choices else _text(text)

    def _prompt(self, *parts: str) -> list[Message]:
        return [Message(role="user", content="\n\n".join([f"The task: {self._order.description}", *parts]))]

    async def _ask(self, request: Request, caller: Caller) -> Reply:
        try:
            reply = await self._gateway.chat(request, caller)
        except HarnessError as error:
            self.refusal = str(error)
            raise DroppedError("refused") from None
        if reply.filtered or reply.truncated:
            raise DroppedError("refused" if reply.filtered else "truncated")
        return reply


@dataclass
class _Share:
    """The rows wanted of one label, and how writing them has gone."""

    label: str | None
    wanted: int
    inputs: list[str] = field(default_factory=list)
    attempts: int = 0
    fruitless: int = 0


@dataclass
class _Attempt:
    """One try at a row."""

    share: _Share
    number: int
    example: Example | None = None
    kept: bool = False


class Batches:
    """Fills an order, batch by batch. `rows` and `dropped` hold what there is so far, also after `fill` has failed."""

    def __init__(self, order: Order) -> None:
        self.rows: list[Example] = []
        self.dropped: Counter[str] = Counter()
        self._shares = [_Share(label, wanted) for label, wanted in order.shares().items()]
        self._fruitless = 0
        self._duplicates = Duplicates()
        self._duplicates.admit(order.description)  # Weak models echo it.

    async def fill(self, asker: Asker, after_batch: Callable[[], None]) -> None:
        """Write, screen and check batches until the order is filled, or too many attempts in a row give nothing."""
        while self._fruitless < FRUITLESS_IN_ALL and (batch := self._plan()):
            await gather(self._write(asker, attempt) for attempt in batch)
            for attempt in batch:
                self._screen(attempt)
            try:
                await gather(self._check(asker, attempt) for attempt in batch)
            finally:
                for attempt in batch:
                    self._record(attempt)
            after_batch()

    def _plan(self) -> list[_Attempt]:
        """Return the next attempts.

        The emptiest labels go first, and batches start small, so that a stop leaves balanced rows and few unchecked.
        """
        size = min(max(len(self.rows) // 4, _SMALLEST_BATCH), _LARGEST_BATCH)
        gaps = [
            (filled, share)
            for share in self._shares
            for filled in range(len(share.inputs), share.wanted)[:size]
            if share.fruitless < FRUITLESS_FOR_LABEL
        ]
        batch = []
        for _, share in sorted(gaps, key=lambda gap: (gap[0], gap[1].fruitless))[:size]:
            batch.append(_Attempt(share, share.attempts))
            share.attempts += 1
        return batch

    async def _write(self, asker: Asker, attempt: _Attempt) -> None:
        try:
            attempt.example = await asker.write(attempt.share.label, attempt.number, attempt.share.inputs[-_AVOIDED:])
        except DroppedError as cause:
            self._drop(attempt, str(cause))

    def _screen(self, attempt: _Attempt) -> None:
        if attempt.example is None:
            return
        if attempt.share.label:
            attempt.example = replace(attempt.example, input=without_label(attempt.example.input, attempt.share.label))
        if not attempt.example.input:
            self._drop(attempt, "give-away")
        elif not self._duplicates.admit(attempt.example.input):
            self._drop(attempt, "duplicate")

    async def _check(self, asker: Asker, attempt: _Attempt) -> None:
        if attempt.example is None:
            return
        try:
            attempt.kept = await asker.agrees(attempt.example)
            if not attempt.kept:
                self._drop(attempt, "disputed")
        except DroppedError as cause:
            self._drop(attempt, str(cause))

    def _drop(self, attempt: _Attempt, cause: str) -> None:
        attempt.example = None
        self.dropped[cause] += 1

    def _record(self, attempt: _Attempt) -> None:
        if attempt.kept and attempt.example:
            self.rows.append(attempt.example)
            attempt.share.inputs.append(attempt.example.input)
            attempt.share.fruitless = self._fruitless = 0
        else:
            attempt.share.fruitless += 1
            self._fruitless += 1


class DroppedError(Exception):
    """An attempt gave no row. The message is the cause under which it is counted."""


class Duplicates:
    """The inputs so far, to tell near copies by."""

    def __init__(self) -> None:
        self._seen: list[str] = []

    def admit(self, text: str) -> bool:
        """Remember the text and return True, unless one much like it came before."""
        key = " ".join(words(text)) or normalise(text)
        # With a cutoff, rapidfuzz leaves most pairs early.
        if process.extractOne(key, self._seen, scorer=fuzz.ratio, score_cutoff=_NEAR):
            return False
        self._seen.append(key)
        return True


def without_label(text: str, label: str) -> str:
    """Return the text without its label as a heading or a closing tag. In a sentence, the word is natural and stays."""
    name = r"[\s_-]+".join(map(re.escape, re.split(r"[\s_-]+", label)))
    bare = rf"[*#\"']{{0,3}} ?{name}[*\"']{{0,3}}"
    named = rf"\*{{0,2}}\b(?:label|category|class|intent|topic|answer)\*{{0,2}}\s?[:=]\*{{0,2}}\s?{bare}"
    tag = rf"[\[(<](?:{named}|{bare})[\])>]"
    mark = r" ?(?::(?!\d)\**|[-\u2013\u2014|]\s|[\u2014\uff1a]|\r?\n|[.!]?$)"
    heading = rf"^(?:{tag}(?:{mark})?|{named}[.,;]\s|(?:{named}|{bare}){mark})"
    pattern = re.compile(rf"{heading}|(?:{tag}|{named}|\n{bare})\.?$", re.IGNORECASE)
    found = 1
    while found:
        text, found = pattern.subn("", text.strip())
    return text


def _whole_object(reply: Reply) -> dict[str, object]:
    """Return the JSON object that the model wrote last. The gateway's repair would close a string that broke off."""
    written = strip_reasoning((reply.raw or reply.text).rpartition(ASKED_AGAIN)[2])
    try:
        found: dict[str, object] = json.JSONDecoder(strict=False).raw_decode(written, written.index("{"))[0]
    except (ValueError, RecursionError):
        raise DroppedError("unparsable") from None
    return found


def _text(value: object) -> str:
    text = str(value).strip() if isinstance(value, str | int | float) else ""
    # Half a surrogate pair is valid in JSON, but cannot be sent on.
    if not text or any("\ud800" <= character <= "\udfff" for character in text):
        raise DroppedError("unparsable")
    return text
