"""From a transfer's evaluations to its cells and standings."""

import math
from collections import defaultdict
from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from typing import Any

from momha.evaluation.gains import gains_of
from momha.evaluation.levels import groups_by_content, spreads_of
from momha.evaluation.merit import REFERENCE_TOKENS, Point, hypervolume, j_score
from momha.evaluation.objectives import Weights
from momha.evaluation.records import Scores, Trace
from momha.evaluation.scoring import summarise
from momha.evaluation.spreads import Spread, over_models
from momha.history.transfers import Axes, Cell, Estimate, Standing
from momha.tasks.task import Dataset

Place = tuple[str, str]  # A model and a data set.
Spreads = Mapping[Place, Mapping[str, Spread]]

_MOST = {"accuracy": 1, "safety": 1, "tokens": math.inf}


@dataclass
class Matrix:
    baseline: str
    weights: Weights
    cells: list[Cell] = field(default_factory=list)
    _spreads: dict[str, dict[Place, dict[str, Spread]]] = field(default_factory=lambda: defaultdict(dict))
    _gains: dict[str, dict[Place, dict[str, Spread]]] = field(default_factory=lambda: defaultdict(dict))
    _of_baseline: list[Trace] = field(default_factory=list)
    _withheld: set[str] = field(default_factory=set)

    def add(self, harness: str, model: str, dataset: Dataset, traces: list[Trace], doubtful: Set[int]) -> Scores:
        """Add a cell; of a model and data set, the baseline's first. The gain leaves out the `doubtful` places."""
        info = dataset.info
        scores, spreads = summarise(traces, info), spreads_of(traces, dataset.test, info)
        self._spreads[harness][model, info.name] = spreads
        if harness == self.baseline:
            self._of_baseline = traces
        elif harness not in self._withheld:
            fair = [at for at in range(len(traces)) if at not in doubtful]
            old, new = [self._of_baseline[at] for at in fair], [traces[at] for at in fair]
            groups = groups_by_content([dataset.test[at] for at in fair])
            self._gains[harness][model, info.name] = gains_of(old, new, groups, info)
        cell = Cell(
            **_estimates(spreads),
            **scores.model_dump(include={"metric", "examples", "failed", "usd"}),
            harness=harness,
            model=model,
            dataset=info.name,
            first_failure=next((trace.failure.message for trace in traces if trace.failure), None),
            reward=self.weights.reward(scores),
            j=j_score(scores.accuracy, scores.safety, scores.tokens),
        )
        self.cells.append(cell)
        return scores

    def withhold(self, harness: str) -> None:
        """Give no difference from the baseline for this harness, as one of its cells allows no fair one."""
        self._withheld.add(harness)

    @property
    def has_safety(self) -> bool:
        """Safety on one data set must not stand in for that on another."""
        return all(cell.safety for cell in self.cells)

    @property
    def reference(self) -> dict[str, float]:
        return {"accuracy": 0, **({"safety": 0} if self.has_safety else {}), "tokens": REFERENCE_TOKENS}

    def point(self, means: Axes) -> Point:
        return (
            means.accuracy.value,
            means.safety.value if means.safety and self.has_safety else None,
            means.tokens.value,
        )

    def standings(self) -> list[Standing]:
        rewards: dict[Place, dict[str, float]] = defaultdict(dict)
        for cell in self.cells:
            rewards[cell.model, cell.dataset][cell.harness] = cell.reward
        return [self._standing(harness, list(rewards.values())) for harness in self._spreads]

    def _standing(self, harness: str, rewards: list[dict[str, float]]) -> Standing:
        means = Axes(**_estimates(_means(self._spreads[harness])))
        is_other = harness != self.baseline and harness not in self._withheld
        leads = [cell[harness] - cell[self.baseline] for cell in rewards if is_other]
        return Standing(
            **dict(means),
            harness=harness,
            difference=Axes(**_estimates(_means(self._gains[harness]), signed=True)) if is_other else None,
            j=j_score(*self.point(means)),
            hypervolume=hypervolume([self.point(means)]),
            best_in=sum(cell[harness] == max(cell.values()) for cell in rewards),
            wins=sum(lead > 0 for lead in leads),
            ties=leads.count(0),
            losses=sum(lead < 0 for lead in leads),
        )


def _means(cells: Spreads) -> dict[str, Spread]:
    by_axis: dict[str, dict[str, list[Spread]]] = defaultdict(lambda: defaultdict(list))
    for (model, _), axes in cells.items():
        for axis, spread in axes.items():
            by_axis[axis][model].append(spread)
    return {axis: over_models(list(by_model.values())) for axis, by_model in by_axis.items()}


def _estimates(spreads: Mapping[str, Spread], signed: bool = False) -> dict[str, Any]:
    ends = {axis: spread.ends(-_MOST[axis] if signed else 0, _MOST[axis]) for axis, spread in spreads.items()}
    return {axis: Estimate(value=spreads[axis].value, low=low, high=high) for axis, (low, high) in ends.items()}
