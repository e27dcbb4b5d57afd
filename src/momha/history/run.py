"""A run's folder: its record, ledger, history and sealed split."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any
from uuid import uuid4

from filelock import FileLock, Timeout
from pydantic import BaseModel

from momha.base.errors import InputError
from momha.base.storage import check_format, digest, read_json, write_json
from momha.history.candidates import History, Proposal, Traces, read_rows, write_rows
from momha.history.ledger import FileLedger
from momha.history.result import Result
from momha.history.settings import Settings
from momha.models.config import Model, store
from momha.tasks.task import Dataset, Row

FORMAT = 1


class RunRecord(BaseModel):
    format: int = FORMAT
    id: str
    momha: str
    created: str
    models: dict[str, dict[str, Any]]
    settings: Settings
    data_files: list[str]
    splits_digest: str


def check_free(path: Path) -> None:
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} already exists. Choose another --out, or carry on with: momha resume {path}")


def _splits_digest(*splits: list[Row]) -> str:
    return digest([[vars(row) for row in rows] for rows in splits])


class Run:
    def __init__(self, path: Path) -> None:
        if not (path / "run.json").is_file():
            raise InputError(f"{path} is not a run folder: it has no run.json.")
        stored = read_json(path / "run.json")
        check_format(stored.get("format"), FORMAT, path)
        self.path = path
        self.best_folder = path / "best"
        self.record = RunRecord(**stored)
        self.history = History(path / "history", self.record.settings.weights)

    @staticmethod
    def create(
        path: Path,
        dataset: Dataset,
        models: Mapping[str, Model],
        settings: Settings,
        baseline: Proposal,
        data_files: list[Path],
    ) -> None:
        record = RunRecord(
            id=uuid4().hex,
            momha=version("momha"),
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            models=store(models),
            settings=settings,
            data_files=[str(file.resolve()) for file in data_files],
            splits_digest=_splits_digest(dataset.train, dataset.search, dataset.test),
        )
        check_free(path)
        try:
            (path / "sealed").mkdir(mode=0o700, parents=True)  # Of two commands with one --out, one fails here.
        except OSError as error:
            raise InputError(f"Cannot create the run folder {path}: {error.strerror}.") from None
        try:
            write_rows(path / "sealed" / "test.jsonl", dataset.test)
            History.create(path / "history", dataset)
            History(path / "history", settings.weights).add(baseline, proposer="user")
            (path / "ledger.jsonl").touch()
            write_json(path / "run.json", record.model_dump())
        except BaseException:
            for part in ("sealed", "history"):
                shutil.rmtree(path / part, ignore_errors=True)
            raise

    @classmethod
    @contextmanager
    def locked(cls, path: Path) -> Iterator["Run"]:
        """Open the run for writing."""
        cls(path)
        lock = FileLock(path / ".lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise InputError(f"Another momha command is working on {path}.") from None
        try:
            yield cls(path)
        finally:
            lock.release()

    def ledger(self) -> FileLedger:
        return FileLedger(self.path / "ledger.jsonl")

    def update(self, settings: Settings, models: Mapping[str, Model]) -> None:
        self.record.settings = settings
        self.record.models = store(models)
        write_json(self.path / "run.json", self.record.model_dump())

    def dataset(self) -> Dataset:
        splits = self.history.train_rows(), self.history.search_rows(), read_rows(self.path / "sealed" / "test.jsonl")
        if _splits_digest(*splits) != self.record.splits_digest:
            raise InputError(f"The rows stored in {self.path} have changed since it started. Start a new run.")
        return Dataset(self.history.info, *splits)

    def test_traces(self, candidate_id: str) -> Traces:
        return Traces(self.path / "sealed" / candidate_id)

    def set_result(self, result: Result) -> None:
        write_json(self.path / "sealed" / "result.json", result.model_dump(exclude={"run"}))
