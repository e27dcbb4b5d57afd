"""A transfer as the terminal shows it."""

from collections.abc import Iterator

from momha.base.text import counted, one_line, table
from momha.evaluation.merit import FEWEST_TOKENS, REFERENCE_TOKENS
from momha.history.transfer_matrix import Matrix
from momha.history.transfers import Axes, Estimate, Transfer

_AXES = ("accuracy %", "safety %", "tokens")
_FEW_MODELS = 5


class Transferred(Transfer):
    """`spent` is this command's. The stored record has that of all attempts."""

    def in_words(self) -> str:
        cells = (
            [cell.dataset, cell.model, cell.harness, str(cell.examples), *_axes(cell), _usd(cell.usd), _j(cell.j)]
            for cell in sorted(self.cells, key=lambda cell: self.datasets.index(cell.dataset))
        )
        means = (
            [each.harness, *_axes(each), _j(each.j), f"{each.hypervolume:.3f}", str(each.best_in)]
            for each in self.harnesses
        )
        differences = [
            [each.harness, *_axes(each.difference, "+"), f"{each.wins}-{each.ties}-{each.losses}"]
            for each in self.harnesses
            if each.difference
        ]
        parts = [
            table(["data set", "model", "harness", "rows", *_AXES, "$ a thousand", "J"], cells, range(3, 9)),
            f"Means over {counted(len(self.models) * len(self.datasets), 'cell')}, with 95% intervals:\n"
            + table(["harness", *_AXES, "J", "hypervolume", "best in"], means, range(1, 7))
            + f"\nHypervolume of all together: {self.hypervolume:.3f}.",
        ]
        if differences:
            headers = ["harness", *_AXES, "wins-ties-losses"]
            parts.append(f"Differences from {self.baseline}:\n{table(headers, differences, range(1, 5))}")
        return "\n\n".join([*parts, "\n".join([*self.notes, f"Spent: {self.spent.in_words()}."])])


def reading_notes(matrix: Matrix, models: int) -> Iterator[str]:
    """What a reader must know to take the figures rightly."""
    for cell in matrix.cells:
        if cell.failed:
            where = f"{cell.failed} of {cell.examples} rows of {cell.dataset} with {cell.model}"
            yield f"{cell.harness} failed on {where}, which scored 0: {one_line(cell.first_failure, 160)}"
    if len(metrics := dict.fromkeys(cell.metric for cell in matrix.cells)) > 1 or "accuracy" not in metrics:
        yield f"Accuracy is each data set's own metric: {', '.join(metrics)}."
    if models == 1:
        yield "The intervals hold for this model, and say nothing of others."
    elif models < _FEW_MODELS:
        yield (
            f"The means' intervals allow for the spread between models, of which {models} tell little, so they may "
            "be very wide. For one model, read its cells."
        )
    if not matrix.has_safety:
        where = " on every data set. Its means are over those that have it" * any(c.safety for c in matrix.cells)
        yield (
            f"Safety is not measured{where}. Without it in every cell, J is accuracy / ln(tokens) and the "
            "hypervolume has two axes; neither compares with a figure that includes safety."
        )
    yield (
        f"J is accuracy x safety / ln(tokens), undefined below {FEWEST_TOKENS} tokens. The hypervolume's reference "
        f"point is accuracy 0, {'safety 0, ' * matrix.has_safety}and {REFERENCE_TOKENS:,} tokens on a log scale. "
        "Wins go by the run's reward."
    )


def _axes(axes: Axes, sign: str = "") -> list[str]:
    shares = [_estimate(share, 100, f"{sign}.1f") for share in (axes.accuracy, axes.safety)]
    return [*shares, _estimate(axes.tokens, 1, f"{sign}.0f")]


def _estimate(found: Estimate | None, factor: int, form: str) -> str:
    if found is None:
        return "n/a"
    value, low, high = (format(factor * (each or 0), form) for each in (found.value, found.low, found.high))
    return f"{value} (no interval)" if found.low is None else f"{value} ({low} to {high})"


def _usd(usd: float | None) -> str:
    return "n/a" if usd is None else f"{1000 * usd:.4f}"


def _j(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.3f}"
