"""The first screen: what to ship, what it gains, and what it costs, in plain words."""

from dataclasses import dataclass

from momha.base.text import counted
from momha.evaluation.records import Scores
from momha.evaluation.statistics import Difference, Verdict
from momha.history.result import Result
from momha.history.run import Run
from momha.models.budget import Spend
from momha.models.config import MAIN
from momha.report.page.figures import dollars, percent, signed, whole
from momha.report.page.standing import Standing
from momha.search.notes import judge_notes


@dataclass(frozen=True)
class Advice:
    tone: Verdict
    headline: str
    reason: str


@dataclass(frozen=True)
class Gain:
    axis: str
    before: str
    after: str
    verdict: Verdict | None = None  # None where nothing was compared on test rows.
    sureness: str = ""


@dataclass(frozen=True)
class Cost:
    figure: str
    detail: str


def advice(standing: Standing) -> Advice:
    if standing.result:
        return _after_the_test(standing.result)
    if standing.best is None:
        return Advice("unproven", "Nothing is scored yet", "The first candidates are still running.")
    ahead = "the baseline is still the best" if standing.best == standing.baseline else f"{standing.best} leads"
    why = "These scores come from the rows that the search learns from, so they flatter. The proof comes at the finish."
    earlier = " The run was reopened, so the figures of its earlier test are left out." * standing.reopened
    return Advice("unproven", f"Not finished: {ahead}", why + earlier)


def _after_the_test(result: Result) -> Advice:
    best, versus = result.best, result.best.versus_baseline
    plain_code = " It calls no model: plain code gives its answers." * (best.model_share == 0 and not best.failed)
    if not result.meets_limits:
        return Advice("worse", "No candidate meets your limits", f"{best.id} comes closest.{plain_code}")
    if versus is None:
        return Advice("unproven", "Keep the baseline", f"No candidate beat the program you started with.{plain_code}")
    axes = {best.metric: versus.accuracy, "safety": versus.safety}
    better, worse = (
        " and ".join(name for name, found in axes.items() if found and found.verdict == verdict)
        for verdict in ("better", "worse")
    )
    cost = (versus.usd or versus.tokens).verdict
    price = {"better": " It also costs less.", "worse": " It costs more.", "unproven": ""}[cost]
    on_test = "On test rows that the search never saw,"
    if worse:
        trade = f", though better at {better}" * bool(better)
        reason = f"The search chose it. {on_test} it is worse than the baseline at {worse}{trade}."
        return Advice("worse", f"Think twice before you ship {best.id}", reason + plain_code)
    if better:
        doubt = "".join(
            f" Its {name} may be better or worse."
            for name, found in axes.items()
            if found and found.verdict == "unproven"
        )
        reason = f"{on_test} it beats the baseline's {better} by more than luck explains.{doubt}{price}"
        return Advice("better", f"Ship {best.id}", reason + plain_code)
    risk = f"its {best.metric} may be up to {100 * versus.accuracy.worst_loss:.1f} points below the baseline's."
    if cost == "better":
        reason = f"{on_test} it costs less than the baseline. No other gain is proven, and {risk}"
        return Advice("unproven", f"Ship {best.id} only to save cost", reason + plain_code)
    reason = f"{on_test} luck could explain the difference: {risk}{price}"
    return Advice("unproven", f"No gain is proven for {best.id}", reason + plain_code)


def compared(standing: Standing) -> tuple[Scores, Scores] | None:
    """The baseline and the best: on the test rows once they are open, and until then on the search rows."""
    if standing.result:
        return standing.result.baseline, standing.result.best
    if standing.baseline and standing.best:
        return standing.scores[standing.baseline], standing.scores[standing.best]
    return None


def gains(standing: Standing, before: Scores, after: Scores) -> list[Gain]:
    versus = standing.result.best.versus_baseline if standing.result else None
    shares = [
        (after.metric, before.accuracy, after.accuracy, versus.accuracy if versus else None),
        ("safety", before.safety, after.safety, versus.safety if versus else None),
    ]
    found = [
        Gain(axis, percent(old), percent(new), *_sureness(difference, 100, "points"))
        for axis, old, new, difference in shares
        if new is not None
    ]
    sureness = _sureness(versus.tokens if versus else None, 1, "tokens")
    found.append(Gain("tokens a request", whole(before.tokens), whole(after.tokens), *sureness))
    if after.cost_axis == "usd" or (standing.result and "usd" in standing.result.verdict):
        was, now = (dollars(None if each.usd is None else 1000 * each.usd) for each in (before, after))
        found.append(Gain("dollars for 1,000", was, now, *_in_dollars(versus.usd if versus else None)))
    return found


def _in_dollars(difference: Difference | None) -> tuple[Verdict | None, str]:
    if difference is None:
        return None, ""
    estimate, low, high = (
        ("\N{MINUS SIGN}" if value < 0 else "+") + dollars(abs(1000 * value))
        for value in (difference.estimate, difference.low, difference.high)
    )
    return difference.verdict, f"{estimate}; 95% sure it is between {low} and {high}."


def _sureness(difference: Difference | None, scale: int, unit: str) -> tuple[Verdict | None, str]:
    if difference is None:
        return None, ""
    estimate, low, high = (signed(scale * value) for value in (difference.estimate, difference.low, difference.high))
    loss = f" It may be {scale * difference.worst_loss:.1f} {'more' if unit == 'tokens' else 'lower'}."
    words = f"{estimate} {unit}; 95% sure it is between {low} and {high}."
    return difference.verdict, words + loss * (difference.verdict == "unproven" and difference.worst_loss > 0)


def serving_cost(run: Run, before: Scores, after: Scores) -> Cost:
    def of(scores: Scores) -> str:
        tokens = f"{whole(1000 * scores.tokens)} tokens"
        return f"{tokens}, {dollars(1000 * scores.usd)}" if scores.usd else tokens

    baseline = "" if before == after else f" The baseline: {of(before)}."
    if not after.tokens:
        return Cost("No model calls", baseline.strip())
    if after.usd:
        return Cost(dollars(1000 * after.usd), f"{whole(1000 * after.tokens)} tokens.{baseline}")
    return Cost(of(after), _no_dollars(run, after.usd) + baseline)


def search_cost(run: Run, spent: Spend) -> Cost:
    calls = counted(spent.calls, "model call")
    if spent.usd:
        return Cost(dollars(spent.usd), f"{whole(spent.tokens)} tokens in {calls}.")
    if not spent.calls:
        return Cost("No paid calls", "A reply that is already in the cache is free.")
    return Cost(f"{whole(spent.tokens)} tokens", f"In {calls}. {_no_dollars(run, spent.usd)}")


def _no_dollars(run: Run, usd: float | None) -> str:
    if usd is None:
        return "The price is unknown."
    is_local = all(model["name"].startswith("local/") for model in run.record.models.values())
    return "No fee: the model runs locally." if is_local else "The model's price is zero."


def notes(run: Run, standing: Standing) -> list[str]:
    if standing.result:
        return standing.result.notes
    return list(judge_notes((run.record.judge_model or {}).get("name"), run.record.models[MAIN]["name"]))
