"""A harness as a folder of plain text: source, train rows, the replies that `learn` got, and a manifest."""

import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pydantic import model_validator

from momha.base.storage import write_json, write_jsonl, write_text
from momha.deploy.contents import KEPT, Bundle, Essentials, read_contents
from momha.evaluation.records import Scores
from momha.history.result import Tested
from momha.history.run import Run
from momha.models.config import chat_aliases
from momha.sandbox.outcome import Outcome, Program
from momha.sandbox.setup import KIT_NEEDS
from momha.tasks import kinds
from momha.tasks.task import TaskInfo

_UNTESTED = " It has search scores only: it was never tested, and search scores flatter a harness chosen by them."


class Manifest(Essentials):
    notice: str = "train.jsonl holds rows of your data. No search or test row is in this folder."
    id: str
    versions: dict[str, str] = {}
    search: Scores
    scores: Tested | None  # On the test split.
    data_names: list[str] = []  # Files of these names hold test rows, so they never join a corpus.
    corpus_refreshed: bool = False  # If so, the scores are those on an earlier corpus.

    @model_validator(mode="before")
    @classmethod
    def _from_before_format_3(cls, stored: dict[str, Any]) -> dict[str, Any]:
        tested = stored.get("scores")
        return (
            {"id": tested.get("id"), "search": tested.get("search"), **stored} if isinstance(tested, dict) else stored
        )


def read_bundle(folder: Path) -> Bundle[Manifest]:
    return read_contents(folder, Manifest)


def bundles_of(run: Run, candidate_id: str, tested: Tested | None) -> dict[str, Bundle[Manifest]]:
    """With several data sets, one for each: the source is the same, and what it learned is not."""
    history, record = run.history, run.record
    learning = (run.test_traces(candidate_id) if tested else history.traces(candidate_id)).learning()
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
        manifest.notice += "" if tested else _UNTESTED
        config = part.harness_config(chat_aliases(record.models), history.corpus())
        train = [row.example() for row in history.info.rows_of(part, history.train_rows())]
        name = part.name if history.info.parts else ""
        program = Program(history.source(candidate_id), config, train, manifest.seed, part.online)
        bundles[name] = Bundle(manifest, program, learning[name])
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
    for name, bundle in bundles_of(run, tested.id, tested).items():
        write_bundle(folder / name, bundle)


def write_bundle(folder: Path, bundle: Bundle[Manifest]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "manifest.json").unlink(missing_ok=True)  # Written last, so that a mix of two never loads.
    write_text(folder / "harness.py", bundle.program.source)
    write_jsonl(folder / "train.jsonl", bundle.program.train)
    write_learning(folder, bundle.manifest, bundle.learning, bundle.program.config["corpus"])


def write_learning(folder: Path, manifest: Manifest, learning: Outcome, corpus: list[dict[str, Any]]) -> None:
    write_jsonl(folder / "learn_calls.jsonl", (call.model_dump(exclude_defaults=True) for call in learning.calls))
    kept = learning.model_dump(include={"vectors", "tool_uses"}, exclude_defaults=True)
    if kept or (folder / KEPT).exists():
        write_jsonl(folder / KEPT, [kept])
    if corpus:
        write_jsonl(folder / "corpus.jsonl", corpus)
    write_json(folder / "manifest.json", manifest.model_dump())
