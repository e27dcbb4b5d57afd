"""A finished run, in words."""

from rich.console import Group

from momha.evaluation.statistics import Difference
from momha.history.result import Result, Tested
from momha.report import terminal
from momha.report.terminal import plain


def summary(result: Result) -> Group:
    best = result.best
    headers = ["harness", "role", "search", "test", "safety", "tokens", "asks model"]
    above = [
        "",
        f"Scored {result.candidates} harnesses; {result.stopped}.",
        f"Chosen on {best.search.examples} search rows, then tested on {best.examples} others, by {best.metric}.",
        "",
    ]
    below = []
    if result.finalists:
        below += ["", "Against the baseline, with paired 95% intervals. Safety was not measured."]
    for finalist in result.finalists:
        if versus := finalist.versus_baseline:
            below += [
                f"{finalist.id}{' (best)' * (finalist.id == best.id)}",
                f"  {best.metric}: {_verdict(versus.accuracy, 100, ' points')}",
                f"  tokens: {_verdict(versus.tokens, 1, ' an example')}",
            ]
    below += [
        "",
        *result.notes,
        f"Spent: {terminal.spend(result.spent)}.",
        f"To use it: momha.load({result.run + '/best'!r}).run(example)",
    ]
    grid = terminal.table(2, headers, (_row(each, result) for each in (result.baseline, *result.finalists)))
    return Group(*map(plain, above), grid, *map(plain, below))


def _row(tested: Tested, result: Result) -> list[str]:
    roles = {
        "best": tested.id == result.best.id,
        "baseline": tested.id == result.baseline.id,
        "frontier": any(tested.id == member.id for member in result.frontier),
    }
    return [
        tested.id,
        next((role for role, holds in roles.items() if holds), "reference"),
        f"{tested.search.accuracy:.1%}",
        f"{tested.accuracy:.1%}",
        terminal.safety(tested),
        f"{tested.tokens:.0f}",
        f"{tested.model_share:.0%}",
    ]


def _verdict(difference: Difference, scale: int, unit: str) -> str:
    estimate, low, high = (scale * value for value in (difference.estimate, difference.low, difference.high))
    line = f"{difference.verdict}, {estimate:+.1f}{unit} ({low:+.1f} to {high:+.1f})"
    if difference.verdict == "unproven":
        line += f"; the worst plausible loss is {scale * difference.worst_loss:.1f}{unit}"
    return line
