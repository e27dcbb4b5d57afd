"""The user's own scorer, tools and kind. A run stores a reference to each, and they run in this process."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from momha.base import plugins
from momha.base.files import digest
from momha.data.task import OwnFunction, TaskInfo, ToolInfo
from momha.errors import InputError


def refer_to(given: OwnFunction) -> str:
    """Return a reference by which `find` gives this function. A named one is loaded now, to report any fault."""
    if callable(given):
        return plugins.register(given)
    find(reference := plugins.absolute(given))
    return reference


def describe_tool(given: OwnFunction) -> ToolInfo:
    """Return a tool's name, parameters and purpose, as a harness and its proposer see them."""
    reference = refer_to(given)
    function, name = find(reference), reference.rpartition(":")[2]
    if not name.isidentifier():
        raise InputError("A tool needs a name, so define it with def.")
    # A default may be a key, and a harness and its proposer see this.
    shown = [
        each.name if each.default is each.empty else f"{each.name}=..."
        for each in inspect.signature(function).parameters.values()
        if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
    ]
    purpose = " ".join((inspect.getdoc(function) or "").split())
    return ToolInfo(name=name, signature=f"({', '.join(shown)})", description=purpose, reference=reference)


def supply(info: TaskInfo, scorer: OwnFunction | None, tools: list[OwnFunction] | None) -> None:
    """Let these stand for a stored task's functions, in this process."""
    by_name = {tool.name: tool.reference for tool in map(describe_tool, tools or ())}
    for part in info.each_part():
        pairs = [(tool.reference, by_name.get(tool.name)) for tool in part.tools]
        for stored, given in [*pairs, (part.scorer, refer_to(scorer) if scorer else None)]:
            if stored and given:
                plugins.register(find(given), stored)


def references(info: TaskInfo) -> list[str]:
    """Return the references of the task's tools and scorers, and of its kind if that is the user's own."""
    named = []
    for part in info.each_part():
        named += [*(tool.reference for tool in part.tools), part.scorer, part.kind if ":" in part.kind else None]
    return list(dict.fromkeys(filter(None, named)))


def files_to_run(info: TaskInfo) -> list[str]:
    """Return the references that `find` would run a file for."""
    return [each for each in references(info) if plugins.runs_code(each)]


def find_all(info: TaskInfo) -> None:
    """Load the task's functions, so that a missing one is reported before any call."""
    for reference in references(info):
        find(reference)


def fingerprint(function: Callable[..., Any]) -> str:
    """Return a hash that changes with the function's file, or with its source if it has no file."""
    if isinstance(function, type):  # A class from a file that was run has no module to find its file by.
        function = next(filter(inspect.isfunction, vars(function).values()), function)
    name = getattr(function, "__qualname__", type(function).__qualname__)
    with suppress(TypeError, OSError):
        return digest([name, Path(inspect.getfile(function)).read_text(errors="replace")])
    with suppress(TypeError, OSError):
        return digest([name, inspect.getsource(function)])
    return digest(name)


def find(reference: str) -> Callable[..., Any]:
    """Return the function that a reference names."""
    name = reference.rpartition(":")[2]
    if plugins.is_lost(reference):
        raise InputError(
            f"{name} was given from Python. Pass it again, as scorer= or in tools=; or for a kind, first call "
            f"momha.register_kind({name})."
        )
    function: object = plugins.load(reference)
    if hasattr(function, "grade") and not callable(function):  # A kind, given as an object.
        return type(function)
    if not callable(function):
        raise InputError(f"{reference} is not a function.")
    return function
