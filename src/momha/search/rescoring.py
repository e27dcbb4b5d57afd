"""Keeping a reopened run's stored scores true: they are made again once something that they came from has changed."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path

from momha.base.errors import BudgetError, HarnessError, StoppedError
from momha.base.storage import digest
from momha.base.tasking import gather
from momha.evaluation.grading import Grader
from momha.evaluation.records import Trace
from momha.evaluation.runner import Evaluator
from momha.history.candidates import Candidate
from momha.history.fingerprints import fingerprints
from momha.history.traces import Traces
from momha.search.context import Search
from momha.search.judging import judge
from momha.tasks import kinds, own_code
from momha.tasks.task import Row

_ROWS_GRADED_AGAIN, _TOOL_USES_REPEATED = 12, 4
_Stored = list[tuple[Row, Trace]]


def scoring_hash(evaluator: Evaluator) -> str:
    """A hash of what gives a score besides the model: momha itself, the user's functions and the databases."""
    if kinds.get(evaluator.info.kind).episodic:  # Each of its tasks is checked as it runs, and none can be replayed.
        return ""
    places = [Path(place) for part in evaluator.info.each_part() if (place := part.resources.get("databases"))]
    return digest([version("momha"), evaluator.workshop.fingerprints, list(fingerprints(places).values())])


async def bring_up_to_date(search: Search) -> None:
    """Score again whatever no longer holds. Recorded replies are used again, unless the model itself has changed."""
    run, history = search.run, search.run.history
    stored, scoring = _stored_traces(search), scoring_hash(search.evaluator)
    if await _model_has_changed(search, stored):
        search.observer.say("The model has changed since this run's scores were made, so they are made again.")
        run.expire_scores(keeps_replies=False)
    elif stored and (scoring != run.record.scoring or await _scores_differently(search, stored)):
        search.observer.say(
            "A scorer, tool, judge, database or momha itself has changed: the replies are scored again."
        )
        run.expire_scores(keeps_replies=True)
    elif own_code.references(history.info) and run.record.concluded:
        run.expire_tests()  # The user's code may depend on anything, and a verdict must not span two states of it.
    run.update(scoring=scoring, concluded=False)
    for candidate in history.in_running_order():
        if candidate.outdated:
            await judge(search, candidate, race=candidate.outdated == "beaten")
        elif candidate.measured and candidate.measured.refused:
            await _retry_refused(search, candidate)


async def _model_has_changed(search: Search, stored: _Stored) -> bool:
    calls = [(call.request, call.reply) for _, trace in stored for call in trace.calls]
    search.allowance.open_for_test()  # The check may draw on all that is left.
    try:
        return bool(calls) and await search.evaluator.gateway.has_changed(calls)
    except BudgetError:  # Then no fresh reply can be paid for either, to be set against the old ones.
        await search.evaluator.settle()
        return False


async def _retry_refused(search: Search, candidate: Candidate) -> None:
    """Ask its refused rows again. If the budget does not cover that, its scores stay as they were."""
    history, before = search.run.history, dict(candidate)
    history.outdate([candidate])
    try:
        await judge(search, candidate, race=candidate.outdated == "beaten")
    except BudgetError:
        vars(candidate).update(before)
        history.save(candidate)
        search.run.shown()


def require_same_scoring(search: Search) -> None:
    """Stop if a database has changed while this command was scoring with it."""
    if scoring_hash(search.evaluator) != search.run.record.scoring:
        raise StoppedError(
            "A database changed while it was being scored on. Give the search a copy that stays as it is."
        )


def _stored_traces(search: Search) -> _Stored:
    """A fair sample of the run's traces: the baseline's, the best's, the latest candidate's, and any of a test."""
    run, dataset, history = search.run, search.dataset, search.run.history

    def of(store: Traces, rows: list[Row]) -> Iterator[tuple[Row, Trace]]:
        traces = store.by_row() or store.earlier.by_row()
        return ((row, traces[row.id]) for row in rows if row.id in traces)

    ran = [each.id for each in history.candidates if each.status != "rejected"]
    asking = [name for name, scores in history.measured().items() if scores.model_share]
    names = dict.fromkeys([ran[0], *history.ranking()[:1], *asking[-1:], ran[-1]])
    searched = (pair for name in names for pair in of(history.traces(name), dataset.search))
    return [*searched, *of(run.test_traces(ran[0]), dataset.test)]


async def _scores_differently(search: Search, stored: _Stored) -> bool:
    """Try a few stored rows again, as a scorer, tool or judge can change while its own file does not."""
    evaluator = search.evaluator
    parts = {row.id: part for part, rows in evaluator.parts([row for row, _ in stored]) for row in rows}

    async def grade(row: Row, trace: Trace) -> object:
        grader = Grader(parts[row.id].info, evaluator.workshop, evaluator.judge.sitting("check"))
        return (await grader.grade(trace, row)).score

    async def use_tool(row: Row, trace: Trace) -> object:
        use = trace.tool_uses[0]
        with suppress(HarnessError):
            return await parts[row.id].grader.tools_for(row.inputs)(use.name, use.arguments)
        return None

    answered = [(row, trace) for row, trace in stored if not (trace.failure or row.origin)]
    graded = [(row, trace) for row, trace in answered if parts[row.id].info.scorer or trace.judge_tokens]
    graded.sort(key=lambda pair: pair[1].score)  # So that the sample has low and high scores.
    own_tools = {tool.name for part in evaluator.info.each_part() for tool in part.tools if tool.reference}
    using = [(row, trace) for row, trace in stored if trace.tool_uses and trace.tool_uses[0].name in own_tools]
    checks = [
        _has_changed(trace.score, partial(grade, row, trace)) for row, trace in _spread(graded, _ROWS_GRADED_AGAIN)
    ]
    for row, trace in _spread(using, _TOOL_USES_REPEATED):
        checks.append(_has_changed(trace.tool_uses[0].result, partial(use_tool, row, trace)))
    return any(await gather(checks))


async def _has_changed(stored: object, ask: Callable[[], Awaitable[object]]) -> bool:
    """A result that differs every time, such as one that holds the time of day, is no sign of a change."""
    return (today := await ask()) != stored and await ask() == today


def _spread(pairs: _Stored, most: int) -> _Stored:
    return pairs[:: len(pairs) // most + 1]
