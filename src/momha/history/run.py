"""A run's folder: its record, ledger, history and sealed split."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from pydantic import BaseModel

from momha.base.errors import InputError
from momha.base.storage import check_format, digest, read_json, read_text, write_json, write_text
from momha.history.candidates import History, read_rows, write_rows
from momha.history.folder import SEALED, WITHHELD, WORKSPACE, lock, making
from momha.history.ledger import FileLedger
from momha.history.rounds import Rounds
from momha.history.rules import Rules
from momha.history.settings import DEFAULT_TOKENS, Settings
from momha.history.showing import show_changes, show_rows
from momha.history.traces import Traces
from momha.history.workspace import HISTORY, Workspace
from momha.tasks.safety.origins import with_origins
from momha.tasks.task import Dataset, Row

if TYPE_CHECKING:  # It brings numpy, which reading a run does not need.
    from momha.history.result import Result, Tested

FORMAT = 5
_SPARE, _TEST_TWINS, _TESTED_BEFORE = "spare.jsonl", "test_twins.jsonl", "tested_before.json"
_SEEN_BEFORE = "seen_before.jsonl"
# What a result of format 1 lacks.
_RESULT_DEFAULTS = {"method": "default", "spent_by_role": {}, "rounds": [], "confined": True, "meets_limits": True}


class RunRecord(BaseModel):
    format: int = FORMAT
    id: str = ""
    momha: str
    created: str = ""
    models: dict[str, dict[str, Any]]
    proposer_model: dict[str, Any] | None = None
    judge_model: dict[str, Any] | None = None
    settings: Settings
    least_accuracy: float | None = None
    settled: str | None = None
    varies: bool | None = None  # Whether the model answers one request differently at temperature 0; None if not known.
    scoring: str = ""  # A hash of the code and databases that the stored scores came from.
    concluded: bool = False  # The stored tests are those of a finish that came to its end.
    patient_from: int = 0  # Candidates before this one do not count towards a stall.
    overshoot: tuple[float, float] = (0, 0)  # The tokens and dollars by which a program's round passed the budget.
    data_files: list[str]
    fingerprints: dict[str, str] = {}
    started_from: list[str] = []
    splits_digest: str = ""

    @property
    def rules(self) -> Rules:
        return Rules(
            **{name: getattr(self.settings, name) for name in ("method", "weights", "required", "limits")},
            models={alias: model["name"] for alias, model in self.models.items()},
            least_accuracy=self.least_accuracy,
            settled=self.settled,
        )


def is_workspace(path: Path) -> bool:
    return (path / HISTORY).is_symlink() and (path / HISTORY / "rules.json").is_file()


def open_history(path: Path) -> History:
    """All of a run's history; or from a workspace, what a proposer is shown, without a look outside it."""
    if is_workspace(path):
        return History(path / HISTORY, Rules(**read_json(path / HISTORY / "rules.json")))
    return Run(path).history


def _splits_digest(dataset: Dataset) -> str:
    splits = [dataset.train, dataset.search, dataset.test, *filter(None, [dataset.spare, dataset.test_twins])]
    return digest([[row.as_json() for row in rows] for rows in splits])


def _write_record(path: Path, record: RunRecord) -> None:
    write_json(path / HISTORY / "rules.json", record.rules.model_dump())
    write_json(path / "run.json", record.model_dump())


def _write_skills(path: Path, skills: Mapping[str, str]) -> None:
    draft = path / HISTORY / ".skills"
    draft.mkdir(exist_ok=True)
    for part, text in skills.items():
        write_text(draft / f"{part}.md", text)
    draft.rename(draft.with_name("skills"))


def _drop_default_cap(settings: dict[str, Any]) -> None:
    """Before format 5 the default token budget was stored as if the user had set it, also beside one in dollars."""
    if settings.get("max_tokens") == DEFAULT_TOKENS and (settings.get("max_cost") or not settings.get("max_time")):
        settings["max_tokens"] = None


class Run:
    def __init__(self, path: Path) -> None:
        self.path = path = path.resolve().parent if is_workspace(path) else path
        if not (path / "run.json").is_file():
            raise InputError(f"{path} is not a run folder: it has no run.json.")
        stored = read_json(path / "run.json")
        check_format(stored.get("format"), FORMAT, path)
        self.best_folder = path / "best"
        self.reopened_mark = path / SEALED / "reopened"  # From when a finished run is taken up, until its next finish.
        if stored["format"] < 3:  # Such a search goes on as it began.
            stored["settings"].setdefault("method", {}).update(race=False, settle=False, patience=0)
        stored["settings"].pop("ray", None)  # A cluster is named by each command, and never by a run.
        if stored["format"] < 5:
            _drop_default_cap(stored["settings"])
        self.record = RunRecord(**stored)
        self.rounds = Rounds(path / "rounds")
        self.workspace = Workspace(path / WORKSPACE)

    @cached_property
    def history(self) -> History:
        return History(self.path / WITHHELD, self.record.rules) if self._hides else self._shown

    def shown(self) -> History:
        """What a proposer may read, brought up to date."""
        if self._hides:
            show_changes(self.history, self._shown)
        return self._shown

    @cached_property
    def _shown(self) -> History:
        return History(self.path / HISTORY, self.record.rules)

    @property
    def _hides(self) -> bool:
        return self.record.settings.method.hides_results

    @staticmethod
    @contextmanager
    def creating(
        path: Path, record: RunRecord, dataset: Dataset, earlier: "Run | None", skills: Mapping[str, str]
    ) -> Iterator[History]:
        """The run comes to be once the caller has added its first candidates."""
        record.id, record.created = uuid4().hex, datetime.now(UTC).isoformat(timespec="seconds")
        record.splits_digest = _splits_digest(dataset)
        with making(path):
            write_rows(path / SEALED / "test.jsonl", dataset.test)
            write_rows(path / SEALED / _SPARE, dataset.spare)
            write_rows(path / SEALED / _TEST_TWINS, dataset.test_twins)
            write_json(path / SEALED / "seen_before.json", sorted(earlier.seen_rows()) if earlier else [])
            write_rows(path / SEALED / _SEEN_BEFORE, earlier.seen_in_full() if earlier else [])
            whole = path / (WITHHELD if record.settings.method.hides_results else HISTORY)
            for folder in {whole, path / HISTORY}:
                History.create(folder, dataset)
            write_rows(whole / "search.jsonl", dataset.search)
            if whole.name == WITHHELD:
                show_rows(History(path / HISTORY, record.rules), dataset.search)
            yield History(whole, record.rules)
            (path / "ledger.jsonl").touch()
            _write_skills(path, skills)
            _write_record(path, record)

    @classmethod
    @contextmanager
    def locked(cls, path: Path) -> Iterator["Run"]:
        """Open the run for writing."""
        with lock(path := cls(path).path):
            yield cls(path)

    def ledger(self) -> FileLedger:
        return FileLedger(self.path / "ledger.jsonl")

    def update(self, **changes: Any) -> None:
        """Change the record. This also brings an older run to the present format."""
        self.record = self.record.model_copy(update={**changes, "format": FORMAT})
        self.history.rules = self._shown.rules = self.record.rules
        _write_record(self.path, self.record)

    def dataset(self) -> Dataset:
        splits = self.history.train_rows(), self.history.search_rows(), read_rows(self.path / SEALED / "test.jsonl")
        spare, twins = self._sealed_rows(_SPARE), self._sealed_rows(_TEST_TWINS)
        dataset = Dataset(self.history.info, *splits, corpus=self.history.corpus(), spare=spare, test_twins=twins)
        if _splits_digest(dataset) != self.record.splits_digest:
            raise InputError(f"The rows stored in {self.path} have changed since it started. Start a new run.")
        return replace(dataset, search=with_origins(dataset.search), test=with_origins(dataset.test))

    def _sealed_rows(self, name: str) -> list[Row]:
        return read_rows(file) if (file := self.path / SEALED / name).exists() else []

    def seen_rows(self) -> set[str]:
        """The contents of all rows that shaped this run's harnesses, also in runs that it started from."""
        earlier = self.path / SEALED / "seen_before.json"
        return {row.content for row in self.seen_in_full()}.union(read_json(earlier) if earlier.exists() else ())

    def seen_in_full(self) -> list[Row]:
        """Those rows themselves. Before format 5 a run kept only the hashes of those from earlier runs."""
        own = self.history.train_rows() + self.history.search_rows() + self._sealed_rows(_SPARE)
        return list({row.content: row for row in self._sealed_rows(_SEEN_BEFORE) + own}.values())

    def secrets(self) -> list[Path]:
        """What no proposer may read: all of the run but its history and workspace, and the user's data."""
        parts = (SEALED, WITHHELD, "best", "rounds", "ledger.jsonl", "run.json", "report.html")
        return [*(self.path.resolve() / part for part in parts), *map(Path, self.record.data_files)]

    def neighbours(self) -> set[Path]:
        """The runs that it started from, and those beside it."""
        beside = (file.parent for file in self.path.resolve().parent.glob("*/run.json"))
        return {*map(Path, self.record.started_from), *beside}

    def skills(self) -> dict[str, str] | None:
        """None in a run of format 1."""
        folder = self.path / HISTORY / "skills"
        return {path.stem: read_text(path) for path in folder.glob("*.md")} if folder.exists() else None

    def set_skills(self, skills: Mapping[str, str]) -> None:
        _write_skills(self.path, skills)

    def test_traces(self, candidate_id: str) -> Traces:
        return Traces(self.path / SEALED / candidate_id, keeps_vectors=True)

    def settling_traces(self, candidate_id: str) -> Traces:
        return Traces(self.path / SEALED / "settling" / candidate_id)

    def twins_traces(self, candidate_id: str) -> Traces:
        return Traces(self.path / SEALED / "twins" / candidate_id)

    def expire_scores(self, keeps_replies: bool) -> None:
        """Take every stored score out of use, and with them the result. Each candidate is then scored again."""
        history = self.history
        history.outdate(history.candidates, races=not keeps_replies)
        self.shown()
        for name in (_TESTED_BEFORE, "result.json"):
            (self.path / SEALED / name).unlink(missing_ok=True)
        for candidate in history.candidates:
            if candidate.status != "rejected":
                history.traces(candidate.id).expire(keeps_replies)
        self.expire_tests(keeps_replies)
        self.update(least_accuracy=None, varies=self.record.varies if keeps_replies else None)

    def expire_tests(self, keeps_replies: bool = True) -> None:
        for candidate in self.history.candidates:
            for traces_of in (self.test_traces, self.settling_traces, self.twins_traces):
                traces_of(candidate.id).expire(keeps_replies)

    def result(self) -> "Result | None":
        """That of the latest finish."""
        from momha.history.result import Columns, Result

        file = self.path / SEALED / "result.json"
        if not file.exists():
            return None
        stored = _RESULT_DEFAULTS | read_json(file) | {"columns": Columns.of(self.history.info)}
        return Result(**stored, run=str(self.path))

    def current_result(self) -> "Result | None":
        """None unless the finish is the last thing that happened."""
        result, history = self.result(), self.history
        beaten = sum(each.status == "beaten" for each in history.candidates)
        is_whole = result and (result.candidates, result.beaten) == (len(history.scores()) + beaten, beaten)
        return result if is_whole and not self.reopened_mark.exists() else None

    def tested(self) -> "dict[str, Tested]":
        """Each candidate's latest test, also from finishes before the last."""
        from momha.history.result import Tested

        file, result = self.path / SEALED / _TESTED_BEFORE, self.result()
        known = [Tested(**each) for each in read_json(file)] if file.exists() else []
        if result:
            known += [result.baseline, *result.finalists]
        return {each.id: each for each in known}

    def set_result(self, result: "Result") -> None:
        if earlier := self.tested():
            write_json(self.path / SEALED / _TESTED_BEFORE, [each.model_dump() for each in earlier.values()])
        write_json(self.path / SEALED / "result.json", result.model_dump(exclude={"run"}))
        self.update(concluded=True)
