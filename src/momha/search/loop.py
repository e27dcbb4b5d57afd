"""Propose, gate, score, record; repeat."""

from momha.base.errors import BudgetError, StoppedError
from momha.proposers import Proposer, is_confined
from momha.proposers.leftovers import not_entered
from momha.proposers.playbook import Playbook
from momha.search.chain import Chain
from momha.search.context import Search
from momha.search.judging import enter, judge_waiting, set_the_bar
from momha.search.phases import half_done, has_stalled, turn_back_if_early, turn_to_tokens
from momha.search.rescoring import bring_up_to_date
from momha.search.variation import notice_variation

_MOST_LOST = 0.1


async def search_until_done(search: Search, proposers: list[Proposer]) -> str:
    """Return why the search ended."""
    history, wanted = search.run.history, search.run.record.settings.candidates
    await bring_up_to_date(search)  # If the budget does not cover this, there must be no finish.
    turn_back_if_early(search)
    for name, proposal in list(not_entered(search.run))[: max(wanted - history.proposed(), 0)]:
        enter(search, proposal, name, confined=True)
    chain = Chain(search, proposers)
    try:
        if wanted and proposers and isinstance(proposers[0], Playbook):
            await set_the_bar(search, proposers[0])
        while True:
            await judge_waiting(search)
            room = wanted - history.proposed()
            if room <= 0 or not proposers:
                return "all candidates were tried"
            await notice_variation(search)
            if has_stalled(search):
                return f"the last {history.rules.method.patience} candidates gained nothing"
            if search.allowance.time_is_up():
                raise BudgetError("The time budget is used up.")
            if half_done(search) and turn_to_tokens(search):
                chain = Chain(search, proposers)
            if offered := await chain.next_round():
                proposer, proposals = offered
                for proposal in proposals[:room]:
                    enter(search, proposal, proposer.name, is_confined(proposer))
            elif chain.gave_up and len(history.candidates) == 1:
                raise StoppedError(f"There is no candidate, as {chain.why_it_ended()}.")
            elif turn_to_tokens(search):
                chain = Chain(search, proposers)
            else:
                return chain.why_it_ended()
    except BudgetError as error:
        lost = search.evaluator.gateway.budget.lost_share
        if lost > _MOST_LOST and not search.allowance.time_is_up():  # The provider's fault must not end the search.
            raise StoppedError(str(error)) from None
        budget = search.run.record.settings.budget_in_words()
        if not any((scores := each.measured) and scores.model_share for each in history.candidates[1:]):
            raise BudgetError(f"{error} It is too small for a search and its final test: {budget}.") from None
        kept = "what the test needs and lost replies may have cost" if lost else "what the test needs"
        return f"the budget was used up, apart from {kept}: {budget}"
