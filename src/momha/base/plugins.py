"""Finding and calling a user's own code, by a reference that can be stored: `FILE.py:NAME` or `package.module:NAME`.

Such code runs in this process, unconfined. A reference in a stored file must be approved first: see `permission`.
"""

import asyncio
import inspect
import re
import runpy
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from importlib import import_module
from pathlib import Path
from typing import Any
from uuid import uuid4

from momha.base.trust import Permission
from momha.errors import InputError

_OBJECT = "object:"  # Begins a reference that holds only in the process that made it.
_IMPORT_PATH = re.compile(r"(?!.*\.py$)\w+(\.\w+)*")
_objects: dict[str, Any] = {}
_files: dict[tuple[Path, bytes], dict[str, Any]] = {}


def absolute(reference: str) -> str:
    """Return the reference with a file's whole path, so that it holds in any folder. Nothing is run."""
    place, colon, name = reference.rpartition(":")
    if not (colon and place and name.isidentifier()):
        raise InputError(f"Name your code as FILE.py:NAME or package.module:NAME, not {reference!r}.")
    if reference.startswith(_OBJECT) or _IMPORT_PATH.fullmatch(place):
        return reference
    return f"{Path(place).expanduser().resolve()}:{name}"


def beside(reference: str, folder: Path) -> str:
    """Return the reference as a file in `folder` means it."""
    if _IMPORT_PATH.fullmatch(reference.rpartition(":")[0]):
        return reference
    return str(folder / Path(reference).expanduser())


def load(reference: str) -> Any:
    """Return the object that a reference names. A file is run once, and again if it has changed."""
    if reference in _objects:
        return _objects[reference]
    place, _, name = absolute(reference).rpartition(":")
    if reference.startswith(_OBJECT):
        raise InputError(f"{name} was given from Python, so only that process had it. Pass it again.")
    try:
        names = vars(import_module(place)) if _IMPORT_PATH.fullmatch(place) else _run(Path(place))
    except (Exception, SystemExit) as error:
        raise InputError(f"Cannot load {place}: {type(error).__name__}: {error}") from error
    if name not in names:
        raise InputError(f"{place} defines no {name}.")
    return names[name]


def register(given: object, reference: str | None = None) -> str:
    """Make `load` find an object in this process, under a new reference or in place of a stored one."""
    reference = reference or f"{_OBJECT}{uuid4().hex}:{getattr(given, '__name__', type(given).__name__)}"
    _objects[reference] = given
    return reference


def is_lost(reference: str) -> bool:
    """Return whether a reference names an object that another process was given."""
    return reference.startswith(_OBJECT) and reference not in _objects


def runs_code(reference: str) -> bool:
    """Return whether `load` would run a file or import a module for this reference."""
    return reference not in _objects and not reference.startswith(_OBJECT)


def permission(reference: str) -> Permission:
    """Return what a stored file asks of its user when it holds this reference."""
    return Permission(f"run {reference} unconfined")


async def call(function: Callable[..., Any], /, *arguments: Any, **named: Any) -> Any:
    """Call a function of the user's, sync or async.

    A plain one gets a thread of its own, so a slow one holds up no other example, nor a stuck one the exit.
    """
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


def _run(file: Path) -> dict[str, Any]:
    key = file, file.read_bytes()
    if key not in _files:
        sys.path.append(str(file.parent))  # For the modules beside it.
        _files[key] = runpy.run_path(str(file), run_name=file.stem)
    return _files[key]
