"""Which candidate ships. Only search scores are looked at."""

from collections.abc import Mapping

from momha.base.errors import InputError
from momha.evaluation.objectives import Requirements
from momha.history.candidates import History


def choose(history: History, wanted: str | None, limits: Mapping[str, float]) -> tuple[str, list[str]]:
    """The candidate, and notes on those of the run's own limits that it misses."""
    scores, rules = history.scores(), history.rules
    if not scores:
        raise InputError("This run has no scored candidate yet. Carry it on with: momha resume RUN")
    baseline = next(iter(scores.values()))
    if "min_safety" in limits and baseline.safety is None:
        raise InputError("This run did not measure safety, so --min-safety cannot be met.")
    required = Requirements(**{**rules.required.model_dump(), **limits})
    if wanted in (None, "best"):
        among = rules.model_copy(update={"required": required}).ranking(scores)
        binding = Requirements(**{"safety_margin": required.safety_margin, **limits})
    else:
        among, scores = [_scored(history, str(wanted))], history.measured()
        binding = Requirements(**{"safety_margin": 1, **limits})
    missed = {name: binding.shortfalls(scores[name], baseline) for name in among}
    chosen = min(among, key=lambda name: sum(missed[name].values()))
    if missed[chosen]:
        raise InputError(
            f"No candidate meets these limits on the search split. The nearest, {chosen}, misses "
            f"{_as_options(missed[chosen])}: {scores[chosen].in_words()}."
        )
    own = required.shortfalls(scores[chosen], baseline)
    notes = [f"On the search split it misses the run's {_as_options(own)}."] if own else []
    if history.find(chosen).partial:
        notes.append(f"It was stopped early, so its search scores are on {scores[chosen].examples} rows.")
    return chosen, notes


def _scored(history: History, wanted: str) -> str:
    candidate = history.find(wanted)
    is_stopped_baseline = candidate.partial and candidate is history.candidates[0]
    if candidate.scores is None and not is_stopped_baseline:
        raise InputError(f"{candidate.id} was not scored on the whole search split, so it cannot ship.")
    return candidate.id


def _as_options(missed: Mapping[str, float]) -> str:
    return " and ".join(f"--{name.replace('_', '-')}" for name in missed)
