"""Turning a call's arguments, and the momha.toml that they may name, into one job."""

import os
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from momha.api import permissions
from momha.api.judges import FOR_JUDGE, JudgeModel, judge_for, named_judge
from momha.api.proposing_options import (
    FOR_MODEL,
    PROPOSING_OPTIONS,
    proposer_model,
    proposing_settings,
    skill_files,
    with_fixed_paths,
)
from momha.base.errors import InputError
from momha.base.options import Options, unknown_option
from momha.base.storage import PathLike, read_text
from momha.base.trust import Permission, require
from momha.history.settings import Settings
from momha.models import stored
from momha.models.config import DEFAULT_MODEL, EMBED, MAIN, Model, as_settings, with_tasks
from momha.models.endpoints import reached_like
from momha.models.price_gaps import prices_differ
from momha.sandbox.host import check_platform
from momha.tasks import benchmarks, prompt_files
from momha.tasks.combining import combine
from momha.tasks.conversations import conversation_input
from momha.tasks.judging.rubric import names_file
from momha.tasks.kinds.terminal import defaults as terminal
from momha.tasks.kinds.terminal.harbor import REGISTRY
from momha.tasks.prepare import prepare, prepare_whole
from momha.tasks.prompt_files import Prompt, read_prompt
from momha.tasks.prompts import Compiled, check_renders, compiled, placeholders
from momha.tasks.task import Dataset, Task

TaskLike = Task | PathLike | list[dict[str, Any]] | Sequence[Task | PathLike]

MODEL_OPTIONS = ("base_url", "headers", "api_key_env", "api_version", "input_price", "output_price")
_BENCH, _HUB = "bench:", "hf:"
_FILE_NAME = "momha.toml"
_SPLITS = ("search", "test")


class _ProjectFile(Options):
    task: dict[str, Any]
    model: dict[str, Any] | str = {}
    models: dict[str, dict[str, Any]] = {}
    proposer_model: dict[str, Any] | str | None = None
    judge_model: dict[str, Any] | str | None = None
    search: dict[str, Any] = {}
    limits: dict[str, Any] = {}
    skills: dict[str, str] = {}
    _file: Path | None = None  # Of a momha.toml. Without one, all of this is the caller's own.


@dataclass(frozen=True)
class Job:
    tasks: list[Task]
    models: dict[str, Model]
    proposer_model: Model | None
    judge_model: JudgeModel
    settings: Settings
    prompt: Prompt | None
    harness: Path | None
    skills: dict[str, Path | None]
    start_from: Path | None
    trust: bool
    unapproved: set[Permission]  # What a momha.toml may do in this command alone.

    def files(self) -> list[Path]:
        return [file for task in self.tasks for file in task.files()]

    def dataset(self, whole: bool = False) -> Dataset:
        parts = [(prepare_whole if whole else prepare)(task) for task in self.tasks]
        for part in parts:
            part.info.conversation = conversation_input([*part.train, *part.search, *part.test])
        dataset = combine(self.tasks, parts)
        if self.prompt and self.prompt.unused:
            dataset.notes.append(f"Only the prompt's messages are used, and not its {', '.join(self.prompt.unused)}.")
        if self.settings.min_safety and not dataset.info.safety:
            raise InputError("This task measures no safety, so no minimum can be held. Add --probes or --safety FILE.")
        return dataset

    def judge(self, dataset: Dataset) -> JudgeModel:
        return judge_for(dataset.info, self.judge_model, self.models[MAIN])

    def template(self, dataset: Dataset) -> Compiled | None:
        """The user's prompt, once it is known to render on every row."""
        if self.prompt is None:
            return None
        template = compiled(self.prompt, dataset.info)
        check_renders(template, dataset)
        return template


def resolve(task: TaskLike, options: dict[str, Any]) -> Job:
    """Options that are None were not given. The rest override the file's; of several files, the first."""
    check_platform()
    given = {name: value for name, value in options.items() if value is not None}
    known = [*Task.model_fields, *Settings.model_fields, *MODEL_OPTIONS, *PROPOSING_OPTIONS, *FOR_JUDGE]
    known += ["model", "models", "prompt", "harness", "timeout", "start_from", "data_dir", "embed_model", "trust"]
    if unknown := [name for name in options if name not in known]:
        raise InputError(unknown_option(unknown[0], known))
    several = isinstance(task, list | tuple) and task and all(isinstance(t, Task | str | os.PathLike) for t in task)
    data_dir, trust = given.pop("data_dir", None), given.pop("trust", False)
    projects = [_project(each, data_dir) for each in (task if several and isinstance(task, list | tuple) else [task])]
    project = projects[0]
    unapproved: set[Permission] = set()
    for each in projects:
        if each._file:
            unapproved |= require(each._file, _asked_by(each, each._file.parent, given, each is project), trust)

    def take(*names: str) -> dict[str, Any]:
        return {name: given.pop(name) for name in names if name in given}

    search = dict(project.search)
    stored_baseline = {name: search.pop(name) for name in ("prompt", "harness") if name in search}
    baseline = take("prompt", "harness") or stored_baseline
    if len(baseline) > 1:
        raise InputError("Give either a prompt or a harness as the baseline, not both.")
    models = _models(project, take("model", "models", "embed_model", *MODEL_OPTIONS))
    for_proposer = proposer_model(project.proposer_model, take(*FOR_MODEL), models[MAIN])
    judge = named_judge(given.pop("judge_model", project.judge_model), given.pop("judge_base_url", None), models[MAIN])
    limits = {**project.limits, **search.get("limits", {}), **given.pop("limits", {})}
    if "timeout" in given:
        limits["seconds"] = given.pop("timeout")
    for_tasks, skills = take(*Task.model_fields), skill_files({**project.skills, **given.pop("skills", {})})
    if len(projects) > 1 and for_tasks.keys() & _SPLITS:
        raise InputError("With several data sets, name each one's own search and test files in its momha.toml.")
    tasks = [terminal.completed(Task(**each.task | for_tasks), models[MAIN].provider == "local") for each in projects]
    if any(map(terminal.is_terminal, tasks)):
        search, limits = {"concurrency": terminal.CONCURRENCY} | search, terminal.limits_for(tasks) | limits
        models = terminal.with_longer_replies(models)
    chosen: dict[str, Any] = search | given | {"limits": limits}
    start_from = chosen.pop("start_from", None)
    has_agent = bool(for_proposer) or models[MAIN].provider != "local"
    settings = Settings(**proposing_settings(chosen, has_agent))
    if not any(each.cost for each in tasks) and _counts_dollars(models, chosen):
        tasks = [each.model_copy(update={"cost": "usd"}) for each in tasks]
    prompt = read_prompt(baseline["prompt"], tasks[0].decoder.read) if "prompt" in baseline else None
    if prompt:
        tasks = [each.model_copy(update={"placeholders": placeholders(prompt)}) for each in tasks]
    return Job(
        tasks=tasks,
        models=models,
        proposer_model=for_proposer,
        judge_model=judge,
        settings=settings,
        prompt=prompt,
        harness=Path(baseline["harness"]) if "harness" in baseline else None,
        skills=skills,
        start_from=Path(start_from) if start_from else None,
        trust=trust,
        unapproved=unapproved,
    )


def _asked_by(
    project: _ProjectFile, folder: Path, given: dict[str, Any], sets_the_search: bool
) -> Iterator[Permission]:
    """What a momha.toml asks of its user, less what their own options replace."""
    yield from permissions.of_task(
        Task(**project.task | {name: given[name] for name in _SPLITS if name in given}), given
    )
    named = project.task | project.search
    texts = [named.get(name) for name in ("corpus", "rubric", "prompt") if name not in given]
    yield from permissions.of_texts([*texts, *project.skills.values()], folder)
    if not sets_the_search:
        return
    yield from permissions.of_search({name: value for name, value in project.search.items() if name not in given})
    main, chosen = as_settings(project.model), as_settings(given.get("model", project.model))
    if chosen.get("name") == main.get("name"):
        own = (chosen if "model" in given else {}) | {name: given[name] for name in MODEL_OPTIONS if name in given}
        yield from stored.permissions(Model(**main), own)
    replaced = {*given.get("models", ()), *([EMBED] if "embed_model" in given else [])}
    for alias in project.models.keys() - replaced:
        yield from stored.permissions(Model(**project.models[alias]))
    for role in ("judge", "proposer"):
        if (model := getattr(project, f"{role}_model")) and f"{role}_model" not in given:
            settings = as_settings(model)
            name = settings.get("name") or chosen.get("name") or DEFAULT_MODEL
            moved = {"base_url": given[f"{role}_base_url"]} if f"{role}_base_url" in given else {}
            yield from stored.permissions(Model(**settings | {"name": name}), moved)


def _counts_dollars(models: dict[str, Model], search: dict[str, Any]) -> bool:
    """Whether cost is in dollars by default: tokens do not compare between models whose prices differ."""
    weighs_tokens = "token_weight" in search or "tokens" in dict(search.get("weights") or {})
    return not weighs_tokens and prices_differ(models)


def _models(project: _ProjectFile, given: dict[str, Any]) -> dict[str, Model]:
    main = as_settings(project.model)
    if "model" in given:
        chosen = as_settings(given.pop("model"))
        # Another model must not inherit this one's endpoint, headers and prices.
        main = main | chosen if chosen.get("name") == main.get("name") else chosen
    others = {**project.models, **given.pop("models", {})}
    if MAIN in others:
        raise InputError(f"The name {MAIN!r} belongs to the main model. Call the other one something else.")
    others |= {EMBED: given.pop("embed_model")} if "embed_model" in given else {}
    models = {MAIN: Model(**main | given)}
    for alias, other in others.items():
        model = Model(**as_settings(other))
        models[alias] = reached_like(model, models[MAIN]) if isinstance(other, str) else model
    return with_tasks(models)


def _project(task: object, data_dir: PathLike | None) -> _ProjectFile:
    if isinstance(task, str) and task.startswith(_BENCH):
        task = benchmarks.load(task.removeprefix(_BENCH), Path(data_dir) if data_dir else None)
    if isinstance(task, str) and task.startswith(_HUB):
        from momha.tasks.hub import hub_task  # Its HTTP client is slow to import.

        return _ProjectFile(task=hub_task(task))
    if isinstance(task, Task):
        return _ProjectFile(task=dict(task))
    if not isinstance(task, str | os.PathLike):
        return _ProjectFile(task={"data": task})
    path = Path(task)
    if (path / _FILE_NAME).is_file():
        path /= _FILE_NAME
    if path.suffix.lower() != ".toml":
        return _ProjectFile(task={"data": path})
    try:
        project = _ProjectFile(**tomllib.loads(read_text(path)))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None

    def beside(name: object) -> str:
        return str(name if str(name).startswith(REGISTRY) else path.parent / Path(str(name)).expanduser())

    tables = (
        (project.task, ("data", "search", "test", "corpus", "databases", "json_schema", "scorer", "safety")),
        (project.search, ("harness", "start_from")),
    )
    for table, keys in tables:
        table.update({key: beside(table[key]) for key in keys if isinstance(table.get(key), str)})
    if isinstance(rubric := project.task.get("rubric"), str) and names_file(rubric, path.parent):
        project.task["rubric"] = Path(beside(rubric))
    if isinstance(prompt := project.search.get("prompt"), str) and prompt_files.names_file(prompt, path.parent):
        project.search["prompt"] = Path(beside(prompt))
    if tools := project.task.get("tools"):
        project.task["tools"] = list(map(beside, tools if isinstance(tools, list) else [tools]))
    project.skills.update({part: beside(file) for part, file in project.skills.items() if file})
    project.search.update(with_fixed_paths(project.search, path.parent))
    project._file = path
    return project
