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
    if "usd" in result.verdict or best.cost_axis == "usd":
        headers.insert(-1, "$ a thousand")
    early = f", {result.beaten} of them in part" * bool(result.beaten)
    part = "Criterion" if result.judge else "Field"
    above = [
        "",
        f"Scored {result.candidates} harnesses{early}; {result.stopped}.",
        f"Chosen on {best.search.examples} search rows, then tested on {best.examples} others, by {best.metric}.",
        *(each.in_words() for each in result.columns),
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
            if versus.usd:
                below.append(f"  dollars: {_verdict(versus.usd, 1000, ' a thousand examples', digits=4)}")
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
    below += [
        "",
        *result.notes,
        f"Spent: {result.spent.in_words()}."
        + (f" Of that, the proposer: {proposing.in_words()}." if proposing else ""),
        f"The report: {result.run}/report.html",
        *_how_to_go_on(result),
    ]
    grid = table(
        headers,
        (_row(each, result, "$ a thousand" in headers) for each in (result.baseline, *result.finalists)),
        range(2, len(headers)),
    )
    return "\n".join([*above, grid, *below])


def _how_to_go_on(result: Result) -> list[str]:
    run, best = shlex.quote(result.run), result.best
    if result.worse_on:
        return [
            f"Verdict: {best.id} tested worse than the baseline on {' and '.join(result.worse_on)}.",
            f"To keep the baseline: momha export {run} shipped --id 0",
            f"To ship {best.id} all the same: momha export {run} shipped --id {best.id}",
        ]
    verdict = ", ".join(f"{axis} {found}" for axis, found in result.verdict.items() if getattr(best, axis) is not None)
    folder = "/".join([result.run, "best", *list(best.by_dataset)[:1]])
    return [
        "Verdict: keep the baseline." if best.id == result.baseline.id else f"Verdict on {best.id}: {verdict}.",
        f"To use it: momha.load({folder!r}).run(example)",
    ]


def _row(tested: Tested, result: Result, with_dollars: bool) -> list[str]:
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
        *([f"{1000 * (tested.usd or 0):.4f}"] if with_dollars else []),
        f"{tested.model_share:.0%}",
    ]


def _verdict(difference: Difference, scale: int, unit: str, digits: int = 1) -> str:
    estimate, low, high = (scale * value for value in (difference.estimate, difference.low, difference.high))
    line = f"{difference.verdict}, {estimate:+.{digits}f}{unit} ({low:+.{digits}f} to {high:+.{digits}f})"
    if difference.verdict == "unproven":
        line += f"; the worst plausible loss is {scale * difference.worst_loss:.{digits}f}{unit}"
    return line
