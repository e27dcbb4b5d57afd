"""`doctor`'s check of what terminal tasks need."""

from momha.api.findings import Finding, failed, passed
from momha.base.errors import MomhaError
from momha.tasks.kinds.terminal import harbor
from momha.tasks.kinds.terminal.defaults import is_terminal
from momha.tasks.task import Task


def check_harbor(tasks: list[Task]) -> list[Finding]:
    """One finding for each back end. `--kind terminal` asks for it without a task."""
    wanted = [task for task in tasks if task.kind == "terminal" or is_terminal(task)]
    return [_finding(name) for name in sorted({task.environment or harbor.default_environment() for task in wanted})]


def _finding(environment: str) -> Finding:
    try:
        version = harbor.check(environment, [])
    except MomhaError as error:
        return failed("harbor", error, "Do as that says, or name another back end with --environment.")
    return passed("harbor", f"Harbor {version}, with the environment {environment}. No task was started.")
