"""Propose, gate, score, record; repeat."""

from momha.base.errors import BudgetError, InputError, RejectedError
from momha.evaluation.copying import CopyCheck
from momha.evaluation.gates import Gates, fingerprint
from momha.evaluation.records import summarise
from momha.history.candidates import Candidate
from momha.proposers import Proposer
from momha.search.context import Search


async def search_until_done(search: Search, proposer: Proposer) -> str:
    """Return why the search ended. It takes up wherever the history stops."""
    history, wanted = search.run.history, search.run.record.settings.candidates
    gates = Gates(search.evaluator, search.dataset.search)
    users_own = history.source(history.candidates[0].id) + history.info.description
    copies = CopyCheck(search.evaluator, search.dataset.search, users_own)
    try:
        while True:
            for candidate in history.candidates:
                if candidate.status == "unfinished" and await _passes(search, candidate, gates, copies):
                    await _score(search, candidate)
            room = wanted + 1 - len(history.candidates)
            if room <= 0:
                return "all candidates were tried"
            if search.allowance.time_is_up():
                raise BudgetError("The time budget is used up.")
            proposals = await proposer.propose(history)
            if not proposals:
                return f"the {proposer.name} proposer had nothing left to try"
            for proposal in proposals[:room]:
                history.add(proposal, proposer.name)
    except BudgetError as error:
        if not any(scores.model_share for scores in list(history.scores().values())[1:]):
            raise BudgetError(f"{error} It is too small for a search and its final test.") from None
        return "the budget was used up, apart from what the test needs"


async def _passes(search: Search, candidate: Candidate, gates: Gates, copies: CopyCheck) -> bool:
    history = search.run.history
    source = history.source(candidate.id)
    earlier = {other.fingerprint: other.id for other in history.candidates if other.fingerprint}
    try:
        # The baseline was checked before the run's folder was made.
        if candidate.fingerprint is None and candidate is not history.candidates[0]:
            await gates.check_proposal(source, earlier, copies)
        candidate.fingerprint = fingerprint(source)
    except RejectedError as rejection:
        history.reject(candidate, rejection.gate, rejection.reason)
        search.observer.say(f"{candidate.id} was rejected by the {rejection.gate} gate: {rejection.reason}")
        return False
    history.save(candidate)
    return True


async def _score(search: Search, candidate: Candidate) -> None:
    history, rows = search.run.history, search.dataset.search
    later = search.run.record.settings.candidates - history.candidates.index(candidate)
    search.observer.begin(
        candidate.id, candidate.hypothesis, len(rows), max(later, 0) * len(rows) + 3 * len(search.dataset.test)
    )
    search.allowance.open_for_candidate()
    traces = await search.evaluate(candidate, rows, history.traces(candidate.id), "search")
    scores = summarise(traces, history.info)
    if candidate is history.candidates[0] and (failure := traces[0].failure) and scores.failed == scores.examples:
        raise InputError(f"The baseline fails on every row, so a gain over it would mean nothing: {failure.message}")
    history.set_scores(candidate, scores)
    search.observer.end(scores, candidate.accepted)
