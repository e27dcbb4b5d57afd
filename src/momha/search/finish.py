"""The finish: choose on search scores alone, and only then open the sealed split."""

from momha.base.errors import BudgetError, StoppedError
from momha.evaluation.openings import log_opening
from momha.evaluation.records import Scores, Trace
from momha.evaluation.scoring import summarise
from momha.evaluation.statistics import compare
from momha.history.candidates import History
from momha.history.result import Result, Tested
from momha.search.context import Search
from momha.search.notes import notes_on, reply_notes
from momha.search.phases import turn_to_tokens
from momha.search.settling import settle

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
    settled = await settle(search)
    history, rows = search.run.history, search.dataset.test
    baseline, best, finalists = history.candidates[0].id, history.best(), choose_finalists(history)
    # A finish that was interrupted and resumed is still one opening.
    reused = log_opening(f"{search.run.record.id} {len(history.scores())}", rows)
    search.allowance.open_for_test()
    tested: dict[str, Tested] = {}
    traces: dict[str, list[Trace]] = {}
    for position, name in enumerate([baseline, *finalists]):
        required = name in (baseline, best)
        share_left = 1 - search.run.test_traces(name).count() / len(rows)
        try:
            if required or search.allowance.covers_test_of(name, share_left=share_left):
                traces[name], scores = await _test(search, name, later=len(finalists) - position)
                versus = None if name == baseline else compare(traces[baseline], traces[name], rows, history.info)
                tested[name] = Tested(**dict(scores), id=name, search=history.measured()[name], versus_baseline=versus)
        except BudgetError as error:
            if required:
                owner = StoppedError if search.evaluator.gateway.budget.lost_share else BudgetError
                raise owner(f"{error} The test of {name} is unfinished.") from None
    comparison = tested[best].versus_baseline
    untested = [name for name in dict.fromkeys([*finalists, *history.frontier()]) if name not in tested]
    result = Result(
        run=str(search.run.path),
        baseline=tested[baseline],
        best=tested[best],
        frontier=[tested[name] for name in history.frontier() if name in tested],
        finalists=[tested[name] for name in finalists if name in tested],
        verdict=comparison.verdicts() if comparison else dict.fromkeys(("accuracy", "safety", "tokens"), "unproven"),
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
    )
    on_replies = [note for name in dict.fromkeys([baseline, best]) for note in reply_notes(name, traces[name])]
    result.notes = [*filter(None, [settled]), *notes_on(result, history, untested), *on_replies]
    return result


async def _test(search: Search, name: str, later: int) -> tuple[list[Trace], Scores]:
    run, rows = search.run, search.dataset.test
    search.observer.begin(f"test {name}", "", len(rows), later * len(rows))
    traces = await search.evaluate(run.history.find(name), rows, run.test_traces(name), "test")
    scores = summarise(traces, search.dataset.info)
    search.observer.end(scores, False)
    return traces, scores
