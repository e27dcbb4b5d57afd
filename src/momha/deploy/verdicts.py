"""What the test found of a shipped harness. Every output about one carries this."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

_QUALITY_AXES = ("accuracy", "safety")


class WithVerdict(BaseModel):
    verdict: dict[str, str] | None = None  # By axis, against the baseline. None if no such test holds for it.
    verdict_note: str = ""  # The same in words, or why there is none.

    def verdict_fields(self) -> dict[str, Any]:
        return {"verdict": self.verdict, "verdict_note": self.verdict_note}

    def void_verdict(self, cause: str = "it has changed since it was scored") -> None:
        """Drop the verdict, as this is not what was tested. A `worse` stays: no test has shown it to be mended."""
        self.verdict = dict.fromkeys(worse_on(self.verdict), "worse") or None
        before = f" Before that it tested worse on {' and '.join(self.verdict)}." if self.verdict else ""
        self.verdict_note = f"Verdict: none, as {cause}. `momha eval` scores it as it is.{before}"


def worse_on(verdict: Mapping[str, str] | None) -> list[str]:
    """Those of accuracy and safety on which it tested worse than the baseline."""
    return [axis for axis in _QUALITY_AXES if verdict and verdict.get(axis) == "worse"]
