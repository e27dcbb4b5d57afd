"""The user's own scorer and tools. A run stores a reference to each, and they run in this process."""

import asyncio
import inspect
import runpy
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

from momha.base.errors import InputError
from momha.base.storage import digest
from momha.tasks.task import OwnFunction, TaskInfo, ToolInfo

_OBJECT = "object:"
_objects: dict[str, Callable[..., Any]] = {}
_files: dict[tuple[Path, bytes], dict[str, Any]] = {}


def absolute(given: str) -> str:
    """`FILE.py:NAME` with the file's whole path. Nothing is run."""
    file, colon, name = given.rpartition(":")
    if not (colon and name.isidentifier()):
        raise InputError(f"Name a function as FILE.py:NAME, not {given!r}.")
    return f"{Path(file).expanduser().resolve()}:{name}"


def refer_to(given: OwnFunction) -> str:
    if not callable(given):
        find(reference := absolute(given))
        return reference
    reference = f"{_OBJECT}{uuid4().hex}:{getattr(given, '__name__', type(given).__name__)}"
    _objects[reference] = given
    return reference


def describe_tool(given: OwnFunction) -> ToolInfo:
    reference = refer_to(given)
    function, name = find(reference), reference.rpartition(":")[2]
    if not name.isidentifier():
        raise InputError("A tool needs a name, so define it with def.")
    # A default may be a key, and a harness and its proposer see this.
    shown = [
        each.name + "=..." * (each.default is not each.empty)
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
                _objects[stored] = find(given)


def references(info: TaskInfo) -> list[str]:
    """Those of the task's tools and scorers."""
    named = (each for part in info.each_part() for each in (*(tool.reference for tool in part.tools), part.scorer))
    return list(dict.fromkeys(filter(None, named)))


def files_to_run(info: TaskInfo) -> list[str]:
    """The references that `find` would run a file for."""
    return [each for each in references(info) if each not in _objects and not each.startswith(_OBJECT)]


def find_all(info: TaskInfo) -> None:
    """Load the task's functions, so that a missing one is reported before any call."""
    for reference in references(info):
        find(reference)


def fingerprint(function: Callable[..., Any]) -> str:
    """A hash that changes when the function's file does; for a function without a file, when its source does."""
    name = getattr(function, "__qualname__", type(function).__qualname__)
    with suppress(TypeError, OSError):
        return digest([name, Path(inspect.getfile(function)).read_text(errors="replace")])
    with suppress(TypeError, OSError):
        return digest([name, inspect.getsource(function)])
    return digest(name)


def find(reference: str) -> Callable[..., Any]:
    if reference in _objects:
        return _objects[reference]
    file, _, name = reference.rpartition(":")
    if reference.startswith(_OBJECT):
        raise InputError(f"The function {name} was given from Python. Pass it again, as scorer= or in tools=.")
    function: object = _names_in(Path(file)).get(name)
    if not callable(function):
        raise InputError(f"{file} has no function {name}.")
    return function


async def call(function: Callable[..., Any], /, *arguments: Any, **named: Any) -> Any:
    """A plain function runs on a thread of its own: a slow one holds up no other example, nor a stuck one the exit."""
    if inspect.iscoroutinefunction(function):
        return await function(*arguments, **named)
    done: Future[Any] = Future()

    def run() -> None:
        if done.set_running_or_notify_cancel():
            try:
                done.set_result(function(*arguments, **named))
            except BaseException as error:  # noqa: BLE001 - it is raised in the caller
                done.set_exception(
                    error if type(error) not in (SystemExit, StopIteration) else RuntimeError(repr(error))
                )

    threading.Thread(target=run, daemon=True).start()
    result = await asyncio.wrap_future(done)
    return await result if inspect.isawaitable(result) else result


def _names_in(file: Path) -> dict[str, Any]:
    try:
        key = file, file.read_bytes()
        if key not in _files:
            sys.path.append(str(file.parent))  # For the modules beside it.
            _files[key] = runpy.run_path(str(file), run_name=file.stem)
    except (Exception, SystemExit) as error:
        raise InputError(f"Cannot load {file}: {type(error).__name__}: {error}") from error
    return _files[key]
