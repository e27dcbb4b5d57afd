"""A harness as a folder of plain text: source, train rows, the replies that `learn` got, and a manifest."""

import platform
import re
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

from pydantic import model_validator

from momha.base.errors import InputError
from momha.base.storage import read_json, write_json, write_jsonl, write_text
from momha.base.tasking import run_blocking
from momha.deploy.contents import KEPT, Bundle, Essentials, digest_of, read_contents
from momha.deploy.rehearsing import may_depend_on_hashes, rehearse
from momha.deploy.verdicts import worse_on
from momha.evaluation.records import Scores
from momha.history.result import Tested
from momha.history.run import Run
from momha.models.config import chat_aliases
from momha.sandbox.host import open_sandbox
from momha.sandbox.outcome import Outcome, Program, WorkerLostError
from momha.sandbox.setup import KIT_NEEDS
from momha.tasks import kinds
from momha.tasks.task import TaskInfo

SEARCHED = "searched.json"  # Hashes of the rows that shaped the harness, beside its train rows.
_UNTESTED = "Verdict: none. It was never tested, and its search scores flatter a harness that was chosen by them."


class Manifest(Essentials):
    notice: str = "train.jsonl holds rows of your data. No search or test row is in this folder."
    id: str
    versions: dict[str, str] = {}
    search: Scores
    scores: Tested | None  # On the test split.
    data_names: list[str] = []  # Files of these names hold test rows, so they never join a corpus.
    corpus_refreshed: bool = False  # If so, the scores are those on an earlier corpus.
    withheld: bool = False  # A run's best that tested worse. It runs only once it is exported by its id.

    @model_validator(mode="before")
    @classmethod
    def _from_before_format_3(cls, stored: dict[str, Any]) -> dict[str, Any]:
        tested = stored.get("scores")
        return (
            {"id": tested.get("id"), "search": tested.get("search"), **stored} if isinstance(tested, dict) else stored
        )

    @model_validator(mode="after")
    def _with_verdict(self) -> Self:
        if not self.verdict_note:
            self.verdict, self.verdict_note = verdict_of(self.scores), _verdict_in_words(self.scores)
            if self.corpus_refreshed:
                self.void_verdict()
        return self


def verdict_of(tested: Tested | None) -> dict[str, str] | None:
    return dict(tested.versus_baseline.verdicts()) if tested and tested.versus_baseline else None


def _verdict_in_words(tested: Tested | None) -> str:
    if tested is None:
        return _UNTESTED
    if not (verdict := verdict_of(tested)):
        return "Verdict: none. It is the baseline, with which the others were compared."
    measured = [f"{axis} {found}" for axis, found in verdict.items() if axis != "safety" or tested.safety is not None]
    return f"Verdict against the baseline, on {tested.examples} test rows: {', '.join(measured)}."


def refusal_of_worse(tested: Tested) -> InputError:
    return InputError(
        f"{tested.id} tested worse than the baseline on {' and '.join(worse_on(verdict_of(tested)))}. "
        f"To ship the baseline: momha export RUN DIR --id 0. To ship this one all the same: --id {tested.id}."
    )


def read_bundle(folder: Path) -> Bundle[Manifest]:
    bundle = read_contents(folder, Manifest)
    if bundle.manifest.withheld and bundle.manifest.scores:
        raise refusal_of_worse(bundle.manifest.scores)
    return bundle


def read_searched(folder: Path) -> set[str]:
    """The contents of the rows on which it was chosen. Before format 4 they were not kept."""
    stored = read_json(folder / SEARCHED) if (folder / SEARCHED).exists() else []
    if not (isinstance(stored, list) and all(isinstance(each, str) for each in stored)):
        raise InputError(f"{folder / SEARCHED} is damaged: it must be a list of hashes.")
    return set(stored)


def searched_in(run: Run) -> list[str]:
    return sorted(run.seen_rows() - {row.content for row in run.history.train_rows()})


def bundles_of(run: Run, candidate_id: str, tested: Tested | None) -> dict[str, Bundle[Manifest]]:
    """With several data sets, one for each: the source is the same, and what it learned is not."""
    history, record = run.history, run.record
    traces = run.test_traces(candidate_id) if tested else history.traces(candidate_id)
    learning = traces.learning() or traces.earlier.learning()  # A run that is taken up again may set its tests aside.
    packages = {name.replace("_", "-"): version(name) for name in KIT_NEEDS}
    bundles = {}
    for part in history.info.each_part():
        manifest = Manifest(
            momha=version("momha"),
            id=candidate_id,
            versions={"python": platform.python_version(), **packages},
            task=_without_paths(part),
            models=record.models,
            limits=record.settings.limits,
            seed=record.settings.seed,
            search=history.measured()[candidate_id],
            scores=tested,
            data_names=sorted({Path(file).name for file in record.data_files}) if part.documents else [],
        )
        if not tested:
            manifest.notice += " It has search scores only."
        config = part.harness_config(chat_aliases(record.models), history.corpus())
        train = [row.example() for row in history.info.rows_of(part, history.train_rows())]
        name = part.name if history.info.parts else ""
        if not re.fullmatch(r"[\w-]*", name):  # It becomes a folder's name.
            raise InputError(f"{run.path} is damaged: {name!r:.80} cannot be the name of a data set.")
        program = Program(history.source(candidate_id), config, train, manifest.seed, part.online)
        bundles[name] = Bundle(manifest, program, learning[name], run.path)
    return bundles


def _without_paths(task: TaskInfo) -> TaskInfo:
    """A loaded harness never follows these references, so the functions' names are enough."""
    task = task.model_copy(deep=True)
    task.scorer = task.scorer and task.scorer.rpartition(":")[2]
    for tool in task.tools:
        # No environment ships, so an agent's shell becomes a tool that its user supplies.
        tool.reference = tool.name if tool.reference or kinds.get(task.kind).episodic else None
    return task


def write_bundles(run: Run, tested: Tested, folder: Path) -> None:
    """Write a run's `best` folder."""
    searched = searched_in(run)
    for name, bundle in bundles_of(run, tested.id, tested).items():
        bundle.manifest.withheld = bool(worse_on(bundle.manifest.verdict))
        write_bundle(folder / name, bundle, searched)


def write_bundle(folder: Path, bundle: Bundle[Manifest], searched: list[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "manifest.json").unlink(missing_ok=True)  # Written last, so that a mix of two never loads.
    write_text(folder / "harness.py", bundle.program.source)
    write_jsonl(folder / "train.jsonl", bundle.program.train)
    write_json(folder / SEARCHED, searched)
    write_learning(folder, bundle.learning, bundle.program.config["corpus"])
    manifest = bundle.manifest.model_dump(mode="json")
    if may_depend_on_hashes(bundle.program.source):
        with suppress(InputError, WorkerLostError):  # A run can be exported where nothing can be confined.
            manifest["rehearsal"] = run_blocking(_rehearse_confined(bundle))
    write_json(folder / "manifest.json", manifest | {"digest": digest_of(folder, manifest)})


async def _rehearse_confined(bundle: Bundle[Manifest]) -> str:
    async with open_sandbox(bundle.manifest.limits) as sandbox:
        return await rehearse(sandbox, bundle)


def write_learning(folder: Path, learning: Outcome, corpus: Sequence[dict[str, Any]]) -> None:
    write_jsonl(folder / "learn_calls.jsonl", (call.model_dump(exclude_defaults=True) for call in learning.calls))
    kept = learning.model_dump(include={"vectors", "tool_uses"}, exclude_defaults=True)
    if kept or (folder / KEPT).exists():
        write_jsonl(folder / KEPT, [kept])
    if corpus:
        write_jsonl(folder / "corpus.jsonl", corpus)
