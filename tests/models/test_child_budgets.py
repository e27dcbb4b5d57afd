"""Budgets within a budget, and the gateway's views that call under them."""

import asyncio
import time

import pytest
from asking import TARGET, case, in_command

from momha import BudgetError, InputError
from momha.models.budget import Ceiling


async def spend_all(gateway, numbers):
    calls = (gateway.chat(case(each, max_tokens=20), TARGET) for each in numbers)
    outcomes = await asyncio.gather(*calls, return_exceptions=True)
    assert {type(each) for each in outcomes if isinstance(each, Exception)} <= {BudgetError}
    return sum(not isinstance(each, Exception) for each in outcomes)


def test_children_at_once_keep_to_their_own_ceilings_and_their_parents(model, server):
    async def work(gateway):
        await gateway.chat(case(0, max_tokens=20), TARGET)
        small, parent = (gateway.budget.child(Ceiling(tokens=tokens)) for tokens in (250, 10_000))
        grandchildren = [parent.child(Ceiling()), parent.child(Ceiling())]
        first = gateway.budget.spent.tokens
        views = map(gateway.under, [small, *grandchildren])
        answered = await asyncio.gather(*(spend_all(v, range(n * 100, n * 100 + 99)) for n, v in enumerate(views, 1)))
        assert [each.spent.calls for each in (small, *grandchildren)] == answered
        assert 0 < small.spent.tokens <= 250 < parent.spent.tokens == sum(each.spent.tokens for each in grandchildren)
        assert first + small.spent.tokens + parent.spent.tokens == gateway.budget.ledger.spent.tokens <= 1000
        assert len(server.seen) == 1 + sum(answered)

    in_command(model, work, Ceiling(tokens=1000))


def test_children_together_leave_what_is_kept_for_later(model):
    async def work(gateway):
        views = [gateway.under(gateway.budget.child(Ceiling(), leaves=(600, 0)).child(Ceiling())) for _ in range(2)]
        await asyncio.gather(spend_all(views[0], range(99)), spend_all(views[1], range(100, 199)))
        assert 0 < gateway.budget.spent.tokens <= 400
        assert await spend_all(gateway, [200]) == 1

    in_command(model, work, Ceiling(tokens=1000))


def test_a_shared_call_does_not_fail_on_another_callers_budget(model, server):
    async def work(gateway):
        poor, rich = (gateway.under(gateway.budget.child(Ceiling(tokens=tokens))) for tokens in (1, 1000))
        assert await asyncio.gather(spend_all(poor, [1]), spend_all(rich, [1]), spend_all(rich, [1])) == [0, 1, 1]
        assert await spend_all(poor, [1]) == 1  # From the cache that they share.
        assert (poor.budget.spent.calls, rich.budget.spent.calls, len(server.seen)) == (0, 1, 1)

    in_command(model, work)


def test_a_parents_deadline_holds_for_its_child(model, server):
    async def work(gateway):
        late = gateway.budget.child(Ceiling(deadline=time.monotonic() - 1)).child(Ceiling())
        assert late.deadline < time.monotonic()
        assert (await spend_all(gateway.under(late), [1]), await spend_all(gateway, [2])) == (0, 1)

    in_command(model, work)


def test_a_childs_dollar_ceiling_needs_a_price(model):
    async def work(gateway):
        with pytest.raises(InputError, match="needs the price"):
            gateway.under(gateway.budget.child(Ceiling(usd=1)))

    in_command(model.model_copy(update={"input_price": None, "output_price": None}), work)
