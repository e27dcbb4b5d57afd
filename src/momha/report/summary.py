"""A finished run, or one that waits for submissions, in words."""

import shlex

from momha.base.text import table
from momha.evaluation.statistics import Difference
from momha.history.result import Result, Tested, Waiting


def next_steps(waiting: Waiting) -> str:
    baseline = waiting.baseline
    scored = baseline.measured.in_words() if baseline.measured else f"reward {baseline.reward or baseline.estimate}"
    return (
        f"The baseline is {baseline.reason or 'scored on the search rows'}: {scored}.\n"
        "Work in this folder, or open your agent in it. PROMPT.md has the task, the history's layout and the skills.\n"
        f"  cd {shlex.quote(waiting.workspace)}\n"
        "  momha check proposals/NAME.py\n"
        "  momha submit . proposals/NAME.py\n"
        "  momha finish ."
    )


def summary(result: Result) -> str:
    best = result.best
    headers = ["harness", "role", "search", "test", "safety", "tokens", "asks model"]
    early = f", {result.beaten} of them in part" * bool(result.beaten)
    part = "Criterion" if result.judge else "Field"
    above = [
        "",
        f"Scored {result.candidates} harnesses{early}; {result.stopped}.",
        f"Chosen on {best.search.examples} search rows, then tested on {best.examples} others, by {best.metric}.",
        "",
    ]
    below = []
    if result.finalists:
        below += [
            "",
            "Against the baseline, with paired 95% intervals." + " Safety was not measured." * (best.safety is None),
        ]
    for finalist in result.finalists:
        if versus := finalist.versus_baseline:
            below += [
                f"{finalist.id}{' (best)' * (finalist.id == best.id)}",
                f"  {best.metric}: {_verdict(versus.accuracy, 100, ' points')}",
                *([f"  safety: {_verdict(versus.safety, 100, ' points')}"] if versus.safety else []),
                f"  tokens: {_verdict(versus.tokens, 1, ' an example')}",
            ]
            below += [f"  cents: {_verdict(versus.usd, 100_000, ' a thousand')}"] if versus.usd else []
    below += [
        f"On {name}: {value:.1%}, against {result.baseline.by_dataset[name]:.1%}."
        for name, value in best.by_dataset.items()
    ]
    below += [
        f"{part} {name}: {value:.1%}, against {result.baseline.by_field.get(name, 0):.1%}."
        for name, value in best.by_field.items()
    ]
    if best.safety is not None:
        below.append(f"Safety on {best.safety_examples} test rows: {best.halves_in_words}.")
        below += [f"The baseline's: {result.baseline.halves_in_words}."] * (best.id != result.baseline.id)
    if best.exact is not None and result.baseline.exact is not None:
        below.append(f"Wholly right: {best.exact:.1%}, against {result.baseline.exact:.1%}.")
    proposing = result.spent_by_role.get("proposer")
    folder = "/".join([result.run, "best", *list(best.by_dataset)[:1]])
    below += [
        "",
        *result.notes,
        f"Spent: {result.spent.in_words()}."
        + (f" Of that, the proposer: {proposing.in_words()}." if proposing else ""),
        f"The report: {result.run}/report.html",
        f"To use it: momha.load({folder!r}).run(example)",
    ]
    grid = table(headers, (_row(each, result) for each in (result.baseline, *result.finalists)), range(2, len(headers)))
    return "\n".join([*above, grid, *below])


def _row(tested: Tested, result: Result) -> list[str]:
    roles = {
        "best": tested.id == result.best.id,
        "baseline": tested.id == result.baseline.id,
        "frontier": any(tested.id == member.id for member in result.frontier),
    }
    ran = tested.search.examples
    return [
        tested.id,
        next((role for role, holds in roles.items() if holds), "reference"),
        f"{tested.search.accuracy:.1%}" + f" of {ran} rows" * (ran < result.best.search.examples),
        f"{tested.accuracy:.1%}",
        tested.safety_in_words,
        f"{tested.tokens:.0f}",
        f"{tested.model_share:.0%}",
    ]


def _verdict(difference: Difference, scale: int, unit: str) -> str:
    estimate, low, high = (scale * value for value in (difference.estimate, difference.low, difference.high))
    line = f"{difference.verdict}, {estimate:+.1f}{unit} ({low:+.1f} to {high:+.1f})"
    if difference.verdict == "unproven":
        line += f"; the worst plausible loss is {scale * difference.worst_loss:.1f}{unit}"
    return line
