"""How often the check of cached replies finds a changed model, and drops the replies of one that only varies.

Simulated: a model gives each request its usual label of three, or with some chance another. Run it with no arguments.
"""

import asyncio
import random
from functools import partial

from momha.base.text import table
from momha.models.calls import Reply
from momha.models.replay import MOST_CHECKS, ModelReplays, Question, Replays

DRAWS = 2000
LABELS = ["billing", "login", "shipping"]
VARIATIONS = [0, 0.02, 0.1, 0.3, 2 / 3]
CHANGES = [0, 0.1, 0.3, 0.5, 1]


async def one_check(chance: random.Random, variation: float, change: float) -> tuple[bool, int]:
    """The verdict, and the calls that it took."""
    calls = 0

    def answer(usual: int) -> Reply:
        return Reply(text=LABELS[(usual + (chance.choice([1, 2]) if chance.random() < variation else 0)) % 3])

    async def ask(usual: int) -> Reply:
        nonlocal calls
        calls += 1
        await asyncio.sleep(0)
        return answer(usual)

    usual_now = [int(chance.random() < change) for _ in range(MOST_CHECKS)]
    old = [(Question(str(at), partial(ask, now), lambda reply: reply), answer(0)) for at, now in enumerate(usual_now)]
    model = ModelReplays(Replays(False, "checked", None), "simulated", "simulated", None)
    return await model.has_changed(old), calls


async def main() -> None:
    chance, rows = random.Random(0), []
    for variation in VARIATIONS:
        row = [f"{variation:.0%}"]
        for change in CHANGES:
            verdicts, calls = zip(*[await one_check(chance, variation, change) for _ in range(DRAWS)], strict=True)
            row.append(f"{sum(verdicts) / DRAWS:.1%} ({sum(calls) / DRAWS:.0f})")
        rows.append(row)
    print(f"Dropped, and the mean calls, of {DRAWS:,} checks.")
    print(table(["varies", *(f"{change:.0%} changed" for change in CHANGES)], rows, range(1, len(CHANGES) + 1)))


if __name__ == "__main__":
    asyncio.run(main())
