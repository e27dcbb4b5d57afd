"""The finish: choose on search scores alone, and only then open the sealed split."""

from contextlib import suppress

from momha.base.errors import BudgetError, StoppedError
from momha.evaluation.openings import log_opening
from momha.evaluation.records import Trace
from momha.evaluation.scoring import summarise
from momha.history.candidates import History
from momha.history.result import Columns, Result, Tested
from momha.models.price_gaps import prices_differ
from momha.search.context import Search
from momha.search.judging import confirm_best
from momha.search.notes import notes_on, reply_notes
from momha.search.phases import turn_to_tokens
from momha.search.rescoring import require_same_scoring
from momha.search.retesting import retest_if_stale
from momha.search.settling import settle
from momha.search.variation import notice_variation
from momha.search.verdict import Baseline, verdicts

MOST_FINALISTS = 5


def choose_finalists(history: History) -> list[str]:
    """The best, the best that always calls the model, the best that never does, then the frontier.

    The two in the middle show what the model itself adds. Where the result is a frontier, its members are
    tested instead, spread from one end to the other.
    """
    scores, ranking, frontier = history.scores(), history.ranking(), history.frontier()
    if history.rules.method.acceptance == "frontier":
        others = [name for name in frontier if name not in (ranking[0], history.candidates[0].id)]
        picked = [others[at * len(others) // (MOST_FINALISTS - 1)] for at in range(MOST_FINALISTS - 1) if others]
        return [name for name in dict.fromkeys([ranking[0], *picked]) if name != history.candidates[0].id]
    always = [name for name in ranking if scores[name].model_share == 1]
    never = [name for name in ranking if scores[name].model_share == 0 and not scores[name].failed]
    chosen = dict.fromkeys([ranking[0], *always[:1], *never[:1], *(name for name in ranking if name in frontier)])
    return [name for name in chosen if name != history.candidates[0].id][:MOST_FINALISTS]


async def finish(search: Search, stopped: str) -> Result:
    turn_to_tokens(search)
    if len(search.run.history.measured()) > 1:
        await notice_variation(search)
    await confirm_best(search)
    settled = await settle(search)
    history, rows = search.run.history, search.dataset.test
    baseline, best, finalists = history.candidates[0].id, history.best(), choose_finalists(history)
    # A finish that was interrupted and resumed is still one opening.
    reused = log_opening(f"{search.run.record.id} {len(history.scores())}", rows)
    search.allowance.open_for_test()
    stored = {name: search.run.test_traces(name).rows() for name in (baseline, best)}
    traces = await _test_all(search, [baseline, *finalists], required={baseline, best})
    if best != baseline:
        await retest_if_stale(search, baseline, best, traces, stored)
        await retest_if_stale(search, best, baseline, traces, stored)
    bar = Baseline.of(history.candidates[0], traces[baseline], rows, history.info, search.evaluator.gateway)
    tested = {}
    for name in traces:
        scores = bar.scores if name == baseline else summarise(traces[name], history.info)
        versus = None if name == baseline else bar.compare(traces[name])
        tested[name] = Tested(**dict(scores), id=name, search=history.measured()[name], versus_baseline=versus)
    with suppress(BudgetError):  # No verdict rests on these.
        for name in dict.fromkeys([baseline, best]) if search.dataset.test_twins else ():
            tested[name].with_twins = await _with_twins(search, name, traces[name])
    require_same_scoring(search)
    shows_dollars = history.info.cost == "usd" or prices_differ(search.evaluator.gateway.models)
    untested = [name for name in dict.fromkeys([*finalists, *history.frontier()]) if name not in tested]
    result = Result(
        run=str(search.run.path),
        columns=Columns.of(history.info),
        baseline=tested[baseline],
        best=tested[best],
        frontier=[tested[name] for name in history.frontier() if name in tested],
        finalists=[tested[name] for name in finalists if name in tested],
        verdict=verdicts(tested[best].versus_baseline, shows_dollars),
        spent=search.spent.model_copy(),
        candidates=sum(candidate.status in ("scored", "beaten") for candidate in history.candidates),
        stopped=stopped,
        test_reused=reused,
        method=history.rules.method.name,
        spent_by_role=search.evaluator.gateway.budget.ledger.by_role,
        rounds=search.run.rounds.all(),
        confined=all(candidate.confined for candidate in history.candidates),
        meets_limits=not history.find(best).misses,
        judge=(search.run.record.judge_model or {}).get("name"),
        beaten=sum(candidate.status == "beaten" for candidate in history.candidates),
        model_varies=bool(search.run.record.varies),
    )
    on_replies = [note for name in dict.fromkeys([baseline, best]) for note in reply_notes(name, traces[name])]
    result.notes = [
        *bar.notes(best, traces[best]),
        *filter(None, [settled]),
        *notes_on(result, history, untested),
        *on_replies,
        *search.evaluator.gateway.notes,
    ]
    return result


async def _test_all(search: Search, names: list[str], required: set[str]) -> dict[str, list[Trace]]:
    """The test traces of the required harnesses, and of as many others as the budget covers."""
    run, rows, traces = search.run, search.dataset.test, {}
    for position, name in enumerate(names, 1):
        share_left = 1 - len(run.test_traces(name).rows()) / len(rows)
        if name not in required and not search.allowance.covers_test_of(name, share_left=share_left):
            continue
        search.observer.begin(f"test {name}", "", len(rows), (len(names) - position) * len(rows))
        try:
            traces[name] = await search.evaluate(run.history.find(name), rows, run.test_traces(name), "test")
        except BudgetError as error:
            if name in required:
                owner = StoppedError if search.evaluator.gateway.budget.lost_share else BudgetError
                raise owner(f"{error} The test of {name} is unfinished.") from None
        else:
            search.observer.end(summarise(traces[name], search.dataset.info), False)
    return traces


async def _with_twins(search: Search, name: str, tested: list[Trace]) -> float:
    """Its accuracy on the user's whole test file, with the rows that the verdict leaves out."""
    run, twins = search.run, search.dataset.test_twins
    search.observer.begin(f"test {name} on near twins", "", len(twins), 0)
    more = await search.evaluate(run.history.find(name), twins, run.twins_traces(name), "test")
    scores = summarise(tested + more, search.dataset.info)
    search.observer.end(scores, False)
    return scores.accuracy
