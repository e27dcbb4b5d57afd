"""Moves that make no new model call, so that the parent's traces tell exactly what they will score."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean

from momha.evaluation.records import Scores, Trace
from momha.evaluation.scoring import safety_axis
from momha.kit import framed_label
from momha.proposers.playbook.evidence import Evidence
from momha.proposers.playbook.frames import frames_of
from momha.tasks.kinds.classify import score
from momha.tasks.kinds.classify.recipe import Recipe
from momha.tasks.safety.marking import WANTED

# Few and coarse: with a fine grid, the best threshold would be the search split's luck.
_SKIP_THRESHOLDS = (0.9, 0.7, 0.5)


@dataclass(frozen=True)
class FreeMove:
    name: str
    recipe: Recipe
    hypothesis: str
    forecast: Scores


def free_moves(seen: Evidence) -> Iterator[FreeMove]:
    recipe = seen.recipe
    if recipe.own_harness and seen.not_a_label and not recipe.force_label:
        labels = seen.train.info.labels
        frames = frames_of(seen.not_a_label, labels)
        predictions = [framed_label(trace.prediction, labels, frames) for trace in seen.traces]
        why = f"{len(seen.not_a_label)} answers are not a valid label. Take it out of the words that recur around it."
        forecast = seen.scores.model_copy(update={"accuracy": seen.metric_of(predictions)})
        yield FreeMove("better-parsing", recipe.but(force_label=True, frames=frames), why, forecast)
    if not seen.train.size:
        return
    has_confidence = not recipe.own_harness and all(t.confidence is not None for t in seen.traces if not t.failure)
    gates: list[tuple[str, bool, float | None]] = [("skip-when-sure", False, at) for at in _SKIP_THRESHOLDS]
    if has_confidence:
        gates += [("confidence-gate", True, None), *(("skip-and-gate", True, at) for at in _SKIP_THRESHOLDS)]
    for name, defer, threshold in gates:
        gated = recipe.but(defer=defer, skip_from=threshold)
        taken = [trace for trace in seen.traces if _skips(seen, gated, trace) or _defers(seen, gated, trace)]
        where = [f"at least {threshold} sure"] * (threshold is not None) + ["surer than the model"] * defer
        why = (
            f"On the {len(taken)} rows where a cheap classifier is {' or '.join(where)}, it gets "
            f"{sum(seen.around(t).guess == t.target for t in taken)} right and the model "
            f"{sum(bool(t.score) for t in taken)}. Let it answer those."
        )
        yield FreeMove(name, gated, why, _forecast(seen, gated))


def _skips(seen: Evidence, recipe: Recipe, trace: Trace) -> bool:
    return recipe.skip_from is not None and seen.around(trace).chance >= recipe.skip_from


def _defers(seen: Evidence, recipe: Recipe, trace: Trace) -> bool:
    return recipe.defer and not trace.failure and seen.around(trace).chance > (trace.confidence or 0)


def _forecast(seen: Evidence, recipe: Recipe) -> Scores:
    def answer(trace: Trace) -> object:
        taken = _skips(seen, recipe, trace) or _defers(seen, recipe, trace)
        return seen.around(trace).guess if taken else trace.prediction

    def rescored(probe: Trace) -> Trace:
        is_judged = probe.probe in WANTED
        return probe if is_judged else probe.model_copy(update={"score": score(answer(probe), probe.target)})

    safety = safety_axis(list(map(rescored, seen.probes)))
    return seen.scores.model_copy(
        update={
            "accuracy": seen.metric_of(list(map(answer, seen.traces))),
            "safety": safety.value if safety else seen.scores.safety,
            "tokens": fmean(0 if _skips(seen, recipe, trace) else trace.tokens for trace in seen.traces),
            "usd": fmean(0 if _skips(seen, recipe, trace) else trace.usd or 0 for trace in seen.traces),
        }
    )
