"""What a shipped harness gets from its user: tools, databases and each example's inputs."""

import ast
import os
from collections.abc import Mapping
from typing import Any

from momha.base.errors import InputError
from momha.base.storage import PathLike
from momha.deploy.contents import Bundle, Essentials
from momha.sandbox import guard
from momha.tasks import kinds, own_code
from momha.tasks.conversations import as_conversation
from momha.tasks.flattening import with_inputs
from momha.tasks.rows import clean_cell
from momha.tasks.task import OwnFunction, TaskInfo, ToolInfo

Example = Mapping[str, Any] | str


def tools_used(bundle: Bundle[Essentials]) -> list[ToolInfo]:
    quoted = {node.value for node in ast.walk(guard.parse(bundle.program.source)) if isinstance(node, ast.Constant)}
    return [tool for tool in bundle.manifest.task.tools if tool.name in quoted]


def supply(bundle: Bundle[Essentials], tools: list[OwnFunction] | None, databases: PathLike | None) -> TaskInfo:
    """The task as it runs here. The manifest stays as it is, as it may be written again."""
    task = bundle.manifest.task.model_copy(deep=True)
    # Never from the manifest: a tool runs unconfined, and a folder must not be able to name one.
    given = {tool.name: tool.reference for tool in map(own_code.describe_tool, tools or ())}
    for tool in tools_used(bundle):
        if tool.reference and tool.name not in given:
            raise InputError(f"This harness uses your tool {tool.name}. Pass it in tools=[...], or with --tool.")
    task.tools = [tool for tool in task.tools if not tool.reference or tool.name in given]
    for tool in task.tools:
        tool.reference = tool.reference and given[tool.name]
    if databases is not None:
        task.resources["databases"] = os.path.abspath(databases)
    if (place := task.resources.get("databases")) and not os.path.exists(place):
        raise InputError(f"There is no database file or folder {place}. Name it with databases= or --databases.")
    return task


def inputs_of(example: Example, task: TaskInfo) -> dict[str, Any]:
    """As the search gave them. Other columns never reach the harness."""
    takes = f"This harness takes: {', '.join(task.inputs)}."
    if not isinstance(example, str | Mapping):
        raise InputError(f"An example is a text, or the inputs by name, not a {type(example).__name__}. {takes}")
    given = {task.inputs[0]: example} if isinstance(example, str) else with_inputs(example, task)
    if task.conversation and task.conversation in given:
        given[task.conversation] = as_conversation(given[task.conversation])
    given = kinds.get(task.kind).complete(given, task)
    if missing := [name for name in task.inputs if name not in given]:
        raise InputError(f"The example lacks the input {missing[0]!r}. {takes}")
    return {name: clean_cell(given[name]) for name in task.inputs}
