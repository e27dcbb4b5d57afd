"""What one candidate's traces show, row by row."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from momha.evaluation.records import Scores, Trace
from momha.kit import Classifier, Index, normalise
from momha.kit.sharing import sharing_fits
from momha.tasks import kinds
from momha.tasks.kinds import classify
from momha.tasks.kinds.classify.recipe import Recipe
from momha.tasks.metrics import to_marks
from momha.tasks.safety.marking import WANTED
from momha.tasks.task import Row, TaskInfo

_NEIGHBOURS = 16
_BYTES_A_TOKEN = 4
_TURN_TOKENS = 12


@dataclass(frozen=True)
class Neighbourhood:
    """What the train split offers for one search row, without any model."""

    nearest: list[str]
    covering: list[str]
    guess: str | None
    chance: float
    runner_up: str | None


class TrainView:
    def __init__(self, info: TaskInfo, train: list[Row], search: list[Row]) -> None:
        self.info = info
        self.size = len(train)
        self.example_tokens = _TURN_TOKENS + fmean(len(str(row.inputs).encode()) for row in search) / _BYTES_A_TOKEN
        self.label_list_tokens = fmean(len(", ".join(p.labels).encode()) for p in info.each_part()) / _BYTES_A_TOKEN
        self.around: dict[str, Neighbourhood] = {}
        for part in info.each_part():
            examples = [row.example() for row in info.rows_of(part, train)]
            with sharing_fits():
                index, classifier = Index(examples), Classifier(examples, balanced=info.metric != "accuracy")
            for row in info.rows_of(part, search):
                ranked: list[tuple[str | None, float]] = [*classifier.rank(row.inputs), (None, 0.0), (None, 0.0)]
                self.around[row.id] = Neighbourhood(
                    [example["target"] for example in index.nearest(row.inputs, _NEIGHBOURS)],
                    [example["target"] for example in index.covering(row.inputs)[:_NEIGHBOURS]],
                    *ranked[0],
                    runner_up=ranked[1][0],
                )

    def with_answer(self, trace: Trace) -> Trace:
        """For a hidden answer: the prediction if that was right, and else the classifier's best other guess."""
        if not trace.target and trace.probe not in WANTED:
            around = self.around[trace.row]
            others = (label for label in (around.guess, around.runner_up) if label and label != trace.prediction)
            trace.target = str(trace.prediction) if trace.score else next(others, "unknown")
        return trace


@dataclass(frozen=True)
class Evidence:
    id: str
    recipe: Recipe
    scores: Scores
    traces: list[Trace]
    probes: list[Trace]
    train: TrainView

    @cached_property
    def truncated(self) -> list[Trace]:
        return [t for t in self.traces if not t.score and any(call.reply.truncated for call in t.calls)]

    @cached_property
    def errors(self) -> list[Trace]:
        """Apart from replies that were cut off: those say nothing about what the model knows."""
        cut_off = {trace.row for trace in self.truncated}
        return [trace for trace in self.traces if not trace.score and trace.row not in cut_off]

    @cached_property
    def overflowed(self) -> list[Trace]:
        return [trace for trace in self.errors if trace.failure and trace.failure.kind in ("context", "tokens")]

    @cached_property
    def not_a_label(self) -> list[Trace]:
        labels = set(map(normalise, self.train.info.labels))
        return [trace for trace in self.traces if not trace.failure and normalise(trace.prediction) not in labels]

    def around(self, trace: Trace) -> Neighbourhood:
        return self.train.around[trace.row]

    def confused_pairs(self) -> list[tuple[tuple[str, ...], int]]:
        wrong = [trace for trace in self.errors if trace.prediction in self.train.info.labels]
        return Counter(tuple(sorted((trace.target, trace.prediction))) for trace in wrong).most_common()

    def metric_of(self, predictions: list[object]) -> float:
        """What these predictions, one a trace, would score."""
        targets = [trace.target for trace in self.traces]
        scores = list(map(classify.score, predictions, targets))
        return kinds.metric(self.train.info, [t.row for t in self.traces])(to_marks(scores, targets, predictions))


def shown_labels(trace: Trace) -> list[str]:
    """The labels of the examples in the first call, the closest first."""
    messages = trace.calls[0].request.messages if trace.calls else []
    return [message.content for message in reversed(messages) if message.role == "assistant"]
