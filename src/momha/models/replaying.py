"""Which stored answers a command may use. Those of an earlier command are first checked against the live model."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, Literal, NamedTuple

from momha.base.errors import HarnessError, StoppedError
from momha.base.storage import digest
from momha.base.tasking import gather
from momha.base.text import counted
from momha.models import checking
from momha.models.cache import DAY, DROPPED, CallCache, Stored, UnwritableError, shared_cache
from momha.models.calls import Embedder, Local, Provider, Reply
from momha.models.checking import CHECKS, Check
from momha.models.vectors import Vector

Replay = Literal["checked", "never", "unchecked"]
Say = Callable[[str], None]

_OUTSIDE = "outside"  # In the place of a lineage, for old replies that the cache does not hold.
_LINGER = 0.25  # Seconds for which a caller waits for further requests, which a verdict needs.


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

    def of(self, source: Provider | Embedder) -> "ModelReplays":
        """Credentials are no part of a model's identity, yet two in use at once may well lead to two models."""
        alike = self._models.setdefault(digest([source.identity, source.model.task]), {})
        weights = source.weights if isinstance(source, Local) else None
        access = weights or digest([source.model.api_key_env, source.model.headers])
        if access not in alike:
            identity = [source.identity, len(alike)] if alike else source.identity
            alike[access] = ModelReplays(self, source.model.name, identity, weights)
        return alike[access]

    def note(self, line: str) -> None:
        if line not in self.notes:
            self.notes.append(line)
            self.say(line)

    def close(self) -> None:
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
        self._checks = {self._batch: Check(changed=False)}
        self._asking: set[str] = set()
        self._progress = asyncio.Event()
        self._turn = asyncio.Lock()

    def put(self, key: str, reply: Reply) -> None:
        if self._cache:
            self._cache.put(key, reply, self._batch)

    def put_vectors(self, vectors: Mapping[str, Vector]) -> None:
        if self._cache:
            self._cache.put_vectors(vectors, self._batch)

    async def reply(self, key: str, question: Callable[[], Question], size: int) -> Reply | None:
        """The stored reply, once a check of `size` requests has passed; until then a live one. None if there is none.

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
        """The stored vectors that still hold. `ask` pays for those of some keys, in one call."""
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
        """Whether the model no longer answers as it did. The first of `old` are asked first."""
        if self._weights and all(reply.fingerprint == self._weights for _, reply in old):
            return False
        async with self._turn:
            lineage, waiting = self._lineage_holding(old), iter(old)
            check = self._checks.setdefault(lineage, Check())
            while check.changed is None and (some := list(islice(waiting, CHECKS))):
                errors = await gather(self._ask_again(question, reply, lineage) for question, reply in some)
                if all(errors) and not check.asked:
                    raise StoppedError(f"It cannot be checked whether {self._name} has changed. {errors[0]}")
            if check.changed is None and check.leans_to_change(least=min(2, len(old))):
                self._settle(lineage, changed=True)
        if check.changed:  # Later calls may be of replies that have been dropped since.
            self._checks[_OUTSIDE] = check
        return bool(check.changed)

    def conclude(self) -> None:
        """End the checks for which too few requests came. All of those were answered live."""
        for lineage, check in list(self._checks.items()):
            if check.changed is None and check.leans_to_change():
                self._settle(lineage, changed=True)

    def _lineage(self, stored: Stored[Any]) -> str:
        batch = stored.batch or self._hash
        if batch not in self._lineages:
            assert self._cache
            lineage = self._lineages[batch] = self._cache.lineage(batch)
            self._checks.setdefault(lineage, Check(changed=self._known_change(lineage)))
        return self._lineages[batch]

    def _known_change(self, lineage: str) -> bool | None:
        """What can be said of an earlier command's answers without a call."""
        if lineage == DROPPED or self._command.replay == "never":
            return True
        if self._weights:
            return lineage != self._hash and f"-{self._weights}-" not in lineage
        return False if self._command.replay == "unchecked" else None

    def _lineage_holding(self, old: Sequence[tuple[Question, Reply]]) -> str:
        """The one lineage that has all these replies, so that one check serves for both."""
        if not self._cache or self._weights or self._command.replay != "checked":
            return _OUTSIDE
        lineages = set()
        for question, reply in old:
            stored = self._cache.get(question.key)
            is_same = stored and not checking.differ(question.tidy(stored.value), question.tidy(reply))
            lineages.add(self._lineage(stored) if stored and is_same else _OUTSIDE)
        return lineages.pop() if len(lineages) == 1 else _OUTSIDE

    async def _in_check(self, question: Question, stored: Stored[Reply], lineage: str, size: int) -> Reply:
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
        check, old, sign = self._checks[lineage], question.tidy(old), 0
        check.under_way += 1
        try:
            live = await question.ask()
            if (differs := checking.differ(old, question.tidy(live))) and check.changed is None:
                sign = checking.reply_sign(old, question.tidy(live), question.tidy(await question.ask()))
            check.count(sign)
        finally:
            check.under_way -= 1
            self._wake()
        if check.changed is None and (changed := check.verdict()) is not None:
            self._settle(lineage, changed)
        return live, differs and sign <= 0

    async def _check_vectors(
        self, stored: Mapping[str, Stored[Vector]], lineage: str, ask: Callable[[list[str]], Awaitable[list[Vector]]]
    ) -> None:
        if self._checks[lineage].changed is None:
            self._announce("embeddings", next(iter(stored.values())))
            keys, old = list(stored), [each.value for each in stored.values()]
            live = await ask(keys)
            changed = checking.vectors_differ(old, live) and checking.vectors_sign(old, live, await ask(keys)) > 0
            self._settle(lineage, changed)

    def _announce(self, what: str, stored: Stored[Any]) -> None:
        age = "of unknown age" if stored.batch is None else f"from {how_long(time.time() - stored.time)} ago"
        self._command.note(
            f"The call cache has {what} of {self._name} {age}. A few are asked again, to see that it has not changed."
        )

    def _settle(self, lineage: str, changed: bool) -> None:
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
    for unit, length in (("day", DAY), ("hour", 3600), ("minute", 60)):
        if seconds >= length:
            return counted(int(seconds // length), unit)
    return "under a minute"
