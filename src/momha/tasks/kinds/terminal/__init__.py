"""Terminal agents: the harness works in a Harbor environment, and the task's own tests give the score."""

from collections.abc import Iterator, Mapping
from typing import Any

from momha.base.errors import HarnessError, InputError
from momha.sandbox.outcome import Outcome
from momha.tasks.files import Record
from momha.tasks.files.harbor_tasks import INSTRUCTION, TASK, task_folders
from momha.tasks.kinds.kind import Act, Bench, Cells, Example, Grade, Kind
from momha.tasks.kinds.recipes import Move, Recipe, Seen
from momha.tasks.kinds.terminal import harbor
from momha.tasks.kinds.terminal.attempts import play
from momha.tasks.kinds.terminal.defaults import is_terminal
from momha.tasks.kinds.terminal.episodes import SHELL
from momha.tasks.kinds.terminal.moves import TerminalRecipe, terminal_moves
from momha.tasks.task import Row, Task, TaskInfo

_NOT_FOR_AGENTS = ("scorer", "online", "corpus", "safety", "probes", "target")


class Terminal(Kind):
    guard = "strict"
    episodic = True
    needs_answer = False
    own_columns = (TASK,)
    tools = (SHELL,)
    recipe = TerminalRecipe
    harnesses: Mapping[str, dict[str, Any]] = {"environment-bootstrap": {"bootstrap": True}}

    def recognises(self, task: Task, records: list[Record], target: str | None) -> bool:
        return is_terminal(task)

    def read(self, cells: Cells, task: Task) -> Example:
        if not all(map(task_folders, task.given_splits)):
            raise InputError("The kind terminal takes folders of Harbor tasks, each task with its task.toml")
        return Example({INSTRUCTION: cells.record[INSTRUCTION].strip()}, "", cells.record[TASK])

    def describe(self, info: TaskInfo, task: Task, visible: list[Row]) -> TaskInfo:
        if unfit := [name for name in _NOT_FOR_AGENTS if getattr(task, name)]:
            raise InputError(f"The kind terminal takes no {unfit[0]!r}: each task's own tests score it.")
        environment = task.environment or harbor.default_environment()
        harbor.check(environment, [each for top in task.given_splits for each in task_folders(top)])
        resources = {"environment": environment} | ({"processes": "kept"} if task.keep_processes else {})
        details = task.model_dump(include={"turns", "commands"}, exclude_none=True)
        return info.model_copy(update={"resources": resources, "details": details})

    async def play(self, row: Row, bench: Bench, act: Act) -> tuple[Outcome, Grade]:
        return await play(row, bench.info, act)

    async def use_tool(self, name: str, arguments: dict[str, Any], inputs: dict[str, Any], bench: Bench) -> Any:
        raise HarnessError("tool", "there is a shell only in run(), not in learn()")

    def instruction(self, info: TaskInfo) -> str:
        return (
            f"{info.description} You do a task in a Linux shell, alone. Only the state that you leave counts.".strip()
        )

    def baseline(self, info: TaskInfo, prompt: str | None) -> Recipe:
        return TerminalRecipe(prompt=prompt, **info.details)

    def moves(self, recipe: TerminalRecipe, seen: Seen) -> Iterator[Move[Any]]:
        return terminal_moves(recipe, seen)


KIND = Terminal()
