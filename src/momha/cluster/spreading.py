"""A cluster, as the rest of momha uses it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from momha.base.errors import InputError, StoppedError
from momha.base.tasking import gather
from momha.cluster.connection import connect
from momha.cluster.embedded import SpreadEmbedder, SpreadProvider
from momha.cluster.harnesses import SpreadSandbox
from momha.cluster.nodes import Node, Nodes, new_number, open_nodes
from momha.models.calls import Embedder, Provider
from momha.sandbox.limits import Limits
from momha.sandbox.outcome import NodeLostError, Sandbox


@dataclass(frozen=True)
class Cluster:
    """Its sandboxes and models end when it does."""

    nodes: Nodes

    def for_harnesses(self, limits: Limits, hidden: list[Path]) -> AbstractAsyncContextManager[Sandbox]:
        return self._sandbox(limits, hidden, repeats=True)

    def for_scorers(self, limits: Limits, hidden: list[Path]) -> AbstractAsyncContextManager[Sandbox]:
        return self._sandbox(limits, hidden, repeats=False)

    def provider(self, here: Provider) -> Provider:
        return SpreadProvider(self.nodes, here)

    def embedder(self, here: Embedder) -> Embedder:
        return SpreadEmbedder(self.nodes, here)

    @asynccontextmanager
    async def _sandbox(self, limits: Limits, hidden: list[Path], repeats: bool) -> AsyncIterator[Sandbox]:
        number, secrets = new_number(), [path.resolve() for path in hidden]

        async def open_on(node: Node) -> None:
            try:
                with suppress(NodeLostError):
                    await node.order("open", number, limits, secrets)
            except InputError as error:
                raise InputError(f"The node {node.address} is refused. {error}") from None
            except StoppedError as error:
                node.give_up(str(error))

        await gather(map(open_on, self.nodes))
        yield SpreadSandbox(self.nodes, number, repeats)


@asynccontextmanager
async def open_cluster(address: str) -> AsyncIterator[Cluster]:
    await asyncio.to_thread(connect, address)
    async with open_nodes() as nodes:
        yield Cluster(nodes)
