"""Which stored answers a command may use. Those of an earlier command are first checked against the live model.

A check tells a model that has changed from one that only varies. Where a stored and a live answer differ, the model is
asked once more. If it has not changed, the stored answer is no more often the odd one out of the three than the first
live one. So the check is a sequential sign test.
"""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Literal, NamedTuple

from momha.base.concurrency import gather
from momha.base.files import digest
from momha.base.text import counted
from momha.errors import HarnessError, StoppedError
from momha.models.cache import DAY, DROPPED, CallCache, Stored, UnwritableError, shared_cache
from momha.models.calls import Reply, Vector, unpack
from momha.models.providers import ChatModel, EmbeddingModel, LocalModel

Replay = Literal["checked", "never", "unchecked"]
Say = Callable[[str], None]
_OUTSIDE = "outside"  # In the place of a lineage, for old replies that the cache does not hold.
_LINGER = 0.25  # Seconds for which a caller waits for further requests, which a verdict needs.
CHECKS = 8  # Requests that are asked again, unless their answers raise a doubt.
MOST_CHECKS = 32
_DECISIVE_LEAD = 6
_AGAINST = 2  # What a sign against a change takes off the lead.
_CLEARLY_CLOSER = 0.75
_SAME_CONFIDENCE = 0.1
_SAME_DIRECTION = 0.01
_COMPARED_CHARACTERS = 4000


class Question(NamedTuple):
    """One request, as a check needs it."""

    key: str
    ask: Callable[[], Awaitable[Reply]]  # Pays for a live reply, and does not store it.
    tidy: Callable[[Reply], Reply]  # Leaves what the caller would get.


class Replays:
    """One command's use of the call cache."""

    def __init__(self, cached: bool | Path, replay: Replay, say: Say | None) -> None:
        self.replay = replay
        self.say: Say = say or (lambda _: None)
        self.notes: list[str] = []
        self._models: dict[str, dict[str, ModelReplays]] = {}
        self.cache: CallCache | None = None
        try:
            if cached:
                self.cache = CallCache(cached) if isinstance(cached, Path) else CallCache(shared_cache(), shared=True)
        except UnwritableError as error:
            self.cache = CallCache(None)
            self.note(f"{error} Replies are kept only until this command ends.")

    def of(self, source: ChatModel | EmbeddingModel) -> "ModelReplays":
        """Return what is stored of a model.

        Credentials are no part of its identity, yet two in use at once may lead to two models.
        """
        alike = self._models.setdefault(digest([source.identity, source.model.task]), {})
        weights = source.weights if isinstance(source, LocalModel) else None
        access = weights or digest([source.model.provider, source.model.api_key_env, source.model.headers])
        if access not in alike:
            identity = [source.identity, len(alike)] if alike else source.identity
            alike[access] = ModelReplays(self, source.model.name, identity, weights)
        return alike[access]

    def note(self, line: str) -> None:
        """Tell the user something, once."""
        if line not in self.notes:
            self.notes.append(line)
            self.say(line)

    def close(self) -> None:
        """End the open checks, and close the cache."""
        try:
            for alike in self._models.values():
                for model in alike.values():
                    model.conclude()
        finally:
            if self.cache:
                self.cache.close()


class ModelReplays:
    """What is stored of one model. With `weights` it is a local one, whose answers hold while those stay the same."""

    def __init__(self, command: Replays, name: str, identity: object, weights: str | None) -> None:
        self.identity = identity
        self._command, self._cache, self._name, self._weights = command, command.cache, name, weights
        self._hash = digest(identity)[:12]
        self._batch = f"{self._hash}-{weights or ''}-{secrets.token_hex(5)}"
        self._lineages = {self._batch: self._batch}
        self._checks = {self._batch: _Check(changed=False)}
        self._asking: set[str] = set()
        self._progress = asyncio.Event()
        self._turn = asyncio.Lock()

    def put(self, key: str, reply: Reply) -> None:
        """Store a reply in this command's batch."""
        if self._cache:
            self._cache.put(key, reply, self._batch)

    def put_vectors(self, vectors: Mapping[str, Vector]) -> None:
        """Store vectors in this command's batch."""
        if self._cache:
            self._cache.put_vectors(vectors, self._batch)

    async def reply(self, key: str, question: Callable[[], Question], size: int) -> Reply | None:
        """Return the stored reply once a check of `size` requests has passed, until then a live one, or else None.

        The cache holds no prompts, so the check is made of the first requests that it could answer.
        """
        while self._cache:
            if key not in self._asking:
                if not (stored := self._cache.get(key)):
                    break
                lineage = self._lineage(stored)
                if (check := self._checks[lineage]).changed:
                    break
                stored.value.cached = True
                if check.passes(size):
                    return stored.value
                if check.has_room(size):
                    return await self._in_check(question(), stored, lineage, size)
            await self._progress.wait()
        return None

    async def vectors(
        self, keys: Iterable[str], ask: Callable[[list[str]], Awaitable[list[Vector]]]
    ) -> dict[str, Vector]:
        """Return the stored vectors that still hold. `ask` pays for those of some keys, in one call."""
        found = self._cache.get_vectors(keys) if self._cache else {}
        lineages: dict[str, list[str]] = {}
        for key, stored in found.items():
            lineages.setdefault(self._lineage(stored), []).append(key)
        for lineage, members in lineages.items():
            if self._checks[lineage].changed is None:
                async with self._turn:
                    await self._check_vectors({key: found[key] for key in members[:CHECKS]}, lineage, ask)
        return {key: found[key].value for each in lineages if not self._checks[each].changed for key in lineages[each]}

    async def has_changed(self, old: Sequence[tuple[Question, Reply]]) -> bool:
        """Return whether the model no longer answers as it did. The first of `old` are asked first."""
        if self._weights and all(reply.fingerprint == self._weights for _, reply in old):
            return False
        async with self._turn:
            lineage, waiting = self._lineage_holding(old), iter(old)
            check = self._checks.setdefault(lineage, _Check())
            while check.changed is None and (some := list(islice(waiting, CHECKS))):
                errors = await gather(self._ask_again(question, reply, lineage) for question, reply in some)
                if all(errors) and not check.asked:
                    raise StoppedError(f"It cannot be checked whether {self._name} has changed. {errors[0]}")
            if check.changed is None and check.leans_to_change(least=min(2, len(old))):
                self._decide(lineage, changed=True)
        if check.changed:  # Later calls may be of replies that have been dropped since.
            self._checks[_OUTSIDE] = check
        return bool(check.changed)

    def conclude(self) -> None:
        """End the checks for which too few requests came. All of those were answered live."""
        for lineage, check in list(self._checks.items()):
            if check.changed is None and check.leans_to_change():
                self._decide(lineage, changed=True)

    def _lineage(self, stored: Stored[Any]) -> str:
        batch = stored.batch or self._hash
        if batch not in self._lineages:
            assert self._cache
            lineage = self._lineages[batch] = self._cache.lineage(batch)
            self._checks.setdefault(lineage, _Check(changed=self._known_change(lineage)))
        return self._lineages[batch]

    def _known_change(self, lineage: str) -> bool | None:
        """Return whether the model has changed since an earlier command, if that is known without a call."""
        if lineage == DROPPED or self._command.replay == "never":
            return True
        if self._weights:
            return lineage != self._hash and f"-{self._weights}-" not in lineage
        return False if self._command.replay == "unchecked" else None

    def _lineage_holding(self, old: Sequence[tuple[Question, Reply]]) -> str:
        """Return the one lineage that has all these replies, so that one check serves for both."""
        if not self._cache or self._weights or self._command.replay != "checked":
            return _OUTSIDE
        lineages = set()
        for question, reply in old:
            stored = self._cache.get(question.key)
            is_same = stored and not _differ(question.tidy(stored.value), question.tidy(reply))
            lineages.add(self._lineage(stored) if stored and is_same else _OUTSIDE)
        return lineages.pop() if len(lineages) == 1 else _OUTSIDE

    async def _in_check(self, question: Question, stored: Stored[Reply], lineage: str, size: int) -> Reply:
        """Answer a request as part of a check."""
        check = self._checks[lineage]
        if not check.asked + check.under_way:
            self._announce("replies", stored)
        self._asking.add(question.key)
        try:
            live, only_varies = await self._compare(question, stored.value, lineage)
            # Keeping the stored sample keeps what was built on it, such as the rest of a conversation.
            while only_varies and check.changed is None and not check.passes(size):
                try:
                    await asyncio.wait_for(self._progress.wait(), None if check.under_way else _LINGER)
                except TimeoutError:
                    break
            if only_varies and check.passes(size):
                return stored.value
            self.put(question.key, live)
            return live
        finally:
            self._asking.remove(question.key)
            self._wake()

    async def _ask_again(self, question: Question, old: Reply, lineage: str) -> HarnessError | None:
        """Add an old call to a check, or return the provider's refusal of it, which says nothing about the model."""
        try:
            await self._compare(question, old, lineage)
        except HarnessError as error:
            if error.kind == "refused":
                return error
            self._checks[lineage].count(1)  # It used to be answered.
        return None

    async def _compare(self, question: Question, old: Reply, lineage: str) -> tuple[Reply, bool]:
        """Add one request to a check. Returns a live reply, and whether it differs without a sign of change."""
        check = self._checks[lineage]
        old, sign = question.tidy(old), 0
        check.under_way += 1
        try:
            live = await question.ask()
            if (differs := _differ(old, question.tidy(live))) and check.changed is None:
                sign = _reply_sign(old, question.tidy(live), question.tidy(await question.ask()))
            check.count(sign)
        finally:
            check.under_way -= 1
            self._wake()
        if check.changed is None and (changed := check.verdict()) is not None:
            self._decide(lineage, changed)
        return live, differs and sign <= 0

    async def _check_vectors(
        self, stored: Mapping[str, Stored[Vector]], lineage: str, ask: Callable[[list[str]], Awaitable[list[Vector]]]
    ) -> None:
        if self._checks[lineage].changed is None:
            self._announce("embeddings", next(iter(stored.values())))
            keys, old = list(stored), [each.value for each in stored.values()]
            live = await ask(keys)
            changed = _vectors_differ(old, live) and _vectors_sign(old, live, await ask(keys)) > 0
            self._decide(lineage, changed)

    def _announce(self, what: str, stored: Stored[Any]) -> None:
        age = "of unknown age" if stored.batch is None else f"from {how_long(time.time() - stored.time)} ago"
        self._command.note(
            f"The call cache has {what} of {self._name} {age}. A few are asked again, to see that it has not changed."
        )

    def _decide(self, lineage: str, changed: bool) -> None:
        """End a check: drop what is stored of a changed model, or else join the lineage to this command's."""
        self._checks[lineage].changed = changed
        if changed:
            for check in self._checks.values():
                check.changed = check.changed is not False
            if self._cache:
                self._cache.drop(self._hash, but=self._batch)
            self._command.note(f"{self._name} no longer answers as it did, so what was cached of it is dropped.")
        elif self._cache and lineage != _OUTSIDE:
            self._cache.join(lineage, self._batch)

    def _wake(self) -> None:
        self._progress.set()
        self._progress = asyncio.Event()


def how_long(seconds: float) -> str:
    """Return a span of time in its largest whole unit."""
    for unit, length in (("day", DAY), ("hour", 3600), ("minute", 60)):
        if seconds >= length:
            return counted(int(seconds // length), unit)
    return "under a minute"


@dataclass
class _Check:
    """The evidence on whether the model that gave some stored answers is the one that answers now."""

    asked: int = 0
    under_way: int = 0
    signs_for: int = 0
    signs_against: int = 0
    changed: bool | None = None

    def passes(self, size: int) -> bool:
        """Return whether that many answers, or more, have left no doubt."""
        if self.changed is not None:
            return not self.changed
        return self.asked >= size and not self.under_way and not self._in_doubt

    def has_room(self, size: int) -> bool:
        """Return whether another request should be asked. A doubt gets further rounds."""
        wanted = min(MOST_CHECKS, (self.asked // CHECKS + 1) * CHECKS) if self._in_doubt else size
        return self.changed is None and self.asked + self.under_way < wanted

    def count(self, sign: int) -> None:
        """Add the sign of one request."""
        self.asked += 1
        if sign > 0:
            self.signs_for += 1
        elif sign < 0:
            self.signs_against += 1

    def verdict(self) -> bool | None:
        """Return whether the model has changed; None until the evidence is enough."""
        if self.signs_for - _AGAINST * self.signs_against >= _DECISIVE_LEAD:
            return True
        if self.passes(CHECKS):
            return False
        return self.leans_to_change() if self.asked >= MOST_CHECKS else None

    def leans_to_change(self, least: int = 2) -> bool:
        """Return the verdict for when no more evidence will come."""
        return self.signs_for >= least and not self.signs_against

    @property
    def _in_doubt(self) -> bool:
        return self.signs_for > self.signs_against


def _differ(one: Reply, other: Reply) -> bool:
    """Return whether two replies differ. A fingerprint alone is no difference: one hosted model has many at a time."""
    return _name_gap(one, other) > 0 or _answer_gap(one, other) > 0


def _reply_sign(stored: Reply, live: Reply, control: Reply) -> int:
    """Return 1 if the stored reply is the odd one out, -1 if the first live one is, and otherwise 0."""
    for gap in (_name_gap, _answer_gap, _input_gap, _fingerprint_gap):
        if sign := _odd_one(gap(stored, live), gap(stored, control), gap(live, control)):
            return sign
    return 0


def _vectors_differ(ones: Sequence[Vector], others: Sequence[Vector]) -> bool:
    return _direction_gap(ones, others) > _SAME_DIRECTION


def _vectors_sign(stored: Sequence[Vector], live: Sequence[Vector], control: Sequence[Vector]) -> int:
    return _odd_one(_direction_gap(stored, live), _direction_gap(stored, control), _direction_gap(live, control))


def _odd_one(stored_to_live: float, stored_to_control: float, live_to_control: float) -> int:
    if live_to_control < _CLEARLY_CLOSER * min(stored_to_live, stored_to_control):
        return 1
    if stored_to_control < _CLEARLY_CLOSER * min(stored_to_live, live_to_control):
        return -1
    return 0


def _answer_gap(one: Reply, other: Reply) -> float:
    said, said_too = _said(one), _said(other)
    if said != said_too:
        from rapidfuzz.distance import Indel

        apart = Indel.normalized_distance(said[:_COMPARED_CHARACTERS], said_too[:_COMPARED_CHARACTERS])
        return max(apart, 1 / _COMPARED_CHARACTERS)
    if one.confidence is None or other.confidence is None:
        return 0
    apart = abs(one.confidence - other.confidence)
    return apart if apart > _SAME_CONFIDENCE else 0


def _said(reply: Reply) -> str:
    return reply.text + "".join(f"{call.name}{call.arguments}" for call in reply.tool_calls)


def _name_gap(one: Reply, other: Reply) -> float:
    return bool(one.served_by and other.served_by) and one.served_by != other.served_by


def _fingerprint_gap(one: Reply, other: Reply) -> float:
    return bool(one.fingerprint and other.fingerprint) and one.fingerprint != other.fingerprint


def _input_gap(one: Reply, other: Reply) -> float:
    """Compare the counts for one prompt. Another count shows another tokenizer or template."""
    return bool(one.input_tokens and other.input_tokens) and one.input_tokens != other.input_tokens


def _direction_gap(ones: Sequence[Vector], others: Sequence[Vector]) -> float:
    def gap(one: Vector, other: Vector) -> float:
        if len(one.packed) != len(other.packed):
            return 1
        return max(0, 1 - sum(a * b for a, b in zip(unpack(one.packed), unpack(other.packed), strict=True)))

    return max(map(gap, ones, others))
