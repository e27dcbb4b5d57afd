"""What `transfer` found. It holds test results, so it is kept in the sealed folder, out of every proposer's reach."""

from pathlib import Path

from pydantic import BaseModel

from momha.base.storage import check_format, read_json, write_json
from momha.history.folder import SEALED
from momha.history.ledger import FileLedger
from momha.history.run import Run
from momha.models.budget import Charge, MemoryLedger, Spend

FORMAT = 1


class Estimate(BaseModel):
    """With its 95% interval. The ends are None where the data allow no interval."""

    value: float
    low: float | None = None
    high: float | None = None


class Axes(BaseModel):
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
    difference: Axes | None = (
        None  # From the baseline, paired. None for the baseline, or if too many rows are doubtful.
    )
    j: float | None
    hypervolume: float
    best_in: int  # The cells in which no harness has a higher reward.
    wins: int  # These three count cells by reward against the baseline, and are 0 for the baseline itself.
    ties: int
    losses: int


class Transfer(BaseModel):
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


def transfers_folder(run: Run) -> Path:
    return run.path / SEALED / "transfers"


class TransferLedger(MemoryLedger):
    """One command's spend. It is also added to a file, which has that of every attempt at this transfer."""

    def __init__(self, run: Run, transfer_id: str) -> None:
        super().__init__()
        path = transfers_folder(run) / f"{transfer_id}.ledger.jsonl"
        path.parent.mkdir(exist_ok=True)
        path.touch()
        self._file = FileLedger(path)
        self.in_all = self._file.spent

    def make_room(self, charges: int) -> None:
        self._file.make_room(charges)

    def record(self, charge: Charge) -> None:
        super().record(charge)
        self._file.record(charge)


def save_transfer(run: Run, transfer: Transfer) -> None:
    """It replaces an earlier record of the same transfer."""
    transfers_folder(run).mkdir(exist_ok=True)
    write_json(transfers_folder(run) / f"{transfer.id}.json", transfer.model_dump())


def read_transfers(run: Run) -> list[Transfer]:
    """Oldest first."""
    found = []
    for path in transfers_folder(run).glob("*.json"):
        stored = read_json(path)
        check_format(stored.get("format"), FORMAT, path)
        found.append(Transfer(**stored))
    return sorted(found, key=lambda transfer: (transfer.created, transfer.id))
