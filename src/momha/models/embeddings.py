"""From texts to vectors: each is cached by itself, and the rest are paid for in batches."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from momha.base.files import digest
from momha.errors import BudgetError, HarnessError, StoppedError
from momha.models.budget import Budget
from momha.models.calls import PLAINEST_TEXT, Embedding, RefusedError, TransientError, Vector, pack, unpack
from momha.models.dispatch import Caller, Dispatcher, PaidCall
from momha.models.prices import Price
from momha.models.providers import EmbeddingModel
from momha.models.replay import ModelReplays

# Far below OpenAI's limits: self-hosted servers take less, and the budget holds a batch's worst case.
_BATCH_TEXTS = 32
_BATCH_TOKENS = 50_000


@dataclass
class _Batch:
    input_tokens: int
    usage_estimated: bool
    found: dict[str, Vector]
    output_tokens: int = 0
    cached_input_tokens: int = 0
    cache_write_tokens: int = 0


class Embeddings:
    """One embedding model behind the cache and the dispatcher."""

    def __init__(self, embedder: EmbeddingModel, price: Price, dispatcher: Dispatcher, replays: ModelReplays) -> None:
        self._embedder = embedder
        self._price = price
        self._dispatcher = dispatcher
        self._replays = replays
        self._in_flight: dict[str, asyncio.Task[_Batch]] = {}

    async def embed(self, texts: list[str], caller: Caller, budget: Budget) -> Embedding:
        """Return the texts' vectors, paying only for those that are neither stored nor on their way."""
        texts = [text.encode(errors="replace").decode() for text in texts]  # Nothing takes a lone surrogate.
        keys = [digest([self._replays.identity, text]) for text in texts]
        found = await self._fetch(dict(zip(keys, texts, strict=True)), replace(caller, role="embedding"), budget)
        if len({len(found[key].packed) for key in keys}) > 1:
            raise StoppedError(
                f"{self._embedder.model.name} gave vectors of different sizes. "
                "If another model now has that name, run `momha cache --clear`."
            )
        tokens = sum(found[key].tokens for key in keys)
        unpacked = [unpack(found[key].packed) for key in keys]
        return Embedding(vectors=unpacked, tokens=tokens, usd=self._price.usd(tokens, 0))

    async def close(self) -> None:
        """Close the model."""
        await self._embedder.close()

    async def _fetch(self, texts: dict[str, str], caller: Caller, budget: Budget) -> dict[str, Vector]:
        async def afresh(keys: list[str]) -> list[Vector]:
            batch = await self._dispatcher.ask(self._call({key: texts[key] for key in keys}, caller, budget).check())
            return [batch.found[key] for key in keys]

        found: dict[str, Vector] = {}
        while missing := [key for key in texts if key not in found]:
            found |= await self._replays.vectors(missing, afresh)
            joined = {self._in_flight[key] for key in missing if key in self._in_flight and key not in found}
            new = {key: texts[key] for key in missing if key not in self._in_flight and key not in found}
            own = [
                self._dispatcher.start(self._call(batch, caller, budget), batch, self._in_flight)
                for batch in self._batches(new)
            ]
            with self._dispatcher.wanting([*own, *joined]):
                for task in own:
                    found |= (await asyncio.shield(task)).found
                for task in joined:
                    await asyncio.wait([task])
                    # Another caller's text or budget may have spoiled that batch. Then ours go again, without it.
                    if not isinstance(task.exception(), HarnessError | RefusedError | BudgetError):
                        found |= task.result().found
        return found

    def _batches(self, texts: dict[str, str]) -> Iterator[dict[str, str]]:
        batch: dict[str, str] = {}
        tokens = 0
        for key, text in texts.items():
            most = self._embedder.most_tokens(text)
            if batch and (len(batch) == _BATCH_TEXTS or tokens + most > _BATCH_TOKENS):
                yield batch
                batch, tokens = {}, 0
            batch[key] = text
            tokens += most
        if batch:
            yield batch

    def _call(self, texts: dict[str, str], caller: Caller, budget: Budget) -> PaidCall[_Batch]:
        async def send() -> _Batch:
            answer = await self._embedder.embed(list(texts.values()))
            batch = _Batch(answer.billed_tokens or sum(answer.tokens), not answer.billed_tokens, {})
            try:
                if len(answer.values) != len(texts):
                    raise ValueError(f"{len(answer.values)} vectors came back for {len(texts)} texts")
                for key, values, tokens in zip(texts, answer.values, answer.tokens, strict=True):
                    batch.found[key] = Vector(pack(values), tokens)
                if len({len(vector.packed) for vector in batch.found.values()}) > 1:
                    raise ValueError("the vectors differ in size")
            except ValueError as error:
                raise TransientError(str(error), billed=batch) from None
            return batch

        def store(batch: _Batch) -> None:
            self._replays.put_vectors(batch.found)

        most = sum(map(self._embedder.most_tokens, texts.values()))
        plainest = partial(self._call, {"probe": PLAINEST_TEXT}, caller, budget)
        return PaidCall(self._embedder.model, self._price, caller, budget, most, 0, send, store, plainest)
