"""Making sure that a test does not set one harness's old replies against the other's fresh ones."""

from contextlib import suppress
from uuid import uuid4

from momha.base.errors import HarnessError
from momha.base.tasking import gather
from momha.evaluation.records import Trace
from momha.models.checking import CHECKS
from momha.models.gateway import Caller
from momha.sandbox.outcome import Call
from momha.search.context import Search


async def answers_differently(search: Search, call: Call, draw: str) -> bool:
    """Ask this call again, apart from its stored reply."""
    with suppress(HarnessError):
        again = await search.evaluator.gateway.chat(call.request, Caller("check", role="check", draw=draw))
        return again.text != call.reply.text
    return False


async def retest_if_stale(
    search: Search, name: str, rival: str, traces: dict[str, list[Trace]], stored: dict[str, set[str]]
) -> None:
    """Test `name` afresh if it lost rows on old replies that the model no longer gives.

    A check of random calls can miss a small change of the model, and these are the rows that a verdict rests on.
    `stored` holds the rows of each that an earlier command tested.
    """

    def is_old(whose: str, trace: Trace) -> bool:
        return trace.row in stored[whose] or all(call.reply.cached for call in trace.calls)

    lost = [
        own.calls[0]
        for own, other in zip(traces[name], traces[rival], strict=True)
        if own.calls and own.score < other.score and is_old(name, own) and not is_old(rival, other)
    ]
    asked, draw = [call for call in lost if not call.request.temperature][:CHECKS], uuid4().hex
    if asked and 3 * sum(await gather(answers_differently(search, call, draw) for call in asked)) > len(asked):
        store, rows = search.run.test_traces(name), search.dataset.test
        search.observer.say(f"The model no longer answers {name} as it did on the test rows, so it is tested again.")
        search.observer.begin(f"test {name}", "", len(rows), 0)
        store.expire(keeps_replies=False)
        traces[name] = await search.evaluate(search.run.history.find(name), rows, store, "test", draw=draw)
