"""What it takes to score an export: its own models and settings, and the given rows as it takes them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from momha.api.project import MODEL_OPTIONS, Job, TaskLike, resolve
from momha.base.errors import InputError
from momha.deploy.bundle import Manifest, read_bundle, read_searched
from momha.deploy.contents import Bundle
from momha.deploy.loading import note_other_models
from momha.deploy.permissions import allowed_models
from momha.deploy.supplying import inputs_of, supply
from momha.kit import normalise
from momha.models.config import EMBED, MAIN, Model, as_settings
from momha.models.stored import Stored, reached_today
from momha.sandbox.limits import Limits
from momha.tasks import kinds
from momha.tasks.combining import twins_of_seen
from momha.tasks.flattening import usable_names
from momha.tasks.rows import row_id
from momha.tasks.task import Dataset, Row, Split, Task, TaskInfo

_OF_ONE_MODEL = ("input_price", "output_price", "extra_body", "context")


@dataclass(frozen=True)
class ExportJob:
    bundle: Bundle[Manifest]
    job: Job
    dataset: Dataset  # Its `test` holds the rows to score.
    seen: set[str]  # The ids of those that shaped the export.
    notes: list[str]


def is_export(path: Path) -> bool:
    """Whether it was written as one, even if it is damaged, or has a folder for each of several data sets."""
    if (path / "manifest.json").exists() or (path / "learn_calls.jsonl").exists():
        return True
    return not (path / "harness.py").exists() and any(path.glob("*/manifest.json"))


def export_job(folder: Path, task: TaskLike, split: Split, options: Mapping[str, Any]) -> ExportJob:
    """The task gives the rows and how they are scored. Only `options`, and no momha.toml, change what answers them."""
    given = {name: value for name, value in options.items() if value is not None}
    bundle = read_bundle(folder)
    manifest = bundle.manifest
    stored, changes = _stored_models(manifest, given)
    job = resolve(task, {**options, "model": reached_today(stored, **changes)[0][MAIN]})
    if len(job.tasks) > 1:
        raise InputError("An export is scored on one data set at a time.")
    models = allowed_models(bundle, stored, job.tasks[0].databases is not None, given.get("trust", False), **changes)
    replaced = [*given.get("models", ()), *([EMBED] if "embed_model" in given else [])]
    models |= {alias: job.models[alias] for alias in replaced}
    note_other_models(manifest, models)
    timeout = {"seconds": given["timeout"]} if "timeout" in given else {}
    limits = Limits(**manifest.limits.model_dump() | given.get("limits", {}) | timeout)
    settings = job.settings.model_copy(update={"limits": limits, "seed": given.get("seed", manifest.seed)})
    shipped = _shipped_task(bundle, job.tasks[0])
    job = replace(job, tasks=[_with_defaults(job.tasks[0], shipped, bundle)], models=models, settings=settings)

    dataset = job.dataset(whole=split == "all")
    rows = _as_taken(dataset.search if split == "search" else dataset.test, dataset.info, shipped)
    info = (
        dataset.info if kinds.get(shipped.kind).episodic else dataset.info.model_copy(update={"tools": shipped.tools})
    )
    # Whoever asks for the search split knows that the export was chosen on it.
    searched = set() if split == "search" else read_searched(folder)
    notes = []
    if (limits, settings.seed) != (manifest.limits, manifest.seed):
        notes.append("The seed or the limits that you gave are not those that the export runs with.")
    dataset = replace(dataset, info=info, train=[], search=[], test=rows)
    return ExportJob(bundle, job, dataset, _seen(rows, info, bundle, searched), notes)


def _stored_models(manifest: Manifest, given: Mapping[str, Any]) -> tuple[dict[str, Stored], dict[str, Any]]:
    """The export's models, and the user's changes to the main one.

    Another main model of the same provider goes to the same server, without the first one's prices and settings.
    """
    changes = as_settings(given.get("model", {})) | {name: given[name] for name in MODEL_OPTIONS if name in given}
    main = manifest.models[MAIN]
    if (name := changes.get("name", main["name"])) != main["name"]:
        same_provider = name.partition("/")[0] == main["name"].partition("/")[0]
        kept = {key: value for key, value in main.items() if same_provider and key not in _OF_ONE_MODEL}
        main = {"headers": {}, **kept, "name": name}
    return {**manifest.models, MAIN: main}, changes


def model_note(alias: str, model: Model, manifest: Manifest) -> str:
    """Which model answered, and where."""
    which = "Model" if alias == MAIN else f"Model {alias}"
    own = manifest.models.get(alias, {}).get("name")
    if own == model.name:
        return f"{which}: {model.where}, the export's own."
    return f"{which}: {model.where}, as you gave it. The export runs on {own or 'none by that alias'}."


def _shipped_task(bundle: Bundle[Manifest], task: Task) -> TaskInfo:
    """The export's task with the user's tools and databases. An agent's tools come from each row's environment."""
    own = bundle.manifest.task
    return own if kinds.get(own.kind).episodic else supply(bundle, task.tools, task.databases)


def _with_defaults(task: Task, shipped: TaskInfo, bundle: Bundle[Manifest]) -> Task:
    """The task, with the export's own choices wherever it makes none."""
    if shipped.scorer and not (task.scorer or task.metric):
        raise InputError(f"This export was scored by your function {shipped.scorer}. Give it with --scorer.")
    kind = kinds.get(task.kind or shipped.kind)
    parts = shipped.target.split(", ")
    as_searched = task.model_copy(update={"kind": shipped.kind, "target": shipped.target or None})
    known = usable_names(as_searched, [*shipped.inputs, shipped.target, *parts])
    inputs = [name for name in shipped.inputs if name in known]
    targets = [shipped.target] if shipped.target in known else [name for name in parts if name in known]
    defaults = {
        "kind": shipped.kind,
        "inputs": inputs or None,
        "target": targets or None,
        "metric": shipped.metric if shipped.metric in kind.metrics and not task.scorer else None,
        "databases": Path(place) if (place := shipped.resources.get("databases")) else None,
        "rubric": (shipped.details.get("rubric") or None) if not task.scorer else None,
    }
    unset = {name: value for name, value in defaults.items() if getattr(task, name) is None}
    # The harness has its own documents. The task's are for the judge alone.
    corpus = (task.corpus or bundle.program.config["corpus"] or None) if kind.judged else None
    return task.model_copy(update=unset | {"corpus": corpus})


def _as_taken(rows: list[Row], read_as: TaskInfo, shipped: TaskInfo) -> list[Row]:
    """The rows with their inputs named and ordered as `predict` would give them."""
    names = {normalise(name): name for name in shipped.inputs}
    if sorted(map(normalise, read_as.inputs)) != sorted(map(normalise, shipped.inputs)):
        raise InputError(
            f"The export takes the inputs {', '.join(shipped.inputs)}, and this task has {', '.join(read_as.inputs)}. "
            "Give it the same columns."
        )
    renamed = {name: name if name in shipped.inputs else names[normalise(name)] for name in read_as.inputs}
    return [
        replace(row, inputs=inputs_of({renamed.get(name, name): value for name, value in row.inputs.items()}, shipped))
        for row in rows
    ]


def _seen(rows: list[Row], info: TaskInfo, bundle: Bundle[Manifest], searched: set[str]) -> set[str]:
    """The ids of the rows that the export learned from or was chosen on, of their near twins, and of their probes."""
    rows = [replace(row, reference=None) for row in rows]  # Train rows keep none, so twins are told by the answer.
    shaping = [row for row in rows if row.content in searched and not (row.probe or row.trial)]
    for example in bundle.program.train:
        inputs = {name: example.get(name, "") for name in bundle.manifest.task.inputs}
        shaping.append(Row(row_id(inputs), inputs, example.get("target")))
    known = searched | {row.id for row in shaping}
    seen = {row.id for row in rows if row.content in known or row_id(row.inputs) in known}
    twins = twins_of_seen([row for row in rows if row.id not in seen], shaping, info)
    seen.update(row.id for row in rows if row.content in twins)
    return seen | {row.id for row in rows if row.origin in seen}
