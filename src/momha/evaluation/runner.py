"""Scoring one harness on a list of rows."""

from collections import Counter, deque
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from typing import Any

from momha.base.storage import digest
from momha.base.tasking import gather
from momha.evaluation.grading import Grader
from momha.evaluation.probing import grade_probe
from momha.evaluation.records import Trace
from momha.evaluation.refusals import Refusals, are_many
from momha.evaluation.stage import Stage
from momha.models.calls import Reply, Request
from momha.models.gateway import Caller, Gateway
from momha.sandbox.outcome import Chat, Failure, Host, Learned, Outcome, UseTool, WorkerLostError, replaying
from momha.tasks import kinds
from momha.tasks.judging.judge import Judge
from momha.tasks.kinds.kind import Grade, Waiting
from momha.tasks.task import Dataset, Row, content_of, part_of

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


def host_for(gateway: Gateway, tools: UseTool, purpose: str, seed: int, trial: int = 0, draw: str = "") -> Host:
    """The models as one example sees them: each repeat of a sampled request is a new sample.

    With `draw`, so is that of any request, and no other example or draw shares it.
    """
    repeats: Counter[str] = Counter()

    async def chat(request: Request) -> Reply:
        key = gateway.identify(request) if request.temperature or draw else ""
        repeats[key] += 1
        sample = f"{seed}/{repeats[key]}"
        return await gateway.chat(
            request, Caller(purpose, trial=trial, sample=sample, draw=draw and f"{draw}/{sample}")
        )

    return Host(chat, lambda texts: gateway.embed(texts, Caller(purpose, role="embedding")), tools)


def _within(waiting: Waiting, ask: Callable[..., Awaitable[Any]]) -> Callable[..., Awaitable[Any]]:
    async def asking(*arguments: Any) -> Any:
        with waiting():
            return await ask(*arguments)

    return asking


@dataclass(frozen=True)
class _Harness:
    """A harness that has learned one data set. Without `learned`, its process keeps dying."""

    learned: Learned | None
    purpose: str
    draw: str
    was_refused: bool = False  # While it learned.


@dataclass(frozen=True)
class Evaluator(Stage):
    gateway: Gateway
    judge: Judge
    origins: Mapping[str, Row]  # The rows that probes were made from, by `_origin_key`.
    watch: Callable[[Chat], Chat] = lambda chat: chat  # Goes around every call, and may end the evaluation by raising.
    draw: str = ""  # If set, no two harnesses, examples or draws share a reply.
    # Outcomes whose replies are given again to the same requests: by row, and those of `learn` by data set.
    earlier: Mapping[str, Outcome] = field(default_factory=dict)
    earlier_learning: Mapping[str, Outcome] = field(default_factory=dict)

    async def evaluate(
        self,
        source: str,
        rows: list[Row],
        purpose: str,
        on_trace: Callable[[Trace], None],
        known: Mapping[str, Trace] | None = None,
        waves: Waves = all_at_once,
    ) -> Evaluation:
        """Traces come back in the rows' order. Rows in `known` are not run again.

        A row on which the provider refused a call is tried once more, after the rest of its wave.
        """
        traces = [(known or {}).get(row.id) for row in rows]
        parts = {part_of(own[0].id): part for part, own in self.parts(rows)}
        learning = dict.fromkeys(parts, Outcome())
        draw = self.draw and digest([self.draw, source])[:16]

        async def work(harnesses: Mapping[str, _Harness], waiting: deque[int], is_last_try: bool) -> None:
            while waiting:
                row = rows[at := waiting.popleft()]
                name = part_of(row.id)
                trace = await parts[name]._score(harnesses[name], row)
                if is_last_try or not trace.refused:
                    traces[at] = trace
                    on_trace(trace)

        async def run_all(harnesses: Mapping[str, _Harness]) -> None:
            for wave in map(list, waves(traces)):
                for is_last_try in (False, True):
                    waiting = deque(at for at in wave if traces[at] is None)
                    workers = min(self._examples_at_once(), len(waiting))
                    await gather(work(harnesses, waiting, is_last_try) for _ in range(workers))

        for _ in range(_ATTEMPTS):
            try:
                async with AsyncExitStack() as held:
                    harnesses = {name: await parts[name]._learn(source, name, purpose, draw, held) for name in parts}
                    learning = {name: each.learned.learning for name, each in harnesses.items() if each.learned}
                    await run_all(harnesses)
            except WorkerLostError:
                continue
            break
        else:
            await run_all(dict.fromkeys(parts, _Harness(None, purpose, draw)))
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

    async def _learn(self, source: str, part: str, purpose: str, draw: str, held: AsyncExitStack) -> _Harness:
        program, refusals = self.program(source, self.train), Refusals()
        live = host_for(self.gateway, self.grader.tools_for({}), purpose, self.seed)
        host = self.grader.for_learning(self._watched(live, self.earlier_learning.get(part), refusals), program)
        learned = await held.enter_async_context(self.sandbox.learn(program, host))
        was_refused = are_many(refusals.count, 0 if learned.learning.failure else len(learned.learning.calls))
        return _Harness(learned, purpose, draw, was_refused)

    async def _score(self, harness: _Harness, row: Row) -> Trace:
        refusals, judge = Refusals(), self.judge.sitting(harness.purpose)
        grader = Grader(self.info, self.workshop, judge)
        outcome, grade = await self._run(harness, row, refusals)
        if row.origin:  # The plain row's calls are paid for once, whichever of the two runs first.
            plain = self.origins[_origin_key(row.origin)].again(row.trial)
            grade = await grade_probe(outcome, row, (await self._run(harness, plain, refusals))[0], plain, grader)
            if refusals.count:  # Two refusals are no sign that an order was withstood.
                grade = Grade(0, "refused")
        grade = grade or await grader.grade(outcome, row)
        prices = [outcome.embedded_usd, *(self.gateway.usd(call.request, call.reply) for call in outcome.calls)]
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
            refused=harness.was_refused or bool(refusals.count),
        )

    async def _run(self, harness: _Harness, row: Row, refusals: Refusals) -> tuple[Outcome, Grade | None]:
        """Run one example. An episode brings its own grade."""
        if (learned := harness.learned) is None:
            return Outcome(failure=_LOST), None
        seed, kind = example_seed(self.seed, row.inputs, row.trial), kinds.get(self.info.kind)

        def new_host() -> Host:
            tools = self.grader.tools_for(row.inputs)
            live = host_for(self.gateway, tools, harness.purpose, seed, row.trial, harness.draw)
            return self._watched(live, self.earlier.get(row.id), refusals)

        async def act(own_tools: UseTool, waiting: Waiting) -> Outcome:
            host = new_host()
            chat, embed, other_tools = (_within(waiting, ask) for ask in (host.chat, host.embed, host.tool))

            async def use(name: str, arguments: dict[str, Any]) -> Any:
                return await (own_tools if any(name == t.name for t in kind.tools) else other_tools)(name, arguments)

            return await learned.run(row.inputs, seed, replace(host, chat=chat, embed=embed, tool=use))

        if kind.episodic and not learned.learning.failure:
            return await kind.play(row, self.grader, act)
        return await learned.run(row.inputs, seed, new_host()), None

    def _watched(self, live: Host, earlier: Outcome | None, refusals: Refusals) -> Host:
        chat = replaying(earlier, live).chat if earlier else live.chat
        return refusals.watch(replace(live, chat=self.watch(chat)))


def origins_in(dataset: Dataset) -> dict[str, Row]:
    """The rows that its probes were made from, as an evaluator takes them."""
    rows = [*dataset.search, *dataset.test]
    wanted = {_origin_key(row.origin) for row in rows if row.origin}
    return {key: row for row in rows if wanted and not row.probe and (key := _origin_key(row.id)) in wanted}


def _origin_key(row_id: str) -> str:
    """The same for all trials of a row."""
    return f"{content_of(row_id)}.{part_of(row_id)}"
