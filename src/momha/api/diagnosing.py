"""`momha.doctor`: all that a search needs, checked before it starts."""

import os
import re
import subprocess
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from momha.api.crew import Crew
from momha.api.findings import REQUEST, Diagnosis, Finding, failed, passed, skipped
from momha.api.harbor_checks import check_harbor
from momha.api.model_checks import check_model
from momha.api.previewing import dry_run, first_request
from momha.api.project import Job, TaskLike, resolve
from momha.api.starting import Start
from momha.base.errors import MomhaError
from momha.base.tasking import run_blocking
from momha.models.budget import MemoryLedger
from momha.models.config import MAIN, Model
from momha.models.endpoints import ENDPOINT, reached_like
from momha.proposers import COMMAND
from momha.proposers.agent import Agent
from momha.proposers.outside.presets import PRESETS
from momha.sandbox.host import open_sandbox
from momha.sandbox.limits import Limits
from momha.tasks.task import Task

_PROJECT_FILE = Path("momha.toml")
_NO_ROWS: list[dict[str, Any]] = []
_OTHER_LOGINS = {"codex": ("OPENAI_API_KEY", "OPENAI_BASE_URL"), "opencode": ("OPENCODE_CONFIG",)}


def doctor(task: TaskLike | None = None, **options: Any) -> Diagnosis:
    """Check data, models, keys, proposers and confinement. A failure is a finding, and the other checks go on.

    Without a task, it takes ./momha.toml if that is there. Each hosted model gets one call of a few tokens.
    """
    task = _PROJECT_FILE if task is None and _PROJECT_FILE.is_file() else task
    job, checks = _job_and_data(task, options)
    return run_blocking(_diagnose(job, checks))


def _job_and_data(task: TaskLike | None, options: dict[str, Any]) -> tuple[Job | None, list[Finding]]:
    try:
        job = resolve(_NO_ROWS if task is None else task, options)
    except MomhaError as error:
        fault = failed("settings", error, "Correct that in momha.toml or in the options, and run doctor again.")
        if task is None or not options.get("model"):  # The model may be named in the file that cannot be read.
            return None, [fault]
        rest = {name: value for name, value in options.items() if name not in Task.model_fields}
        return _job_and_data(None, rest)[0], [fault]
    harbor = check_harbor(job.tasks)
    if task is None:
        return job, [skipped("data", "Name a task to check it: momha doctor TASK"), *harbor]
    is_ready = all(finding.status == "ok" for finding in harbor)
    return job, [*(_data(job) if is_ready else [skipped("data", "Harbor has to be ready first.")]), *harbor]


async def _diagnose(job: Job | None, checks: list[Finding]) -> Diagnosis:
    ledger = MemoryLedger()
    if job is None:
        checks += [skipped(name, "The settings have to be right first.") for name in ("model", "key", "proposer")]
    else:
        needs_price = job.settings.max_cost is not None or any(task.cost == "usd" for task in job.tasks)
        for role, model in _models(job).items():
            checks += await check_model(role, model, needs_price, ledger)
        checks += [_proposer(name, job) for name in job.settings.proposer]
    checks.append(await _confinement(job.settings.limits if job else Limits()))
    return Diagnosis(ok=all(check.status != "failed" for check in checks), checks=checks, spent=ledger.spent)


def _data(job: Job) -> list[Finding]:
    if isinstance(job.judge_model, Model):  # It has its own check. Here a local one would be downloaded.
        job = replace(job, judge_model=Model("openai/not-called"))
    try:
        start = Start.of(job)
    except MomhaError as error:
        return [failed("data", error, "Correct the file as that says, or name its columns with --input and --target.")]
    dataset, info = start.dataset, start.dataset.info
    about = f"{info.kind}, {len(info.labels)} labels" if info.labels else info.kind
    sizes = f"{len(dataset.train)} train, {len(dataset.search)} search and {len(dataset.test)} test rows"
    findings = [passed("data", " ".join([f"{about}; {sizes}.", *dataset.notes]))]
    with suppress(MomhaError, OSError):  # The check of confinement reports it.
        outcomes = run_blocking(dry_run(start.baseline.source, dataset, job.settings.limits))
        findings.append(passed(REQUEST, first_request(outcomes)))
    return findings


def _models(job: Job) -> dict[str, Model]:
    """By role. One that has several roles is called once."""
    main = job.models[MAIN]
    named = [("" if alias == MAIN else alias, model) for alias, model in job.models.items()]
    if job.proposer_model and Agent.name in job.settings.proposer:
        named.append(("proposer", reached_like(job.proposer_model, main)))
    if isinstance(job.judge_model, Model):
        named.append(("judge", job.judge_model))
    distinct: dict[str, tuple[str, Model]] = {}
    for role, model in named:
        distinct.setdefault(model.model_dump_json(include={"name", "task", *ENDPOINT}), (role, model))
    return dict(distinct.values())


def _proposer(name: str, job: Job) -> Finding:
    """None is started: a round costs real money."""
    settings, short = job.settings, name.partition(":")[0]
    # The agent's model has its own check. Here a local one would be downloaded.
    model = job.proposer_model if name != Agent.name and Agent.name not in settings.proposer else None
    try:
        Crew.of(settings.model_copy(update={"proposer": [name]}), model, job.models[MAIN], None)
    except MomhaError as error:
        return failed("proposer", error, "Do as that says, or choose another, such as --proposer playbook,agent.")
    if name in PRESETS and not (settings.proposer_env or _has_login(name)):
        fix = f"Run {name} once and log in, or set its provider's key."
        return failed("proposer", f"{name} is installed, but has no login or key.", fix)
    if name.startswith(COMMAND) and (program := _missing_program(name.removeprefix(COMMAND))):
        return failed("proposer", f"There is no program {program}.", "Install it, or give its whole path.")
    is_program = name in PRESETS or name.startswith(COMMAND)
    return passed("proposer", f"{short} is there. It was not started." if is_program else f"{short} is built in.")


def _has_login(name: str) -> bool:
    program = PRESETS[name](None)
    variables = (*program.variables, *_OTHER_LOGINS.get(name, ()))
    return (
        any(path.is_file() for path in (*program.logins.values(), *program.settings.values()))
        or any(variable.startswith(variables) for variable in os.environ)
        or any(text != "{}" for text in program.written.values())
    )


def _missing_program(line: str) -> str | None:
    """Only where the line begins with a plain word. The shell also knows its own commands."""
    if not (word := re.match(r"\s*([\w./-]+)(\s|$)", line)):
        return None
    looked_up = subprocess.run(["/bin/sh", "-c", 'command -v -- "$1"', "sh", word[1]], capture_output=True)
    return word[1] if looked_up.returncode else None


async def _confinement(limits: Limits) -> Finding:
    try:
        async with open_sandbox(limits):
            return passed("confinement", "A test harness could reach no file, network or program.")
    except MomhaError as error:
        return failed("confinement", error, "Run on a system that can confine programs, with limits that let it start.")
    except OSError as error:
        return failed("confinement", error, "Make the temporary folder and XDG_CACHE_HOME writable, with free space.")
