"""The driver's side of the nodes. Ray places one actor on each, and says when one is lost."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from itertools import count
from typing import Any

from momha.base.concurrency import gather
from momha.errors import InputError, StoppedError
from momha.sandbox.protocol import NodeLostError
from momha.sandbox.ray.actor import Actor, installed_packages, pack, require_same, unpack, unwrapped

log = logging.getLogger("momha.ray")
new_number = count().__next__

_ORDERS_AT_ONCE = 10_000  # More than --concurrency can cause: a step that waited here would block its partner.
_START_SECONDS, _END_SECONDS = 300, 5
# Our workers end with the actor, and remove their scratch folders unless Ray kills them first.
_RUNTIME = {"env_vars": {"RAY_kill_child_processes_on_worker_exit": "false"}}


class Node:
    """One machine of the cluster, and our actor on it."""

    def __init__(self, address: str, cores: float, actor: Any) -> None:
        self.address, self.cores, self.actor = address, cores, actor
        self.busy = 0
        self.lost: str | None = None

    def tell(self, order: str, *arguments: Any) -> Any:
        """Send an order, without waiting."""
        return self.actor.obey.remote(pack((order, arguments)))

    async def order(self, order: str, *arguments: Any) -> Any:
        """Send an order, and return its result."""
        from ray.exceptions import RayError

        if self.lost:
            raise NodeLostError
        try:
            answer = await self.tell(order, *arguments)
        except RayError as error:
            raise self.give_up(_gist(error)) from None
        return unwrapped(unpack(answer))

    async def clean_up(self, order: str, *arguments: Any) -> None:
        """Send an order, and wait only briefly. A node that hangs must not keep the driver from ending."""
        from ray.exceptions import RayError

        if not self.lost:
            with suppress(RayError, TimeoutError):
                await asyncio.wait_for(self.tell(order, *arguments), _END_SECONDS)

    def give_up(self, reason: str) -> NodeLostError:
        """Count the node as lost, and return the error to raise."""
        if not self.lost:
            self.lost = reason
            log.warning("The node %s is lost, and its work moves to the others: %s", self.address, reason)
            self.tell("close")  # If it is only broken.
        return NodeLostError()


class Nodes(list[Node]):
    """The cluster's nodes, lost ones too."""

    def left(self, without: Collection[Node] = ()) -> list[Node]:
        """Return those that are not lost."""
        return [node for node in self if not node.lost and node not in without]

    @contextmanager
    def least_busy(self, without: Collection[Node] = ()) -> Iterator[Node]:
        """Yield the node with the least work for its cores, and count this work on it."""
        if not (left := self.left(without)):
            lost = next((f" {node.address} was lost: {node.lost}" for node in self if node.lost), "")
            raise StoppedError(f"No node of the cluster is left.{lost}")
        node = min(left, key=lambda node: node.busy / node.cores)
        node.busy += 1
        try:
            yield node
        finally:
            node.busy -= 1


@asynccontextmanager
async def open_nodes() -> AsyncIterator[Nodes]:
    """Start an actor on each node that has the driver's software. Ray ends them if the driver is killed."""
    import ray

    offered = [each for each in ray.nodes() if each["Alive"] and each["Resources"].get("CPU")]  # type: ignore[no-untyped-call]
    if not offered:
        raise StoppedError("No node of the cluster has a CPU. Add one with: ray start --address HOST:PORT")
    nodes, installed = Nodes(), _installation()
    inspect, actor, own = ray.remote(installed), ray.remote(Actor), installed()
    own_packages = installed_packages()

    async def enlist(about: dict[str, Any]) -> None:
        address = about["NodeManagerAddress"]
        there = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(about["NodeID"], soft=False)
        placed: dict[str, Any] = {"num_cpus": 0, "scheduling_strategy": there, "runtime_env": _RUNTIME}
        try:
            theirs = await asyncio.wait_for(inspect.options(**placed).remote(), _START_SECONDS)
        except (ray.exceptions.RayError, TimeoutError) as error:
            log.warning("The node %s does not answer, so it is left out: %s", address, _gist(error))
            return
        if theirs != own:
            raise InputError(f"The node {address} has {theirs}, and the driver has {own}. Install the same on both.")
        handle = actor.options(**placed, max_concurrency=_ORDERS_AT_ONCE).remote()
        nodes.append(node := Node(address, about["Resources"]["CPU"], handle))
        with suppress(NodeLostError):
            require_same(own_packages, await node.order("packages"), address)

    try:
        await gather(map(enlist, offered))
        nodes.sort(key=lambda node: node.address)
        yield nodes
    finally:
        try:
            await gather(node.clean_up("close") for node in nodes)
        finally:
            for node in nodes:
                ray.kill(node.actor)


def _installation() -> Callable[[], str]:
    """Return a function that describes a node's momha. An inner one travels whole, so it needs no momha there."""

    def installed() -> str:
        import hashlib
        from importlib.util import find_spec
        from pathlib import Path

        if not (spec := find_spec("momha")) or not spec.origin:
            return "no momha"
        sources = sorted(Path(spec.origin).parent.rglob("*.py"))
        return f"momha with the source {hashlib.sha256(b''.join(map(Path.read_bytes, sources))).hexdigest()[:12]}"

    return installed


def _gist(error: Exception) -> str:
    """Return the last line of one of Ray's long messages, which has the cause."""
    return (str(error).strip() or type(error).__name__).splitlines()[-1].strip()[:300]
