"""An embedded model on every node that can find the driver's weights, or else on the driver."""

import asyncio
from collections import Counter, defaultdict
from contextlib import suppress
from typing import Any, Generic, TypeVar

from momha.base.errors import InputError, StoppedError
from momha.cluster.nodes import Node, Nodes, log, new_number
from momha.models.calls import Embedder, Provider, RawVectors, Reply, Request, TransientError
from momha.sandbox.outcome import NodeLostError

_Here = TypeVar("_Here", Provider, Embedder)
_FAILURES_IN_A_ROW = 2


class _Spread(Generic[_Here]):
    def __init__(self, nodes: Nodes, here: _Here) -> None:
        self.model, self.identity = here.model, here.identity
        self._nodes, self._number = nodes, new_number()
        self._here: _Here = here
        self._for_nodes = here.model.model_copy(update={"headers": {}})
        self._loading: dict[Node, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._loaded: set[Node] = set()
        self._unable: set[Node] = set()
        self._failures: Counter[Node] = Counter()

    async def close(self) -> None:
        await self._here.close()

    async def _infer(self, method: str, *arguments: Any) -> Any:
        while self._nodes.left(self._unable):
            with suppress(NodeLostError), self._nodes.least_busy(self._unable) as node:
                earlier = self._failures[node]
                try:
                    if await self._load(node):
                        answer = await node.order("infer", self._number, method, arguments)
                        self._failures[node] = 0
                        return answer
                except TransientError as error:  # A node that fails fast is the least busy, and would get every retry.
                    if self._failures[node] == earlier:  # One crash fails all the calls under way, and counts once.
                        self._failures[node] += 1
                    if self._failures[node] < _FAILURES_IN_A_ROW:
                        raise
                    self._leave_out(node, error)
                except (InputError, StoppedError) as error:
                    self._leave_out(node, error)
        return await getattr(self._here, method)(*arguments)

    async def _load(self, node: Node) -> bool:
        async with self._loading[node]:
            if node not in self._loaded and node not in self._unable:
                await node.order("load", self._number, self._for_nodes, self.identity)
                self._loaded.add(node)
        return node not in self._unable

    def _leave_out(self, node: Node, error: Exception) -> None:
        if node not in self._unable:
            self._unable.add(node)
            instead = "the other nodes" if self._nodes.left(self._unable) else "the driver"
            log.warning("%s cannot run on %s, and is left to %s: %s", self.model.name, node.address, instead, error)


class SpreadProvider(_Spread[Provider]):
    async def complete(self, request: Request, seed: int) -> Reply:
        reply: Reply = await self._infer("complete", request, seed)
        return reply


class SpreadEmbedder(_Spread[Embedder]):
    def most_tokens(self, text: str) -> int:
        return self._here.most_tokens(text)

    async def embed(self, texts: list[str]) -> RawVectors:
        vectors: RawVectors = await self._infer("embed", texts)
        return vectors
