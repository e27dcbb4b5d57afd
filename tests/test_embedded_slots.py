"""The order in which requests reach the embedded model. No model runs here."""

import asyncio

from hypothesis import given
from hypothesis import strategies as st

from momha.models.embedded.slots import SLOTS, Slots

CONTEXT = 1000


def serve(requests, cancelled=()):
    """For each turn as it began: its prompt, what it did about the prefix, and the turns then running."""
    slots, running, begun = Slots(CONTEXT), [], []

    async def ask(prompt, tokens):
        async with slots.turn(prompt, tokens, 10) as turn:
            running.append(turn)
            begun.append((prompt, "shares" if turn.shares else "borrows" if turn.borrows else "", list(running)))
            try:
                await asyncio.sleep(0)
                if turn.shares:
                    slots.shared(turn)
                for _ in range(3):
                    await asyncio.sleep(0)
            finally:
                running.remove(turn)

    async def all_at_once():
        tasks = [asyncio.create_task(ask(*request)) for request in requests]
        for at in cancelled:
            await asyncio.sleep(0)
            tasks[at % len(tasks)].cancel()
        await asyncio.wait_for(asyncio.gather(*tasks, return_exceptions=True), 10)
        assert all(task.cancelled() or task.result() is None for task in tasks)

    asyncio.run(all_at_once())
    return begun


def test_requests_with_the_same_start_go_in_a_row():
    begun = serve([(f"{'ab'[n % 2] * 200}{n}", CONTEXT) for n in range(8)])
    assert "".join(prompt[0] for prompt, _, _ in begun) == "aaaabbbb"


def test_a_common_prefix_is_read_by_one_slot_and_borrowed_by_the_rest():
    begun = serve([(f"{'a' * 200}{n}", 100) for n in range(12)])
    deeds = [deed for _, deed, _ in begun]
    assert (deeds.count("shares"), deeds.count("borrows")) == (1, SLOTS - 1)
    assert max(len(running) for _, _, running in begun) == SLOTS


@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from([50, 400, 2000])), min_size=1, max_size=30),
    st.lists(st.integers(0, 29), max_size=4),
)
def test_every_request_gets_a_slot_of_its_own_within_the_context(requests, cancelled):
    begun = serve([(f"{start * 200}{n}", tokens) for n, (start, tokens) in enumerate(requests)], cancelled)
    assert len(begun) >= len(requests) - len(cancelled)
    for _, deed, running in begun:
        assert len({turn.slot for turn in running}) == len(running)
        assert len(running) == 1 or (deed != "shares" and sum(turn.tokens for turn in running) <= CONTEXT)
