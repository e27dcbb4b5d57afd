"""Whether a prediction is the wanted answer."""

from functools import cache
from pathlib import Path
from typing import Any

from momha.sandbox.limits import Limits
from momha.sandbox.outcome import Host, Outcome
from momha.tasks.kinds.kind import Bench, Grade
from momha.tasks.kinds.math.notation import given_answer, is_one_value, plainly_equal, tidy, without_units, written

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
    if len(answer) > LONGEST_ANSWER or not tidy(answer):
        return Grade(0, "no-answer", "No final answer was found.")
    if bench.info.details.get("decimal_mark") != ",":
        wanted = tidy(wanted)
        return await _grade(wanted, tidy(answer, ".," if is_one_value(wanted) else ""), bench)
    wanted = tidy(wanted, ",.")
    found = await _grade(wanted, tidy(answer, ",."), bench)
    if not found.score and tidy(answer, ".,") != tidy(answer, ",.") and "," not in answer:
        return await _grade(wanted, tidy(answer), bench)  # A model may write 2.125 whatever the file's language.
    return found


async def _grade(wanted: str, given: str, bench: Bench) -> Grade:
    """Where one value is wanted, each value that is offered must equal it."""
    if plainly_equal(wanted, given):
        return Grade(1)
    offered = list(dict.fromkeys(each.strip() for each in given.split(","))) if is_one_value(wanted) else [given]
    feedback = f"Read {given!r:.200}; wanted {wanted!r:.200}."
    fault = "several-answers" if len(offered) > 1 else None
    if len(offered) > _MOST_FORMS:
        return Grade(0, fault, feedback)
    for each in offered:
        is_equal = await _is_equal(wanted, each, bench)
        if is_equal is None:
            return Grade(0, "not-comparable", f"{feedback} Comparing them took too much time or memory.")
        if not is_equal:
            return Grade(0, fault, feedback)
    return Grade(1)


async def _is_equal(wanted: str, given: str, bench: Bench) -> bool | None:
    """None if the algebra did not finish."""
    for pair in without_units(wanted, given):
        if (is_equal := plainly_equal(*pair)) is None:
            outcome = await _compare(*pair, bench)
            if outcome.failure or outcome.result is None:
                return None
            is_equal = outcome.result["prediction"]
        if is_equal:
            return True
    return False


async def _compare(wanted: str, given: str, bench: Bench) -> Outcome:
    verifier, pair = await bench.confined(_verifier(), _LIMITS), {"wanted": wanted, "given": given}
    outcome = await verifier.run(pair, 0, Host())
    if outcome.failure and outcome.failure.kind == "crash":  # Once may be the machine's doing. Twice is the answer's.
        return await verifier.run(pair, 0, Host())
    return outcome


@cache
def _verifier() -> str:
    return Path(__file__).with_name("verifier.py").read_text(encoding="utf-8")
