"""A sandbox whose examples run on the nodes, while all that they ask for is answered on the driver."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any

from momha.base.errors import StoppedError
from momha.base.tasking import gather
from momha.cluster.messages import Record
from momha.cluster.nodes import Node, Nodes, log, new_number
from momha.sandbox.outcome import Host, Learned, NodeLostError, Outcome, Program, WorkerLostError

_DYING_SECONDS = 0.25
_COPIES_A_NODE = 2
_ASTRAY = (
    "A harness's process was lost, and when it ran again it asked for something else, so its tools could act twice. "
    "Keep times and unseeded random values out of its calls."
)


class _UnlikeError(Exception):
    """A replay of `learn` did not go as the real one did."""


@dataclass(frozen=True)
class SpreadSandbox:
    """Unless it `repeats` an example whose node or worker is lost, the caller gets the error."""

    nodes: Nodes
    number: int
    repeats: bool

    @asynccontextmanager
    async def learn(self, program: Program, host: Host) -> AsyncIterator[Learned]:
        harness = _SpreadHarness(self, program, host)
        try:
            await harness.learn()
            yield harness
        finally:
            await gather(node.clean_up("end", number) for node, number in harness.started)


class _SpreadHarness:
    """One node runs `learn`. Each other replays it from the record, before its first example."""

    def __init__(self, sandbox: SpreadSandbox, program: Program, host: Host) -> None:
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
            except _UnlikeError:
                continue
            except (NodeLostError, WorkerLostError):
                if not self._sandbox.repeats:
                    raise

    async def _run_on(self, node: Node, record: Record, host: Host, example: dict[str, Any], seed: int) -> Outcome:
        copy = await self._copy_on(node)
        try:
            return await _step(node, "run", new_number(), record, host, copy, example, seed)
        except WorkerLostError:
            if self._copies.get(node) == copy:  # Each of its examples reports the same death.
                del self._copies[node]
                self._deaths[node] += 1
                if self._deaths[node] == _COPIES_A_NODE:
                    self._leave_out(node, "The process of learn() keeps dying")
            raise

    async def _learn_on(self, node: Node, host: Host | None) -> tuple[Outcome, int]:
        number = new_number()
        outcome = await _step(node, "learn", number, self._record, host, self._sandbox.number, self._program)
        self.started.append((node, number))
        return outcome, number

    async def _copy_on(self, node: Node) -> int:
        async with self._copying[node]:
            if node not in self._copies and node not in self._unable:
                with suppress(_UnlikeError, WorkerLostError):
                    replayed, number = await self._learn_on(node, None)
                    if _signs(replayed) == _signs(self.learning):
                        self._copies[node] = number
                if node not in self._copies:
                    self._leave_out(node, "learn() went differently")
        if node in self._unable:
            raise _UnlikeError
        return self._copies[node]

    def _leave_out(self, node: Node, why: str) -> None:
        self._unable.add(node)
        log.warning("%s on %s, so this harness does not run there.", why, node.address)


def _signs(learning: Outcome) -> str:
    """All that shows of what was learned. As text, because NaN does not equal itself."""
    return repr((learning.failure, learning.notes, learning.printed, len(learning.calls), len(learning.tool_uses)))


async def _step(node: Node, order: str, number: int, record: Record, host: Host | None, *arguments: Any) -> Outcome:
    """Without a host, the record must answer everything."""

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
                raise _UnlikeError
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
    """A machine that shuts down may kill a harness just before the actor. That is not the harness's crash."""
    await asyncio.sleep(_DYING_SECONDS)
    await node.order("ping")
