"""The fixed words that a user's harness leaves around its labels, as in `I would say billing.`"""

from collections import Counter

from momha.evaluation.records import Trace
from momha.kit import framed_label, normalise

Frame = tuple[str, str]

_MOST_FRAMES, _FEWEST_USES, _LONGEST_PREDICTION = 8, 2, 300


def frames_of(traces: list[Trace], labels: list[str]) -> tuple[Frame, ...]:
    """The texts before and after a label that recur, and that mostly hold the right one, as a negation would not."""
    uses: Counter[Frame] = Counter()
    for trace in traces:
        if isinstance(trace.prediction, str) and len(trace.prediction) <= _LONGEST_PREDICTION and trace.target:
            before, found, after = normalise(trace.prediction).partition(normalise(trace.target))
            uses[before, after] += bool(found)

    def is_borne_out(frame: Frame) -> bool:
        read = sum(framed_label(trace.prediction, labels, [frame]) in labels for trace in traces)
        unframed = sum(framed_label(trace.prediction, labels) in labels for trace in traces)
        return 2 * uses[frame] > read - unframed

    return tuple(
        frame for frame, times in uses.most_common(_MOST_FRAMES) if times >= _FEWEST_USES and is_borne_out(frame)
    )
