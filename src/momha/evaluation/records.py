"""What an evaluation leaves behind."""

from collections import Counter
from statistics import fmean
from typing import Any

from pydantic import BaseModel

from momha.sandbox.outcome import Outcome
from momha.tasks import kinds
from momha.tasks.metrics import Marks, to_marks
from momha.tasks.task import TaskInfo


class Trace(Outcome):
    """One example: every prompt and reply in full, with the answer and the score."""

    row: str
    inputs: dict[str, Any]
    target: str
    score: float
    usd: float | None

    @property
    def prediction(self) -> Any:
        return (self.result or {}).get("prediction")


class Scores(BaseModel):
    """`accuracy` is the task's metric. Tokens, calls and dollars are means an example, cached or not."""

    examples: int
    metric: str
    accuracy: float
    safety: float | None = None
    tokens: float
    calls: float
    usd: float | None
    model_share: float  # Of the examples, those that called a model.
    failed: int
    failures: dict[str, int]


def marks(traces: list[Trace]) -> Marks:
    return to_marks([t.score for t in traces], [t.target for t in traces], [t.prediction for t in traces])


def summarise(traces: list[Trace], info: TaskInfo) -> Scores:
    failures = Counter(trace.failure.kind for trace in traces if trace.failure)
    prices = [trace.usd for trace in traces if trace.usd is not None]
    return Scores(
        examples=len(traces),
        metric=info.metric,
        accuracy=kinds.metric(info)(marks(traces)),
        tokens=fmean(trace.tokens for trace in traces),
        calls=fmean(len(trace.calls) for trace in traces),
        usd=fmean(prices) if len(prices) == len(traces) else None,
        model_share=fmean(bool(trace.calls) for trace in traces),
        failed=failures.total(),
        failures=dict(failures),
    )
