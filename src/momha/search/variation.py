"""Noticing a model that answers one request differently at temperature 0."""

from momha.base.errors import BudgetError
from momha.base.tasking import gather
from momha.search.context import Search
from momha.search.retesting import answers_differently

REPEATS = 12  # Calls that a run asks twice.


async def notice_variation(search: Search) -> None:
    """Once a run, ask a few calls again. Those of wrong answers go first, as close cases vary most."""
    history = search.run.history
    asking = [name for name, scores in history.measured().items() if scores.model_share]
    if search.run.record.varies is not None or not asking:
        return
    traces = sorted(history.traces(asking[0]).by_row().values(), key=lambda trace: trace.score)
    calls = [trace.calls[0] for trace in traces if trace.calls and not trace.calls[0].request.temperature]
    search.allowance.open_for_candidate()
    try:
        varies = any(await gather(answers_differently(search, call, "again") for call in calls[:REPEATS]))
    except BudgetError:  # The next candidate meets the same limit, and says so.
        await search.evaluator.settle()
        return
    search.run.update(varies=varies)
    if varies:
        search.observer.say("The model varies at temperature 0. Racing and the test allow for that.")
