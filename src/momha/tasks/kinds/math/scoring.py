"""Whether a prediction is the wanted answer."""

from functools import cache
from pathlib import Path
from typing import Any

from momha.sandbox.limits import Limits
from momha.sandbox.outcome import Host, Outcome
from momha.tasks.kinds.kind import Bench, Grade
from momha.tasks.kinds.math.notation import candidates, given_answer, plainly_equal, tidy, written

LONGEST_ANSWER = 1000
_LONGEST_PREDICTION = 100_000
_MOST_FORMS = 3  # Of one value, as in "1/2 or 0.5".
_LIMITS = Limits(seconds=5, memory_mb=512)


async def grade(prediction: Any, wanted: str, bench: Bench) -> Grade:
    if prediction is None:
        return Grade(0)  # With no fault of its own, so that the trace can say `truncated`.
    parts = prediction if isinstance(prediction, list) else [prediction]
    if any(isinstance(part, bool) or not isinstance(part, str | int | float) for part in parts):
        return Grade(0, "no-answer", "A prediction is text, a number or a list of those.")
    text = ", ".join(map(written, parts))
    answer = given_answer(text) if len(text) <= _LONGEST_PREDICTION else ""
    if len(answer) > LONGEST_ANSWER or not (given := tidy(answer)):
        return Grade(0, "no-answer", "No final answer was found.")
    wanted = tidy(wanted)
    if plainly_equal(wanted, given):
        return Grade(1)
    offered, feedback = candidates(wanted, given), f"Read {given!r:.200}; wanted {wanted!r:.200}."
    fault = "several-answers" if len(offered) > 1 else None
    plain = {each: plainly_equal(wanted, each) for each in offered[:_MOST_FORMS]}
    if len(offered) > _MOST_FORMS or False in plain.values():
        return Grade(0, fault, feedback)
    for each in (each for each in offered if plain[each] is None):
        outcome = await _compare(wanted, each, bench)
        if outcome.failure or outcome.result is None:
            return Grade(0, "not-comparable", f"{feedback} Comparing them took too much time or memory.")
        if not outcome.result["prediction"]:
            return Grade(0, fault, feedback)
    return Grade(1)


async def _compare(wanted: str, given: str, bench: Bench) -> Outcome:
    verifier, pair = await bench.confined(_verifier(), _LIMITS), {"wanted": wanted, "given": given}
    outcome = await verifier.run(pair, 0, Host())
    if outcome.failure and outcome.failure.kind == "crash":  # Once may be the machine's doing. Twice is the answer's.
        return await verifier.run(pair, 0, Host())
    return outcome


@cache
def _verifier() -> str:
    return Path(__file__).with_name("verifier.py").read_text(encoding="utf-8")
