"""Which labels a candidate takes for which."""

from collections import Counter
from dataclasses import dataclass

from momha.report.page.sheets import Sheet

_MOST_LABELS = 15
_MOST_MISTAKES = 5


@dataclass(frozen=True)
class Confusion:
    labels: list[str]
    left_out: int
    rows: list[list[int]]  # For each label wanted: the count for each label given, then for any other answer.
    mistakes: list[tuple[tuple[str, str | None], int]]

    @classmethod
    def of(cls, sheet: Sheet) -> "Confusion":
        counts = Counter({(wanted, given): count for wanted, given, count in sheet.answers})
        mistakes = Counter({pair: count for pair, count in counts.items() if pair[0] != pair[1]})
        pairs = [pair for pair, _ in (*mistakes.most_common(), *counts.most_common())]
        seen = list(dict.fromkeys(label for pair in pairs for label in pair if label is not None))
        labels = sorted(seen[:_MOST_LABELS])
        rows = [
            [
                *(counts[wanted, given] for given in labels),
                sum(count for pair, count in counts.items() if pair[0] == wanted and pair[1] not in labels),
            ]
            for wanted in labels
        ]
        return cls(labels, len(seen) - len(labels), rows, mistakes.most_common(_MOST_MISTAKES))
