"""From a proposal to a score or a rejection."""

from momha.base.errors import InputError, RejectedError
from momha.evaluation.gates import fingerprint
from momha.evaluation.racing import SAFE_LEAD, Lead, Race, lead
from momha.evaluation.records import Scores, Trace
from momha.evaluation.scoring import summarise
from momha.evaluation.spreads import groups_of
from momha.history.candidates import IMPORTED, SETS_THE_BAR, Candidate, Proposal
from momha.proposers import NONE
from momha.proposers.playbook import Playbook
from momha.search.admission import check_parents
from momha.search.context import Search
from momha.search.outlook import saturation_note
from momha.search.screening import screen
from momha.tasks.judging.judge import NotEnglishError


def enter(search: Search, proposal: Proposal, proposer: str, confined: bool) -> Candidate:
    history = search.run.history
    try:
        parents = check_parents(proposal, search.run.shown())
    except RejectedError as rejection:
        _reject(search, candidate := history.add(proposal, proposer, confined), rejection)
        return candidate
    return history.add(proposal.model_copy(update={"parents": parents}), proposer, confined)


async def judge_waiting(search: Search) -> None:
    """It takes up wherever the history stops."""
    for candidate in search.run.history.candidates:
        await judge(search, candidate)


async def set_the_bar(search: Search, playbook: Playbook) -> None:
    """Score the harness without a model first, so that a zero-shot baseline far below it is stopped early.

    The user's own baseline runs in full, and so does one whose safety the best is held to.
    """
    history = search.run.history
    baseline, *others = history.candidates
    is_needed_whole = baseline.memo.get("own") or baseline.memo.get("prompt") or history.info.safety
    method = history.rules.method
    builds_on_it = method.screening or method.parents == "best"
    if is_needed_whole or builds_on_it or baseline.status != "unfinished" or not method.race:
        return
    if not others and (bar := playbook.bar(history)):
        others = [history.add(bar.model_copy(update={"memo": {**bar.memo, SETS_THE_BAR: True}}), Playbook.name)]
    if others and others[0].proposer == Playbook.name:
        await judge(search, others[0])


async def confirm_best(search: Search) -> None:
    """Run the rest of a baseline that was stopped early, unless the best is beyond doubt ahead of it."""
    history, rows = search.run.history, search.dataset.search
    baseline = history.candidates[0]
    if not could_lose_to_baseline(search, history.best()):
        return
    search.allowance.open_for_candidate(f"{baseline.id} search")
    search.observer.begin(baseline.id, baseline.hypothesis, len(rows), 0)
    traces = await search.evaluate(baseline, rows, history.traces(baseline.id), "search")
    baseline.reason = baseline.partial = baseline.estimate = None
    history.set_scores(baseline, scores := summarise(traces, history.info), traces)
    search.run.update(settled=None)  # The baseline had no part in that near-tie.
    search.observer.end(scores, history.best() == baseline.id)
    search.run.shown()


def could_lose_to_baseline(search: Search, name: str) -> bool:
    """Whether a baseline that was stopped early would outrank it, at its highest plausible score and at no cost."""
    history, rows = search.run.history, search.dataset.search
    baseline, scores = history.candidates[0], history.scores()
    if not baseline.partial:
        return False
    bar, stored = next(iter(scores)), history.traces(baseline.id).by_row()
    ahead = lead([stored.get(row.id) for row in rows], search.scored_traces(bar), history.info, groups=groups_of(rows))
    at_best = {"accuracy": scores[bar].accuracy + ahead.accuracy.most, "tokens": 0, "usd": 0}
    rules = history.rules.model_copy(update={"settled": None})
    return rules.ranking({baseline.id: baseline.partial.model_copy(update=at_best), name: scores[name]})[0] != name


async def judge(search: Search, candidate: Candidate, race: bool = True) -> None:
    if candidate.status == "unfinished":
        try:
            await _judge(search, candidate, race and search.run.history.rules.method.race)
        except RejectedError as rejection:
            _reject(search, candidate, rejection)
        except NotEnglishError:
            if candidate is search.run.history.candidates[0]:
                raise
            _reject(search, candidate, RejectedError("judge", "this run's judge reads only English; reply in that"))
        search.run.shown()


async def _judge(search: Search, candidate: Candidate, races: bool) -> None:
    history, rows = search.run.history, search.dataset.search
    source, is_baseline = history.source(candidate.id), candidate is history.candidates[0]
    if candidate.fingerprint is None:
        if not is_baseline:  # That one was checked before the run's folder was made.
            await search.admission.check_source(source)
        candidate.fingerprint = fingerprint(source)
        history.save(candidate)
    search.allowance.open_for_candidate(f"{candidate.id} search")
    is_new = not (is_baseline or candidate.outdated or candidate.proposer == IMPORTED)
    if (screening := history.rules.method.screening) and is_new:
        await screen(search, candidate, screening)
    search.observer.begin(candidate.id, candidate.hypothesis, len(rows), _examples_later(search))
    # One that is too unsafe or too costly to be chosen must not stop one that might be.
    frontier = {name for name in history.frontier() if set(history.find(name).misses) <= {"min_accuracy"}}
    rivals = [name for name in history.ranking() if name in frontier] if races else []
    race = Race(
        [row.id for row in rows],
        {name: search.scored_traces(name) for name in rivals},
        history.info,
        search.evaluator.seed,
        varies=bool(search.run.record.varies),
        groups=groups_of(rows),
        safe_lead=0 if is_baseline else SAFE_LEAD,
    )
    traces = await search.evaluate(candidate, rows, history.traces(candidate.id), "search", race.waves)
    scores = summarise(traces, history.info)
    if is_baseline and (failure := traces[0].failure) and scores.failed == scores.examples:
        raise InputError(f"The baseline fails on every row, so a gain over it would mean nothing: {failure.message}")
    if race.lost_to:
        _stop(search, candidate, traces, scores, *race.lost_to)
    else:
        is_best = history.rules.ranking({**history.scores(), candidate.id: scores})[0] == candidate.id
        if is_best and not candidate.outdated:  # One that is scored again may have had its test.
            search.allowance.require_test_of(candidate, scores, traces)
        history.set_scores(candidate, scores, traces)
        search.observer.end(scores, history.best() == candidate.id)
    if is_baseline and (note := saturation_note(scores)):
        search.observer.say(note)


def _stop(search: Search, candidate: Candidate, traces: list[Trace], so_far: Scores, rival: str, gaps: Lead) -> None:
    history = search.run.history
    weights, theirs = history.rules.weights, history.scores()[rival]
    cost_alone = weights.reward(theirs.model_copy(update={"tokens": so_far.tokens, "usd": so_far.usd}))
    reason = f"beaten by {rival} on {len(traces)} of {len(search.dataset.search)} rows"
    history.set_beaten(candidate, reason, so_far, round(cost_alone + gaps.quality(weights).mean, 12), traces)
    search.observer.end(so_far, False)
    search.observer.say(f"  Stopped early: {reason}.")


def _examples_later(search: Search) -> int:
    history, settings, dataset = search.run.history, search.run.record.settings, search.dataset
    waiting = sum(each.status == "unfinished" for each in history.candidates) - 1
    if settings.proposer[-1] == NONE:  # This command ends before any test.
        return waiting * len(dataset.search)
    return (waiting + max(settings.candidates - history.proposed(), 0)) * len(dataset.search) + 3 * len(dataset.test)


def _reject(search: Search, candidate: Candidate, rejection: RejectedError) -> None:
    search.run.history.reject(candidate, rejection.gate, rejection.reason)
    search.observer.say(f"{candidate.id} was rejected by the {rejection.gate} gate: {rejection.reason}")
