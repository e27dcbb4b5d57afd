"""A near-tie at the top is settled on rows that played no part in the search. The test split stays shut."""

from momha.base.errors import BudgetError
from momha.evaluation.racing import lead
from momha.evaluation.records import Scores
from momha.evaluation.scoring import summarise
from momha.evaluation.spreads import groups_of
from momha.search.context import Search
from momha.search.judging import could_lose_to_baseline
from momha.tasks.task import Row

_MOST_CONTENDERS = 3
_ERRORS_APART = 1.0  # A lead of fewer standard errors than this is a near-tie.


async def settle(search: Search) -> str | None:
    """Returns a note on what was done, if anything was."""
    history = search.run.history
    if not history.rules.method.settle or history.rules.least_accuracy is not None:
        return None
    contenders = _contenders(search)
    rows = search.dataset.spare or _new_trials(search, contenders)
    if len(contenders) < 2 or not rows:
        return None
    try:
        pooled = {name: await _pooled(search, name, rows) for name in contenders}
    except BudgetError:
        return f"The near-tie of {', '.join(contenders)} was not settled, for lack of budget."
    winner = max(contenders, key=lambda name: history.rules.weights.rank(pooled[name]))
    needed = dict.fromkeys([history.candidates[0].id, winner])
    if winner != contenders[0] and not search.allowance.covers_test_of(*needed):
        return f"{winner} won a near-tie with the best, but the budget does not cover its test."
    search.run.update(settled=winner)
    on = (
        f"{len(rows)} rows that the search had not used" if search.dataset.spare else "another trial of the search rows"
    )
    return f"The near-tie of {', '.join(contenders)} was settled on {on}, for {winner}."


def _contenders(search: Search) -> list[str]:
    """The best, and those whose answers differ from its by no more than luck would make them."""
    history = search.run.history
    weights, scores = history.rules.weights, history.scores()
    best, *others = history.ranking()
    close, groups = [best], groups_of(search.dataset.search)
    for name in others[: 2 * _MOST_CONTENDERS]:
        ours, theirs = search.scored_traces(name), search.scored_traces(best)
        differs = any(own.score != other.score for own, other in zip(ours, theirs, strict=True))
        error = lead(ours, theirs, history.info, of_all_rows=False, groups=groups).quality(weights).error
        behind = weights.reward(scores[best]) - weights.reward(scores[name])
        is_close = differs and behind < _ERRORS_APART * error
        if is_close and not history.find(name).misses and not could_lose_to_baseline(search, name):
            close.append(name)
    return close[:_MOST_CONTENDERS]


def _new_trials(search: Search, contenders: list[str]) -> list[Row]:
    """Asking again tells something new only if the model is known to vary."""
    trials, calls = (
        search.dataset.info.trials,
        (c for n in contenders for t in search.scored_traces(n) for c in t.calls),
    )
    if trials > 1 or search.run.record.varies or any(call.request.temperature for call in calls):
        return [row.again(trials) for row in search.dataset.search if not row.trial]
    return []


async def _pooled(search: Search, name: str, rows: list[Row]) -> Scores:
    search.allowance.open_for_candidate(f"{name} settle")
    search.observer.begin(f"settle {name}", "", len(rows), 0)
    more = await search.evaluate(search.run.history.find(name), rows, search.run.settling_traces(name), "settle")
    scores = summarise(search.scored_traces(name) + more, search.dataset.info)
    search.observer.end(scores, False)
    return scores
