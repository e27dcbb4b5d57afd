"""Running tests against a program. Each has a confined process of its own, and only the tests' gives the verdict."""

import asyncio
import zlib
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any

from momha.base.errors import StoppedError
from momha.base.tasking import gather
from momha.base.text import shorten
from momha.sandbox.limits import Limits
from momha.sandbox.outcome import Host, Outcome
from momha.tasks.kinds.code.suites import MOST_SECONDS, Suite
from momha.tasks.kinds.kind import Bench

# The clock here is for a program that sleeps or lifts its limit on processor time.
_LIMITS = Limits(seconds=MOST_SECONDS, calls=50_000, output_kb=32 * 1024)
_LONGEST_QUOTE = 600


@dataclass(frozen=True)
class Verdict:
    fault: str | None = None
    feedback: str = ""


@cache
def _source() -> str:
    return Path(__file__).with_name("confined.py").read_text(encoding="utf-8")


class _Relay:
    """Passes text between the two, unread. None tells one that the other has ended."""

    def __init__(self) -> None:
        self.to_tests: asyncio.Queue[Any] = asyncio.Queue()
        self.to_solution: asyncio.Queue[Any] = asyncio.Queue()
        self.solution_ready = self.solution_missed = self.tests_ended = False

    async def from_tests(self, _: str, arguments: dict[str, Any]) -> Any:
        if self.solution_missed:
            return None
        self.to_solution.put_nowait(arguments["message"])
        answer = await self.to_tests.get()
        self.solution_missed = answer is None
        return answer

    async def from_solution(self, _: str, arguments: dict[str, Any]) -> Any:
        if self.tests_ended:
            return None
        if self.solution_ready:
            self.to_tests.put_nowait(str(arguments.get("message")))
        self.solution_ready = True
        return await self.to_solution.get()


async def run_tests(program: str, suite: Suite, bench: Bench) -> Verdict:
    runner, relay = await bench.confined(_source(), _LIMITS), _Relay()

    async def solve() -> Outcome:
        outcome = await runner.run({"program": program, "seconds": suite.seconds}, 0, Host(tool=relay.from_solution))
        relay.to_tests.put_nowait(None)
        return outcome

    async def test() -> Outcome:
        seed = zlib.crc32(suite.tests.encode(errors="replace"))  # Repeatable, yet unknown to the solution.
        outcome = await runner.run(asdict(suite), seed, Host(tool=relay.from_tests))
        relay.tests_ended = True
        relay.to_solution.put_nowait(None)
        return outcome

    solving, testing = await gather([solve(), test()])
    if not relay.solution_ready:  # None of the program has run.
        cause = solving.failure or testing.failure
        raise StoppedError(f"The process that runs code did not start: {cause.message if cause else 'it ended'}")
    report = (testing.result or {}).get("prediction", {})
    if relay.solution_missed or not report:
        fault, why = _ending(solving if relay.solution_missed else testing, suite)
    else:
        fault, why = report["fault"], report["why"]
    lines = [f"Failed: {report['at']}" if report.get("at") else "", why]
    return Verdict(fault, "\n".join(shorten(line, _LONGEST_QUOTE) for line in lines if line))


def _ending(outcome: Outcome, suite: Suite) -> tuple[str, str]:
    kind = outcome.failure.kind if outcome.failure else None
    if kind == "timeout" or {"timed_out": True} in outcome.notes:
        return "timeout", f"The code ran for over {suite.seconds:g} s."
    if kind in ("calls", "output", "memory"):
        return "exception", "The code gave more data than the tests can take."
    return "exit", "The code ended its process before the tests were done."
