"""Terminal agents: the harness works in a Harbor environment, and the task's own tests give the score."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import model_validator

from momha.base.trust import Permission
from momha.data.files import Record
from momha.data.files.harbor_tasks import INSTRUCTION, TASK, task_folders
from momha.data.task import Row, Task, TaskInfo
from momha.errors import HarnessError, InputError
from momha.kinds.base import Act, Cells, Example, Grade, GradingContext, Kind
from momha.kinds.recipes import Evidence, Move, Recipe, general_moves
from momha.kinds.terminal import harbor
from momha.kinds.terminal.defaults import TURNS, is_terminal, task_permissions
from momha.kinds.terminal.episodes import SHELL, play
from momha.sandbox.protocol import Outcome

_NOT_FOR_AGENTS = ("scorer", "online", "corpus", "safety", "probes", "target")
_SNAPSHOT_TOKENS, _PLAN_TOKENS = 150, 100
_LEAST_OUTPUT, _LEAST_CONTEXT = 2000, 12_000


class TerminalRecipe(Recipe):
    """The choices in a terminal agent."""

    commands: Literal["tools", "text"] = "tools"
    turns: int = TURNS
    output_characters: int = 30_000
    context_characters: int = 100_000
    checklist: bool = True
    bootstrap: bool = False
    plans: bool = False
    stops_repeats: bool = False

    @model_validator(mode="after")
    def _needs_no_answers(self) -> Self:
        if self.examples or self.lessons:
            raise InputError("A terminal task has no answers to learn from. Name zero-shot or environment-bootstrap.")
        return self


class Terminal(Kind):
    """Each row is a folder with one Harbor task."""

    guard = "strict"
    episodic = True
    needs_answer = False
    own_columns = (TASK,)
    tools = (SHELL,)
    recipe = TerminalRecipe
    harnesses: Mapping[str, dict[str, Any]] = {"environment-bootstrap": {"bootstrap": True}}

    def recognises(self, task: Task, records: list[Record], target: str | None) -> bool:
        """Take a folder of Harbor tasks."""
        return is_terminal(task)

    def read(self, cells: Cells, task: Task) -> Example:
        """Read the instruction. The task's folder and its hash are the reference."""
        if not all(map(task_folders, task.given_splits)):
            raise InputError("The kind terminal takes folders of Harbor tasks, each task with its task.toml")
        return Example({INSTRUCTION: cells.record[INSTRUCTION].strip()}, "", cells.record[TASK])

    def describe(self, info: TaskInfo, task: Task, visible: list[Row]) -> TaskInfo:
        """Check that Harbor takes every task, and note the environment."""
        if unfit := [name for name in _NOT_FOR_AGENTS if getattr(task, name)]:
            raise InputError(f"The kind terminal takes no {unfit[0]!r}: each task's own tests score it.")
        environment = task.environment or harbor.default_environment()
        harbor.check(environment, [each for top in task.given_splits for each in task_folders(top)])
        resources = {"environment": environment} | ({"processes": "kept"} if task.keep_processes else {})
        details = task.model_dump(include={"turns", "commands"}, exclude_none=True)
        return info.model_copy(update={"resources": resources, "details": details})

    def permissions(self, info: TaskInfo, rows: list[Row]) -> Iterator[Permission]:
        """Ask before building and running the tasks in an environment that does not confine them."""
        for part in info.each_part():
            if environment := part.resources.get("environment"):
                yield from task_permissions(environment, [Path(row.reference["folder"]) for row in rows])

    async def play(self, row: Row, context: GradingContext, act: Act) -> tuple[Outcome, Grade]:
        """Run one episode, or several if the machine fails."""
        return await play(row, context.info, act)

    async def use_tool(
        self, name: str, arguments: dict[str, Any], inputs: dict[str, Any], context: GradingContext
    ) -> Any:
        """Refuse, as the shell belongs to an episode."""
        raise HarnessError("tool", "there is a shell only in run(), not in learn()")

    def instruction(self, info: TaskInfo) -> str:
        """Say that only the machine's state counts."""
        return (
            f"{info.description} You do a task in a Linux shell, alone. Only the state that you leave counts.".strip()
        )

    def baseline(self, info: TaskInfo, prompt: str | None) -> Recipe:
        """Start from the user's turns and form of commands."""
        return TerminalRecipe(prompt=prompt, **info.details)

    def moves(self, recipe: TerminalRecipe, seen: Evidence) -> Iterator[Move]:
        """Yield its own moves, and then the general ones."""
        yield from _terminal_moves(recipe, seen)
        yield from general_moves(recipe, seen, without=("then-", "first-"))  # An episode has no one confidence.


def _terminal_moves(recipe: TerminalRecipe, seen: Evidence) -> Iterator[Move]:
    errors, rows = seen.errors(), max(len(seen.rows), 1)

    def noted(name: str) -> list[int]:
        return [count for row in seen.rows if isinstance(count := row.notes.get(name), int)]

    def failed_with(name: str) -> int:
        return seen.errors(where=lambda row: row.notes.get(name))

    turns = max(sum(noted("turns")) / rows, 1)
    if not recipe.bootstrap:
        why = f"{errors} tasks fail, and each starts blind. Put a snapshot of the machine into the first prompt."
        yield Move("environment-bootstrap", recipe.but(bootstrap=True), why, 0.4 * errors, _SNAPSHOT_TOKENS * turns)
    if recipe.commands == "tools":
        idle = seen.errors(where=lambda row: row.notes.get("commands") == 0)
        why = f"In {idle} failed tasks the model ran no command. Ask for commands in plain text."
        yield Move("plain-text-commands", recipe.but(commands="text"), why, 0.6 * idle)
    if not recipe.plans:
        why = f"{errors} tasks fail. Have the model list the requirements before its first command."
        yield Move("plan-first", recipe.but(plans=True), why, 0.1 * errors, _PLAN_TOKENS * turns)
    if not recipe.stops_repeats:
        why = f"{sum(noted('repeats'))} commands repeat the last one, with the same output. Warn once, then stop."
        saved = seen.tokens / turns * sum(noted("repeats")) / rows
        yield Move("stop-repeats", recipe.but(stops_repeats=True), why, 0.2 * failed_with("repeats"), -saved / 2)
    if recipe.turns == seen.info.details.get("turns", TURNS):
        cut = failed_with("out_of_turns")
        why = f"{cut} failed tasks ran out of turns. Allow twice as many."
        yield Move("more-turns", recipe.but(turns=2 * recipe.turns), why, 0.15 * cut, 2 * seen.tokens * cut / rows)
    if recipe.checklist:
        heeded = sum(row.score == 1 and bool(row.notes.get("after_checklist")) for row in seen.rows)
        why = f"The checklist costs a turn, and {heeded} solved tasks ran a command after it. Drop it."
        yield Move("no-checklist", recipe.but(checklist=False), why, -0.5 * heeded, -seen.tokens / turns)
    cap, window = recipe.output_characters // 4, recipe.context_characters // 2
    if cap >= _LEAST_OUTPUT:
        long = sum(size > cap for size in noted("longest_output"))
        why = f"In {long} tasks an output of over {cap:,} characters is read again in each turn. Cut it there."
        yield Move("shorter-output", recipe.but(output_characters=cap), why, 0, -0.3 * seen.tokens * long / rows)
    if window >= _LEAST_CONTEXT:
        long = sum(size > window for size in noted("longest_prompt"))
        why = f"In {long} tasks the prompt grew past {window:,} characters. Drop old turns from there on."
        smaller = recipe.but(context_characters=window)
        yield Move("shorter-context", smaller, why, 0.3 * seen.errors("tokens"), -0.3 * seen.tokens * long / rows)


KIND = Terminal()
