"""The kinds of task by name: the built-in ones, each a package with a `KIND` that loads on use, and a user's own.

A user's kind is named by a reference to its code, as a scorer is. That name is what a run and an export store.
"""

import inspect
import sys
from collections.abc import Iterator, Sequence
from importlib import import_module
from pathlib import Path
from statistics import fmean
from typing import Any, NoReturn

import numpy as np

from momha.base import plugins, trust
from momha.base.files import digest
from momha.data.files import Record
from momha.data.task import Task, TaskInfo, part_of
from momha.errors import InputError
from momha.kinds.base import Kind
from momha.kinds.metrics import Metric, mean_score

DEFAULT = "classify"
# In the order in which they are asked whether a task is theirs.
NAMES = (
    *("terminal", "assist", "safety", "sql", "code", "entities", "extract"),
    *("choice", "multilabel", "verify", "math", "text", DEFAULT),
)
OWN_SCORE = "score"  # The metric's name under a scorer of the user's.
_SAMPLE = 200
_ROLE = "kind_is_for"  # A key of `TaskInfo.resources`.
_loaded: dict[str, Kind] = {}


def get(name: str) -> Kind:
    """Return the kind with this name.

    A name may come from someone else's file, so a user's kind is loaded only if it was registered or approved.
    Otherwise a stand-in is returned, which serves to read a run and refuses to do more.
    """
    if name in _loaded:
        return _loaded[name]
    if name in NAMES:
        _loaded[name] = import_module(f"{__name__}.{name}").KIND
    elif not is_own(name):
        raise InputError(f"Unknown kind {name!r}. Known: {', '.join(sorted(NAMES))}. Name your own as FILE.py:NAME.")
    elif plugins.is_lost(name):
        own = name.rpartition(":")[2]
        return _Unavailable(f"The kind {own} was given from Python. First call momha.register_kind({own}(...)).")
    elif plugins.runs_code(name) and not (trust.trusts_all() or trust.is_allowed(plugins.permission(name))):
        return _Unavailable(f"The kind {name} is code that you have not approved. If you trust it, give --trust once.")
    else:
        try:
            _loaded[name] = _checked(plugins.load(name))
        except InputError as error:
            return _Unavailable(f"The task needs the kind {name}. {error}")
    return _loaded[name]


def register_kind(kind: Kind | type[Kind] | str) -> str:
    """Make a kind of your own known to this process, and return the name that a run stores for it.

    Give a subclass of `Kind`, an object of one, `FILE.py:NAME` or `package.module:NAME`. Whatever you pass as `kind=`
    is registered for you. Call this yourself only to resume a run or load an export in a new process, if its kind
    cannot be imported: it was defined in a script or a notebook, or it is an object with settings of its own.
    """
    if isinstance(kind, str) and not is_own(kind):
        return kind
    if isinstance(kind, str) and plugins.runs_code(reference := plugins.absolute(kind)):
        _loaded[reference] = _checked(plugins.load(reference))
        return reference
    own = _checked(plugins.load(kind) if isinstance(kind, str) else kind)
    module, name = type(own).__module__, type(own).__name__
    if module != "__main__" and not vars(own) and getattr(sys.modules.get(module), name, None) is type(own):
        file = Path(getattr(sys.modules[module], "__file__", None) or "")
        # A lone file beside a script cannot be imported from anywhere else.
        is_lone = "." not in module and file.name == f"{module}.py" and "site-packages" not in file.parts
        reference = f"{file.resolve() if is_lone else module}:{name}"
    else:  # An equal object gets the same reference in any process.
        reference = plugins.register(own, f"object:{digest([module, repr(vars(own))])[:16]}:{name}")
    _loaded[reference] = own
    return reference


def is_own(name: str) -> bool:
    """Return whether this names a user's kind, and not a built-in one."""
    return ":" in name


def only_grades(info: TaskInfo) -> bool:
    """Return whether the task's kind is a user's that a shipped harness can do without."""
    return info.resources.get(_ROLE) == "grading"


def with_role(info: TaskInfo) -> TaskInfo:
    """Return the task, marked for `only_grades` if its kind has no part in running a harness."""
    kind = get(info.kind)
    has_part = type(kind).complete is not Kind.complete or kind.tools or kind.paths or kind.takes_messages
    if not is_own(info.kind) or has_part or kind.episodic:
        return info
    return info.model_copy(update={"resources": info.resources | {_ROLE: "grading"}})


def require(name: str) -> None:
    """Raise an InputError with the cause if a user's kind cannot be loaded here."""
    if isinstance(kind := get(name), _Unavailable):
        kind.refuse()


def permissions(info: TaskInfo) -> Iterator[trust.Permission]:
    """Yield what a stored task asks of its user for its kind: to run its code, unless this process has it already."""
    for name in dict.fromkeys(part.kind for part in (info, *info.parts)):
        if is_own(name) and name not in _loaded and plugins.runs_code(name):
            yield plugins.permission(name)


def infer(task: Task, records: list[Record], target: str | None) -> str:
    """Return the name of the first built-in kind that recognises these records."""
    sample = records[:: len(records) // _SAMPLE + 1]
    return next((name for name in NAMES if get(name).recognises(task, sample, target)), DEFAULT)


def metric(info: TaskInfo, row_ids: Sequence[str]) -> Metric:
    """Return the task's metric for the marks of these rows, in this order. Each data set weighs the same."""
    if parts := metrics_by_part(info, row_ids).values():
        return lambda marks: fmean(part(marks) for part in parts)
    return _plain_metric(info)


def metrics_by_part(info: TaskInfo, row_ids: Sequence[str]) -> dict[str, Metric]:
    """Return each data set's own metric, which picks its rows from the marks of all."""
    names = np.array([part_of(row_id) for row_id in row_ids])

    def only(part: TaskInfo) -> Metric:
        own, whole = names == part.name, _plain_metric(part)
        return lambda marks: whole(marks[own])

    return {part.name: only(part) for part in info.parts if part.name in names}


def _plain_metric(info: TaskInfo) -> Metric:
    if info.scorer:
        return mean_score
    kind = get(info.kind)
    if isinstance(kind, _Unavailable) and info.metric not in kind.metrics:
        kind.refuse()
    return kind.metrics[info.metric]


def _checked(given: object) -> Kind:
    """Return a user's kind as an object, or say what is wrong with it."""
    name = getattr(given, "__name__", type(given).__name__)
    if isinstance(given, type) and issubclass(given, Kind):
        try:
            given = given()
        except Exception as error:
            raise InputError(f"The kind {name} cannot be made: {error}. Give an object of it instead.") from error
    if not isinstance(given, Kind):
        raise InputError(f"{name} is not a kind. Write a subclass of momha.Kind.")
    if given.folder and not (Path(given.folder).is_absolute() and Path(given.folder).is_dir()):
        raise InputError(f"The folder of the kind {name} must exist, and be whole, as in Path(__file__).parent / 'x'.")
    if not inspect.iscoroutinefunction(given.grade):
        raise InputError(f"In the kind {name}, write: async def grade(self, prediction, row, context)")
    return given


class _Unavailable(Kind):
    """Stands in for a user's kind that cannot be loaded here."""

    def __init__(self, reason: str) -> None:
        self._reason = reason

    def refuse(self, *_: Any, **__: Any) -> NoReturn:
        """Raise an InputError that says why the kind is unavailable."""
        raise InputError(self._reason)

    read = describe = complete = grade = use_tool = baseline = refuse
    guard: Any = property(refuse)  # Each harness is checked before it runs, so this comes before any paid call.
