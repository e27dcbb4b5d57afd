"""MoMHa's paid gates: a few rows under a budget, and a floor on the reward there."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from momha.base.errors import RejectedError
from momha.evaluation.racing import SAFE_LEAD, lead
from momha.evaluation.records import Trace
from momha.evaluation.scoring import summarise
from momha.evaluation.spreads import groups_of
from momha.history.candidates import Candidate
from momha.history.method import Screening
from momha.models.calls import Reply, Request
from momha.sandbox.outcome import Chat
from momha.search.context import Search


async def screen(search: Search, candidate: Candidate, screening: Screening) -> None:
    """The traces stay, and a full evaluation goes on from them."""
    history, everything = search.run.history, search.dataset.search
    count = min(screening.rows, len(everything))
    rows = [everything[at] for at in _spaced(count, len(everything))]
    store = history.traces(candidate.id)
    stored = store.by_row()
    done = [stored[row.id] for row in rows if row.id in stored]
    used = {"calls": sum(len(trace.calls) for trace in done), "tokens": sum(trace.tokens for trace in done)}

    def spend(what: str, amount: int, most: int) -> None:
        used[what] += amount
        if used[what] > most:
            raise RejectedError("screening", f"it needs over {most:,} {what} to learn and run {count} rows; use fewer")

    def watch(chat: Chat) -> Chat:
        async def counted(request: Request) -> Reply:
            spend("calls", 1, screening.calls)
            reply = await chat(request)
            spend("tokens", reply.tokens, screening.tokens)
            return reply

        return counted

    search.observer.begin(f"screen {candidate.id}", "", count, 0)
    watched = replace(search, evaluator=replace(search.evaluator, watch=watch))
    traces = await watched.evaluate(candidate, rows, store, "search")
    if _is_below_floor(search, dict(zip(_spaced(count, len(everything)), traces, strict=True)), screening.floor):
        await _screen_further(search, candidate, count, screening.floor)


async def _screen_further(search: Search, candidate: Candidate, count: int, floor: float) -> None:
    """Double the rows until the candidate is above the floor, or rejected."""
    everything = search.dataset.search

    def waves(traces: Sequence[Trace | None]) -> Iterator[list[int]]:
        size = count
        while size < len(everything):
            size = min(2 * size, len(everything))
            yield (places := _spaced(size, len(everything)))
            if not _is_below_floor(search, {at: trace for at in places if (trace := traces[at])}, floor):
                return

    await search.evaluate(candidate, everything, search.run.history.traces(candidate.id), "search", waves)


def _is_below_floor(search: Search, traces: dict[int, Trace], floor: float) -> bool:
    """Raises if it is below, and these rows also rule out that it is truly well ahead. `traces` are by place."""
    history, everything = search.run.history, search.dataset.search
    weights, of_best = history.rules.weights, search.scored_traces(history.best())
    own = weights.reward(summarise(list(traces.values()), history.info))
    bar = weights.reward(summarise([of_best[at] for at in traces], history.info))
    if round(bar - own - floor, 9) <= 0:
        return False
    so_far = [traces.get(at) for at in range(len(everything))]
    gap = lead(so_far, of_best, history.info, groups=groups_of(everything)).quality(weights)
    if len(traces) == len(everything) or own - bar + (gap.most - gap.mean) < SAFE_LEAD:
        reason = f"its reward on {len(traces)} rows is {own:.3f}, and that of {history.best()} is {bar:.3f}"
        raise RejectedError("reward floor", reason)
    return True


def _spaced(count: int, rows: int) -> list[int]:
    """Evenly spaced places. The first is one of the task's own rows, and twice as many include them all."""
    return [at * rows // count for at in range(count)]
