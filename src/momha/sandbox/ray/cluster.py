"""The driver's side of a cluster: its nodes, and the sandboxes and local models that work on them.

Ray places one actor on each node, and says when one is lost. All that a harness asks for is answered on the driver.
"""

import asyncio
import logging
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, Generic, TypeVar

from momha.base.concurrency import gather
from momha.errors import InputError, StoppedError
from momha.models.calls import RawVectors, Reply, Request, TransientError
from momha.models.providers import ChatModel, EmbeddingModel
from momha.sandbox.protocol import Host, Learned, Limits, NodeLostError, Outcome, Program, Sandbox, WorkerLostError
from momha.sandbox.ray.actor import Actor, Record, installed_packages, pack, require_same, unpack, unwrapped
from momha.sandbox.ray.connection import connect

_DYING_SECONDS = 0.25
_COPIES_A_NODE = 2
_ASTRAY = (
    "A harness's process was lost, and when it ran again it asked for something else, so its tools could act twice. "
    "Keep times and unseeded random values out of its calls."
)
_Here = TypeVar("_Here", ChatModel, EmbeddingModel)
_FAILURES_IN_A_ROW = 2
log = logging.getLogger("momha.ray")
_new_number = count().__next__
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


@dataclass(frozen=True)
class Cluster:
    """The nodes that a command uses. Its sandboxes and models end when it does."""

    nodes: Nodes

    def for_harnesses(self, limits: Limits, hidden: list[Path]) -> AbstractAsyncContextManager[Sandbox]:
        """Open a sandbox that repeats an example whose node or worker is lost."""
        return self._sandbox(limits, hidden, repeats=True)

    def for_scorers(self, limits: Limits, hidden: list[Path]) -> AbstractAsyncContextManager[Sandbox]:
        """Open a sandbox that leaves such a loss to its caller."""
        return self._sandbox(limits, hidden, repeats=False)

    def provider(self, here: ChatModel) -> ChatModel:
        """Return a stand-in that runs a local chat model on the nodes."""
        return _RemoteChat(self.nodes, here)

    def embedder(self, here: EmbeddingModel) -> EmbeddingModel:
        """Return a stand-in that runs a local embedding model on the nodes."""
        return _RemoteEmbedder(self.nodes, here)

    @asynccontextmanager
    async def _sandbox(self, limits: Limits, hidden: list[Path], repeats: bool) -> AsyncIterator[Sandbox]:
        number, secrets = _new_number(), [path.resolve() for path in hidden]

        async def open_on(node: Node) -> None:
            try:
                with suppress(NodeLostError):
                    await node.order("open", number, limits, secrets)
            except InputError as error:
                raise InputError(f"The node {node.address} is refused. {error}") from None
            except StoppedError as error:
                node.give_up(str(error))

        await gather(map(open_on, self.nodes))
        yield _RemoteSandbox(self.nodes, number, repeats)


@asynccontextmanager
async def open_cluster(address: str) -> AsyncIterator[Cluster]:
    """Join the cluster at an address, and start work on its nodes."""
    await asyncio.to_thread(connect, address)
    async with _open_nodes() as nodes:
        yield Cluster(nodes)


@asynccontextmanager
async def _open_nodes() -> AsyncIterator[Nodes]:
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


class _ReplayError(Exception):
    """A replay of `learn` did not go as the real one did."""


@dataclass(frozen=True)
class _RemoteSandbox:
    """A sandbox on every node.

    Unless it `repeats` an example whose node or worker is lost, the caller gets the error.
    """

    nodes: Nodes
    number: int
    repeats: bool

    @asynccontextmanager
    async def learn(self, program: Program, host: Host) -> AsyncIterator[Learned]:
        harness = _RemoteHarness(self, program, host)
        try:
            await harness.learn()
            yield harness
        finally:
            await gather(node.clean_up("end", number) for node, number in harness.started)


class _RemoteHarness:
    """A harness on the nodes. One runs `learn`, and each other replays it from the record before its first example."""

    def __init__(self, sandbox: _RemoteSandbox, program: Program, host: Host) -> None:
        self._sandbox, self._nodes, self._program, self._host = sandbox, sandbox.nodes, program, host
        self._record: Record = []
        self._copying: dict[Node, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._copies: dict[Node, int] = {}
        self._deaths: Counter[Node] = Counter()
        self._unable: set[Node] = set()
        self.started: list[tuple[Node, int]] = []  # Dead copies too: examples may still be on their way to them.
        self.learning = Outcome()

    async def learn(self) -> None:
        while not self._copies:
            with suppress(NodeLostError), self._nodes.least_busy() as node:
                self.learning, self._copies[node] = await self._learn_on(node, self._host)

    async def run(self, example: dict[str, Any], seed: int, host: Host) -> Outcome:
        if self.learning.failure:
            return Outcome(failure=self.learning.failure)
        record: Record = []  # Kept from one attempt to the next, so that nothing is asked of the host twice.
        while True:
            if self._nodes.left() and not self._nodes.left(self._unable):
                if any(self._deaths[node] for node in self._nodes.left()):
                    raise WorkerLostError
                raise StoppedError("The node that ran learn() is lost, and no other could repeat it.")
            try:
                with self._nodes.least_busy(self._unable) as node:
                    return await self._run_on(node, record, host, example, seed)
            except _ReplayError:
                continue
            except (NodeLostError, WorkerLostError):
                if not self._sandbox.repeats:
                    raise

    async def _run_on(self, node: Node, record: Record, host: Host, example: dict[str, Any], seed: int) -> Outcome:
        copy = await self._copy_on(node)
        try:
            return await _step(node, "run", _new_number(), record, host, copy, example, seed)
        except WorkerLostError:
            if self._copies.get(node) == copy:  # Each of its examples reports the same death.
                del self._copies[node]
                self._deaths[node] += 1
                if self._deaths[node] == _COPIES_A_NODE:
                    self._leave_out(node, "The process of learn() keeps dying")
            raise

    async def _learn_on(self, node: Node, host: Host | None) -> tuple[Outcome, int]:
        number = _new_number()
        outcome = await _step(node, "learn", number, self._record, host, self._sandbox.number, self._program)
        self.started.append((node, number))
        return outcome, number

    async def _copy_on(self, node: Node) -> int:
        async with self._copying[node]:
            if node not in self._copies and node not in self._unable:
                with suppress(_ReplayError, WorkerLostError):
                    replayed, number = await self._learn_on(node, None)
                    if _signs(replayed) == _signs(self.learning):
                        self._copies[node] = number
                if node not in self._copies:
                    self._leave_out(node, "learn() went differently")
        if node in self._unable:
            raise _ReplayError
        return self._copies[node]

    def _leave_out(self, node: Node, why: str) -> None:
        self._unable.add(node)
        log.warning("%s on %s, so this harness does not run there.", why, node.address)


def _signs(learning: Outcome) -> str:
    """Return all that shows of what was learned. As text, because NaN does not equal itself."""
    return repr((learning.failure, learning.notes, learning.printed, len(learning.calls), len(learning.tool_uses)))


async def _step(node: Node, order: str, number: int, record: Record, host: Host | None, *arguments: Any) -> Outcome:
    """Run one step on a node, and answer what it asks. Without a host, the record must answer everything."""

    async def turn(*order: Any) -> Any:
        try:
            return await node.order(*order)
        except StoppedError as error:  # The node's own trouble, as the driver's errors never go there.
            raise node.give_up(str(error)) from None
        except WorkerLostError:
            await _outlives_its_process(node)
            raise

    try:
        said = await turn(order, number, record, *arguments)
        while not isinstance(said, Outcome):
            if host is None:
                raise _ReplayError
            if any(ask.astray for ask in said):
                raise StoppedError(_ASTRAY)
            answers = await gather(ask.put_to(host) for ask in said)
            record += zip(said, answers, strict=True)
            said = await turn("answer", number, answers)
        if said.failure and said.failure.kind == "crash":
            await _outlives_its_process(node)
    except BaseException:
        await node.clean_up("end", number)
        raise
    return said


async def _outlives_its_process(node: Node) -> None:
    """Raise if the node is going too. A machine that shuts down may kill a harness just before the actor."""
    await asyncio.sleep(_DYING_SECONDS)
    await node.order("ping")


class _RemoteModel(Generic[_Here]):
    """A local model on every node that can find the driver's weights, or else on the driver."""

    def __init__(self, nodes: Nodes, here: _Here) -> None:
        self.model, self.identity = here.model, here.identity
        self._nodes, self._number = nodes, _new_number()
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


class _RemoteChat(_RemoteModel[ChatModel]):
    async def complete(self, request: Request, seed: int) -> Reply:
        reply: Reply = await self._infer("complete", request, seed)
        return reply


class _RemoteEmbedder(_RemoteModel[EmbeddingModel]):
    def most_tokens(self, text: str) -> int:
        return self._here.most_tokens(text)

    async def embed(self, texts: list[str]) -> RawVectors:
        vectors: RawVectors = await self._infer("embed", texts)
        return vectors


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
