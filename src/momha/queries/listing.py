"""Candidates as a table: all of them, the best few, or the frontier."""

from typing import Literal, get_args

from pydantic import BaseModel

from momha.base.errors import InputError
from momha.base.text import one_line, table
from momha.history.candidates import Candidate, History

Axis = Literal["reward", "accuracy", "safety", "tokens"]
_HYPOTHESIS_WIDTH = 70


class Listing(BaseModel):
    run: str = ""
    best: str | None
    frontier: list[str]
    candidates: list[Candidate]

    def in_words(self) -> str:
        metric = next((each.scores.metric for each in self.candidates if each.scores), None)
        by_dollars = any(each.scores.cost_axis == "usd" for each in self.candidates if each.scores)
        axes = [metric, "safety", "tokens", *["$ a thousand"] * by_dollars] if metric else []
        on_frontier = set(self.frontier)

        def row(candidate: Candidate) -> list[str]:
            scores, numbers = candidate.measured, [""] * len(axes)
            marks = ["best"] * (candidate.id == self.best) + ["frontier"] * (candidate.id in on_frontier)
            marks += [f"misses {limit}" for limit in candidate.misses]
            if scores:
                numbers = [f"{scores.accuracy:.1%}", scores.safety_in_words, f"{scores.tokens:.0f}"]
                numbers += [f"{1000 * scores.cost:.4f}"] * by_dollars
                marks += [f"{scores.failed} failed"] * bool(scores.failed)
            if candidate.status != "scored":
                marks.append(f"rejected by the {candidate.gate} gate" if candidate.gate else candidate.status)
            parents = ",".join(parent.partition("-")[0] for parent in candidate.parents)
            reward = "" if candidate.reward is None else f"{candidate.reward:.4f}"
            why = one_line(candidate.reason or candidate.hypothesis, _HYPOTHESIS_WIDTH)
            return [candidate.id, parents, *numbers, reward, ", ".join(marks), why]

        return table(["id", "parents", *axes, "reward", "", ""], map(row, self.candidates), range(2, len(axes) + 3))


def listing(history: History, ids: list[str] | None = None) -> Listing:
    by_id = {candidate.id: candidate for candidate in history.candidates}
    chosen = history.candidates if ids is None else [by_id[each] for each in ids]
    return Listing(best=next(iter(history.ranking()), None), frontier=history.frontier(), candidates=chosen)


def top(history: History, count: int = 10, by: Axis = "reward") -> Listing:
    """The best candidates: by the run's own ranking, by accuracy or safety, or by fewest tokens."""
    if by not in get_args(Axis) or count < 1:
        raise InputError(f"Give a count of 1 or more, and one of these axes: {', '.join(get_args(Axis))}.")
    ranked, scores = history.ranking(), history.scores()
    if by != "reward":
        _need_axes(history)
        ranked.sort(key=lambda name: scores[name].tokens if by == "tokens" else -(getattr(scores[name], by) or 0))
    return listing(history, ranked[:count])


def pareto(history: History) -> Listing:
    """The frontier: the candidates that no other matches or beats on every axis, the cheapest first."""
    _need_axes(history)
    return listing(history, history.frontier())


def _need_axes(history: History) -> None:
    if history.ranking() and not history.scores():
        raise InputError("This run's method shows a proposer only the reward.")
