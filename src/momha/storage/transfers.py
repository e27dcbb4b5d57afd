"""A transfer's figures: how they follow from its evaluations, and how they are stored.

They are test results, so they are kept in the sealed folder, which no proposer can read.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from momha.base.display import Displayable, flattened
from momha.base.files import check_format, read_json, write_json
from momha.data.task import Dataset
from momha.evaluation.intervals import Spread, over_models
from momha.evaluation.objectives import REFERENCE_TOKENS, Point, Weights, hypervolume, j_score
from momha.evaluation.scoring import summarise
from momha.evaluation.statistics import gains_of, groups_by_content, spreads_of
from momha.evaluation.traces import Scores, Trace
from momha.models.budget import Charge, MemoryLedger, Spend
from momha.storage.ledger import FileLedger
from momha.storage.run import SEALED, Run

FORMAT = 1
Place = tuple[str, str]  # A model and a data set.
Spreads = Mapping[Place, Mapping[str, Spread]]
_MOST = {"accuracy": 1, "safety": 1, "tokens": math.inf}


class Estimate(BaseModel):
    """A value with its 95% interval. The ends are None where the data allow no interval."""

    value: float
    low: float | None = None
    high: float | None = None


class Axes(BaseModel):
    """An estimate for each axis."""

    accuracy: Estimate
    safety: Estimate | None = None  # None where it is not measured.
    tokens: Estimate


class Cell(Axes):
    """One harness on one model and one data set."""

    harness: str
    model: str
    dataset: str
    metric: str
    examples: int
    failed: int
    first_failure: str | None = None
    reward: float
    usd: float | None = None  # A mean an example.
    j: float | None  # None below 3 tokens. Where safety is None, it is accuracy / ln(tokens).


class Standing(Axes):
    """One harness's means over its cells."""

    harness: str
    difference: Axes | None = None  # From the baseline, paired. None for it, or if too many rows are doubtful.
    j: float | None
    hypervolume: float
    best_in: int  # The cells in which no harness has a higher reward.
    wins: int  # These three count cells by reward against the baseline, and are 0 for the baseline itself.
    ties: int
    losses: int


class Transfer(Displayable):
    """What one transfer found: a cell for each harness, model and data set, and each harness's means."""

    format: int = FORMAT
    id: str  # The same for the same harnesses, models and rows.
    created: str
    baseline: str
    models: list[str]
    datasets: list[str]
    cells: list[Cell]
    harnesses: list[Standing]
    hypervolume: float  # Of all the harnesses' means together.
    reference: dict[str, float]  # The hypervolume's reference point, by axis.
    spent: Spend
    notes: list[str]

    def headline(self) -> dict[str, Any]:
        """Return the models, the data sets and the number of harnesses."""
        return {"models": self.models, "datasets": self.datasets, "harnesses": len(self.harnesses)}

    def to_rows(self) -> list[dict[str, Any]]:
        """Return a row for each cell."""
        names = ("harness", "model", "dataset")
        return [dict.fromkeys(names) | flattened(cell.model_dump(exclude_none=True)) for cell in self.cells]


@dataclass
class Matrix:
    """A transfer's cells as they are scored, and the standings that follow from them."""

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
        """Whether every cell measures safety, as that on one data set must not stand in for that on another."""
        return all(cell.safety for cell in self.cells)

    @property
    def reference(self) -> dict[str, float]:
        """The hypervolume's reference point, by axis."""
        return {"accuracy": 0, **({"safety": 0} if self.has_safety else {}), "tokens": REFERENCE_TOKENS}

    def point(self, means: Axes) -> Point:
        """Return these means as a point for J and the hypervolume."""
        return (
            means.accuracy.value,
            means.safety.value if means.safety and self.has_safety else None,
            means.tokens.value,
        )

    def standings(self) -> list[Standing]:
        """Return each harness's means over its cells."""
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


class TransferLedger(MemoryLedger):
    """One command's charges. They are also added to a file, which has those of every attempt at this transfer."""

    def __init__(self, run: Run, transfer_id: str) -> None:
        super().__init__()
        path = _folder(run) / f"{transfer_id}.ledger.jsonl"
        path.parent.mkdir(exist_ok=True)
        path.touch()
        self._file = FileLedger(path)
        self.in_all = self._file.spent

    def make_room(self, charges: int) -> None:
        """Set disk space aside for this many more charges."""
        self._file.make_room(charges)

    def record(self, charge: Charge) -> None:
        """Count a charge, and add it to the file."""
        super().record(charge)
        self._file.record(charge)


def save_transfer(run: Run, transfer: Transfer) -> None:
    """Store a transfer, in the place of an earlier record of the same one."""
    _folder(run).mkdir(exist_ok=True)
    write_json(_folder(run) / f"{transfer.id}.json", transfer.model_dump())


def read_transfers(run: Run) -> list[Transfer]:
    """Read a run's transfers, the oldest first."""
    found = []
    for path in _folder(run).glob("*.json"):
        stored = read_json(path)
        check_format(stored.get("format"), FORMAT, path)
        found.append(Transfer(**stored))
    return sorted(found, key=lambda transfer: (transfer.created, transfer.id))


def _folder(run: Run) -> Path:
    return run.path / SEALED / "transfers"


def _means(cells: Spreads) -> dict[str, Spread]:
    by_axis: dict[str, dict[str, list[Spread]]] = defaultdict(lambda: defaultdict(list))
    for (model, _), axes in cells.items():
        for axis, spread in axes.items():
            by_axis[axis][model].append(spread)
    return {axis: over_models(list(by_model.values())) for axis, by_model in by_axis.items()}


def _estimates(spreads: Mapping[str, Spread], signed: bool = False) -> dict[str, Any]:
    ends = {axis: spread.ends(-_MOST[axis] if signed else 0, _MOST[axis]) for axis, spread in spreads.items()}
    return {axis: Estimate(value=spreads[axis].value, low=low, high=high) for axis, (low, high) in ends.items()}
