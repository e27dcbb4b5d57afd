"""MoMHa's paid gates: a few rows under a budget, and a floor on the reward there."""

from dataclasses import replace

from momha.base.errors import RejectedError
from momha.evaluation.scoring import summarise
from momha.history.candidates import Candidate
from momha.history.method import Screening
from momha.models.calls import Reply, Request
from momha.sandbox.outcome import Chat
from momha.search.context import Search


async def screen(search: Search, candidate: Candidate, screening: Screening) -> None:
    """The traces stay, and a full evaluation goes on from them."""
    history, everything = search.run.history, search.dataset.search
    count = min(screening.rows, len(everything))
    rows = [everything[at * len(everything) // count] for at in range(count)]  # The first is one of the task's own.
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
    of_best = history.traces(history.best()).by_row()
    own, bar = (
        history.rules.weights.reward(summarise(each, history.info)) for each in (traces, [of_best[r.id] for r in rows])
    )
    if round(bar - own - screening.floor, 9) > 0:
        reason = f"its reward on {count} rows is {own:.3f}, and that of {history.best()} is {bar:.3f}"
        raise RejectedError("reward floor", reason)
