"""Scoring one harness on a list of rows."""

from collections import Counter, deque
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from typing import Any

from momha.base.storage import digest
from momha.base.tasking import gather
from momha.evaluation.grading import Grader
from momha.evaluation.records import Trace
from momha.evaluation.stage import Stage
from momha.models.calls import Reply, Request
from momha.models.gateway import Caller, Gateway
from momha.sandbox.outcome import Chat, Failure, Host, Learned, Outcome, UseTool, WorkerLostError
from momha.tasks import kinds
from momha.tasks.judging.judge import Judge
from momha.tasks.kinds.kind import Grade, Waiting
from momha.tasks.task import Row, part_of

# One lost worker may be the machine's doing. Losing it again is the harness's.
_ATTEMPTS = 2
_FEW_CALLS = 32  # Below this, starting the next example is quick beside any call.
_LOST = Failure(kind="crash", message="the process that ran learn() keeps dying")

# Is given the traces as they fill up, and names the places to fill next.
Waves = Callable[[Sequence[Trace | None]], Iterable[Iterable[int]]]


@dataclass(frozen=True)
class Evaluation:
    learning: dict[str, Outcome]  # By `part_of` the rows.
    traces: list[Trace]


def all_at_once(traces: Sequence[Trace | None]) -> list[range]:
    return [range(len(traces))]


def example_seed(seed: int, inputs: Mapping[str, Any], trial: int = 0) -> int:
    return int(digest([seed, inputs, *[trial] * bool(trial)])[:8], 16)


def host_for(gateway: Gateway, tools: UseTool, purpose: str, seed: int, trial: int = 0) -> Host:
    """The models as one example sees them: each repeat of a sampled request is a new sample."""
    repeats: Counter[str] = Counter()

    async def chat(request: Request) -> Reply:
        key = gateway.identify(request) if request.temperature else ""
        repeats[key] += 1
        return await gateway.chat(request, Caller(purpose, trial=trial, sample=f"{seed}/{repeats[key]}"))

    return Host(chat, lambda texts: gateway.embed(texts, Caller(purpose, role="embedding")), tools)


def _within(waiting: Waiting, ask: Callable[..., Awaitable[Any]]) -> Callable[..., Awaitable[Any]]:
    async def asking(*arguments: Any) -> Any:
        with waiting():
            return await ask(*arguments)

    return asking


@dataclass(frozen=True)
class Evaluator(Stage):
    """`watch` is put around every call of the harness, and may end the evaluation by raising."""

    gateway: Gateway
    judge: Judge
    watch: Callable[[Chat], Chat] = lambda chat: chat

    async def evaluate(
        self,
        source: str,
        rows: list[Row],
        purpose: str,
        on_trace: Callable[[Trace], None],
        known: Mapping[str, Trace] | None = None,
        waves: Waves = all_at_once,
    ) -> Evaluation:
        """Traces come back in the rows' order. Rows in `known` are not run again."""
        traces = [(known or {}).get(row.id) for row in rows]
        parts = {part_of(own[0].id): part for part, own in self.parts(rows)}
        learning = dict.fromkeys(parts, Outcome())

        async def work(harnesses: Mapping[str, Learned], waiting: deque[int]) -> None:
            while waiting:
                row = rows[at := waiting.popleft()]
                name = part_of(row.id)
                traces[at] = trace = await parts[name]._run(harnesses.get(name), row, purpose)
                on_trace(trace)

        async def run_all(harnesses: Mapping[str, Learned]) -> None:
            for wave in waves(traces):
                waiting = deque(at for at in wave if traces[at] is None)
                await gather(work(harnesses, waiting) for _ in range(min(self._examples_at_once(), len(waiting))))

        for _ in range(_ATTEMPTS):
            try:
                async with AsyncExitStack() as held:
                    harnesses = {name: await part._learn(source, purpose, held) for name, part in parts.items()}
                    learning = {name: harness.learning for name, harness in harnesses.items()}
                    await run_all(harnesses)
            except WorkerLostError:
                continue
            break
        else:
            await run_all({})
        return Evaluation(learning, [trace for trace in traces if trace])

    def _examples_at_once(self) -> int:
        """More than calls at once, so that a request is ready whenever a reply frees a place.

        Not where an example may load something of the user's, which nothing else would limit.
        """
        info = self.info
        loads_more = info.scorer or info.tools or kinds.get(info.kind).episodic
        return self.concurrency if loads_more or self.concurrency < _FEW_CALLS else self.concurrency * 3 // 2

    async def settle(self) -> None:
        """Wait until the ledger holds every call that has been started."""
        for gateway in filter(None, (self.gateway, self.judge.gateway)):
            await gateway.settle()

    async def _learn(self, source: str, purpose: str, held: AsyncExitStack) -> Learned:
        program = self.program(source, self.train)
        host = self.grader.for_learning(self._host({}, purpose, self.seed, 0), program)
        return await held.enter_async_context(self.sandbox.learn(program, host))

    async def _run(self, harness: Learned | None, row: Row, purpose: str) -> Trace:
        if harness is None:
            return await self._trace(row, Outcome(failure=_LOST), purpose)
        seed = example_seed(self.seed, row.inputs, row.trial)
        kind = kinds.get(self.info.kind)

        async def act(own_tools: UseTool, waiting: Waiting) -> Outcome:
            host = self._host(row.inputs, purpose, seed, row.trial)
            chat, embed, other_tools = (_within(waiting, ask) for ask in (host.chat, host.embed, host.tool))

            async def use(name: str, arguments: dict[str, Any]) -> Any:
                return await (own_tools if any(name == t.name for t in kind.tools) else other_tools)(name, arguments)

            return await harness.run(row.inputs, seed, replace(host, chat=chat, embed=embed, tool=use))

        if kind.episodic and not harness.learning.failure:
            outcome, grade = await kind.play(row, self.grader, act)
            return await self._trace(row, outcome, purpose, grade)
        outcome = await harness.run(row.inputs, seed, self._host(row.inputs, purpose, seed, row.trial))
        return await self._trace(row, outcome, purpose)

    def _host(self, inputs: dict[str, Any], purpose: str, seed: int, trial: int) -> Host:
        host = host_for(self.gateway, self.grader.tools_for(inputs), purpose, seed, trial)
        return replace(host, chat=self.watch(host.chat))

    async def _trace(self, row: Row, outcome: Outcome, purpose: str, grade: Grade | None = None) -> Trace:
        prices = [outcome.embedded_usd, *(self.gateway.usd(call.request, call.reply) for call in outcome.calls)]
        judge = self.judge.sitting(purpose)
        grade = grade or await Grader(self.info, self.workshop, judge).grade(outcome, row)
        is_one_answer = not (row.probe or kinds.get(self.info.kind).episodic)
        cut_off = is_one_answer and any(call.reply.truncated for call in outcome.calls)
        return Trace(
            **dict(outcome) | {"vectors": {}},
            **vars(grade) | {"fault": None if cut_off or grade.score == 1 else grade.fault},
            row=row.id,
            inputs=row.inputs,
            target=row.target,
            probe=row.probe,
            usd=None if None in prices else sum(filter(None, prices)),
            judge_tokens=judge.tokens,
            judge_usd=judge.usd,
        )
