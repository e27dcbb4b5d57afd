"""Taking up a stored run: its models as they are reached today, once its user has allowed what it asks for."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from momha.api import permissions
from momha.api.judges import JudgeModel, judges_settings, restored_judge
from momha.base.trust import Permission, allow, require
from momha.deploy.permissions import permissions as files_to_read
from momha.history.links import outside_links
from momha.history.run import Run
from momha.models.config import MAIN, Model
from momha.models.stored import named_by_user, reached_today
from momha.tasks import kinds

_PROPOSER, _JUDGE = "(proposer)", "(judge)"  # Beside the aliases of the harnesses' models.


@dataclass(frozen=True)
class Reached:
    models: dict[str, Model]
    judge: JudgeModel
    proposer_model: Model | None
    unapproved: set[Permission]  # Allowed for this command alone.


def reach(
    run: Run,
    trust: bool,
    search_settings: Mapping[str, Any] | None = None,
    judge_base_url: str | None = None,
    **main_changes: Any,
) -> Reached:
    """The run's models. `search_settings` are its stored ones that this command uses, if it starts proposers."""
    record = run.record
    others = {
        _JUDGE: judges_settings(record.judge_model),
        _PROPOSER: None if search_settings is None else record.proposer_model,
    }
    moved_judge = others.pop(_JUDGE) if judge_base_url else None
    models, asked = reached_today(record.models | {role: each for role, each in others.items() if each}, **main_changes)
    judge, proposer_model = models.pop(_JUDGE, None), models.pop(_PROPOSER, None)
    if moved_judge:
        asked += reached_today({MAIN: moved_judge}, base_url=judge_base_url)[1]
        judge = Model(**moved_judge)
    asked += [*outside_links(run.path), *_of_task(run), *permissions.of_search(search_settings or {})]
    unapproved = require(run.path, asked, trust)
    judge_model = restored_judge(record.judge_model, judge, models[MAIN], judge_base_url)
    return Reached(models, judge_model, proposer_model, unapproved)


def allow_own(run: Run, unapproved: set[Permission]) -> None:
    """Remember what this run asks for, as its user has just named it. The `unapproved` came from a file."""
    record = run.record
    models = filter(None, [*record.models.values(), record.proposer_model, judges_settings(record.judge_model)])
    asked = [*named_by_user(models), *_of_task(run), *permissions.of_search(dict(record.settings) | {"ray": None})]
    allow(each for each in asked if each not in unapproved)


def _of_task(run: Run) -> list[Permission]:
    info = run.history.info
    rows = []
    if kinds.get(info.kind).episodic:
        dataset = run.dataset()
        rows = [*dataset.train, *dataset.search, *dataset.test, *dataset.spare, *dataset.test_twins]
    code = permissions.of_stored_task(info, [Path(row.reference["folder"]) for row in rows])
    return [*code, *files_to_read(info, run.record.models.values())]
