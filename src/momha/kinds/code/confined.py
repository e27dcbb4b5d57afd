"""The harness that runs in both confined processes: one holds the tests, the other the solution.

It is sent as text, so it imports only the standard library. The two sides exchange JSON. Data is copied, and any
other object stays where it is, behind a handle. The tests' side trusts nothing that it receives.
"""

import __future__

import ast
import builtins
import datetime
import io
import json
import operator
import os
import re
import reprlib
import resource
import signal
import sys
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from types import ModuleType, SimpleNamespace
from typing import Any, NoReturn

_TESTS, _SOLUTION = "<tests>", "<solution>"
_COLLECTIONS: dict[str, Any] = {kind.__name__: kind for kind in (list, tuple, set, frozenset, deque)}
_TYPES = {kind.__name__: kind for kind in (bool, int, float, complex, str, bytes, dict, *_COLLECTIONS.values())}
# How each is written, and read back. A subclass is written as its base, and so loses its own idea of equality.
_SCALARS: dict[Any, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    int: (hex, lambda text: int(text, 16)),
    complex: (complex.__repr__, complex),
    bytes: (bytes.hex, bytes.fromhex),
    bytearray: (bytearray.hex, bytearray.fromhex),
    range: (lambda value: [value.start, value.stop, value.step], lambda parts: range(*parts)),
    Decimal: (str, Decimal),
    Fraction: (str, Fraction),
    datetime.timedelta: (lambda span: [span.days, span.seconds, span.microseconds], lambda p: datetime.timedelta(*p)),
    **{kind: (kind.isoformat, kind.fromisoformat) for kind in (datetime.datetime, datetime.date, datetime.time)},
}
_READERS = {kind.__name__: read for kind, (_, read) in _SCALARS.items()}
_STARTS_A_RUNNER = re.compile(r"\b(?:unittest|pytest)\.main\(")
_MOST_CHECKED_COMPARISONS = 20
_BRIEF = reprlib.Repr()
_BRIEF.maxstring = _BRIEF.maxother = 200
_BRIEF.maxlist = _BRIEF.maxtuple = _BRIEF.maxdict = _BRIEF.maxset = 20


class _Ended(BaseException):
    """The other process is gone. Not an Exception, which a test may be waiting for."""


class _NoInput(BaseException):
    """Not an Exception, after which a loop may ask again for ever."""


class _NoStdin(io.TextIOBase):
    def read(self, *_: object) -> NoReturn:
        raise _NoInput

    readline = read
    buffer = property(lambda self: self)


class _Remote:
    """An object of the other side's. It is never asked how it compares with data."""

    _side: "_Side"
    _handle: int
    _is_class = False  # By the name that the tests know it by.
    _origin: tuple[str, "_Remote", tuple[Any, ...], dict[str, Any]] | None = None  # How a class gave it.

    def __init__(self, side: "_Side", handle: int) -> None:
        vars(self).update(_side=side, _handle=handle)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        return self._asked("call", arguments, keywords)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return self._asked("get", (name,), {})

    def _asked(self, action: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        value = self._side.ask(action, self, *arguments, **keywords)
        if self._is_class and isinstance(value, _Remote):
            vars(value)["_origin"] = (action, self, arguments, keywords)
        return value

    def __setattr__(self, name: str, value: Any) -> None:
        self._side.ask("set", self, name, value)

    def __getitem__(self, key: Any) -> Any:
        return self._side.ask("get-item", self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        self._side.ask("set-item", self, key, value)

    def __iter__(self) -> Iterator[Any]:
        iterator = self._side.ask("iter", self)
        while step := self._side.ask("next", iterator):
            yield step[0]

    def __next__(self) -> Any:
        return next(iter(self._side.ask("next", self)))

    def __len__(self) -> int:
        return int(self._side.ask("len", self))

    def __bool__(self) -> bool:
        return self._side.ask("bool", self) is True

    def __str__(self) -> str:
        return str(self._side.ask("str", self))

    def __repr__(self) -> str:
        return "<an object that is not plain data>"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _Remote) or self._side.ask("equal", self, other) is not True:
            return False
        self._side.found_equal += [(self, other), (other, self)]
        return True

    def __hash__(self) -> int:
        return self._handle


def _step(iterator: Iterator[Any]) -> list[Any]:
    for item in iterator:
        return [item]
    return []


class _Side:
    """One end of the exchange. `actions` are all that the other end can have done here."""

    def __init__(self, client: Any, actions: dict[str, Callable[..., Any]], copies_instances: bool = False) -> None:
        self._client, self._actions, self._copies_instances = client, actions, copies_instances
        self._lent: dict[int, Any] = {}
        self._handles: dict[int, int] = {}
        self.returned: list[Any] = []  # What the latest call gave.
        self.raised: Exception | None = None
        self.found_equal: list[tuple[_Remote, _Remote]] = []  # On the other side's word.

    def ask(self, action: str, /, *arguments: Any, **keywords: Any) -> Any:
        kind, *said = self.exchange(["do", action, self._write(arguments), self._write(keywords)])
        if kind == "raised":
            name, message = said
            known = getattr(builtins, name, None)
            usable = isinstance(known, type) and issubclass(known, Exception) and known is not StopIteration
            # StopIteration would quietly end a test's loop.
            base: Any = known if usable else RuntimeError
            self.raised = base.__new__(base)
            self.raised.args = (str(message),)
            raise self.raised
        value, changed = map(self._read, said)
        for at, contents in changed.items():
            _refill([*arguments, *keywords.values()][at], contents)
        self.returned = [value] if action == "call" else []
        return value

    def exchange(self, message: list[Any]) -> Any:
        """Sends it, and serves the other end until that answers."""
        while True:
            text = self._client.tool("exchange", message=json.dumps(message))
            if text is None:
                raise _Ended
            said = json.loads(text)
            if said[0] != "do":
                return said
            message = self._serve(*said[1:])

    def _serve(self, action: str, written_arguments: Any, written_keywords: Any) -> list[Any]:
        try:
            arguments, keywords = self._read(written_arguments), self._read(written_keywords)
            given = enumerate([*arguments, *keywords.values()])
            before = [(at, each, self._write(each)) for at, each in given if isinstance(each, list | dict | set)]
            value = self._actions[action](*arguments, **keywords)
            changed = {at: each for at, each, was in before if self._write(each) != was}
            return ["gave", self._write(value), self._write(changed)]
        except Exception as error:  # noqa: BLE001 - it is raised again on the other side
            known = next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins")
            return ["raised", known.__name__, str(error)[:500]]

    def _write(self, value: Any) -> Any:
        if isinstance(value, _Remote):
            return ["yours", value._handle]
        if value is None or isinstance(value, bool | float | str) or (type(value) is int and abs(value) < 2**63):
            return value
        if isinstance(value, dict):
            return ["dict", [[self._write(key), self._write(item)] for key, item in value.items()]]
        for name, kind in _COLLECTIONS.items():
            if isinstance(value, kind):
                return [name, [self._write(item) for item in value]]
        for kind, (write, _) in _SCALARS.items():
            if isinstance(value, kind):
                return [kind.__name__, write(value)]
        if any(value is kind for kind in _TYPES.values()):
            return ["type", value.__name__]
        if type(value).__module__ == "numpy" and hasattr(value, "tolist"):
            return self._write(value.tolist())
        if self._copies_instances and hasattr(value, "__dict__") and not callable(value):
            return ["instance", self._write(vars(value))]
        handle = self._handles.setdefault(id(value), len(self._handles))
        self._lent[handle] = value
        return ["mine", handle]

    def _read(self, written: Any) -> Any:
        if not isinstance(written, list):
            return written
        tag, body = written
        match tag:
            case "yours":
                return self._lent[body]
            case "mine":
                return _Remote(self, int(body))
            case "type":
                return _TYPES[body]
            case "instance":
                return SimpleNamespace(**self._read(body))
            case "dict":
                return {self._read(key): self._read(item) for key, item in body}
        return _COLLECTIONS[tag]([self._read(item) for item in body]) if tag in _COLLECTIONS else _READERS[tag](body)


def _refill(container: Any, contents: Any) -> None:
    """Return what a function did to its argument in place."""
    if isinstance(container, list):
        container[:] = contents
    elif isinstance(container, dict | set):
        container.clear()
        container.update(contents)


def _equals_anything(side: _Side, value: _Remote, expected: _Remote) -> bool:
    """Return whether what equalled `Point(1, 2)` also equals a Point with either number changed, so that it proves
    nothing.
    """
    with suppress(Exception):  # A class that refuses the other values tells them apart.
        if side.ask("equal", value, None) is True:
            return True
    if expected._origin is None:
        return False
    action, owner, arguments, keywords = expected._origin
    variants = [((*arguments[:at], new, *arguments[at + 1 :]), keywords) for at, new in _changes(enumerate(arguments))]
    variants += [(arguments, keywords | {name: new}) for name, new in _changes(keywords.items())]
    with suppress(Exception):
        others = (side.ask(action, owner, *given, **named) for given, named in variants)
        return bool(variants) and all(side.ask("equal", value, other) is True for other in others)
    return False


def _changes(arguments: Iterable[tuple[Any, Any]]) -> Iterator[tuple[Any, Any]]:
    """For each argument that is plain data, a clearly different value."""
    for place, value in arguments:
        if isinstance(value, bool):
            yield place, not value
        elif isinstance(value, int | float):
            yield place, value + abs(value) + 101
        elif isinstance(value, str):
            yield place, f"x{value}7"
        elif type(value) in (list, tuple):
            yield place, type(value)([*value, 101])


def _run(source: str, file: str) -> dict[str, Any]:
    module = sys.modules.setdefault(file.strip("<>"), ModuleType(file.strip("<>")))
    exec(compile(source, file, "exec", dont_inherit=True), vars(module))
    return vars(module)


def _load(program: str, names: list[str]) -> dict[str, Any]:
    """Runs a solution, and goes on past what is only a demonstration.

    That is a statement that asks for input or follows one, or that fails once the tests' names are defined.
    """
    flags = compile(program, _SOLUTION, "exec", dont_inherit=True).co_flags & __future__.annotations.compiler_flag
    scope, lacks_input = _run("", _SOLUTION), False
    for statement in ast.parse(program).body:
        try:
            exec(compile(ast.Module([statement], []), _SOLUTION, "exec", flags, dont_inherit=True), scope)
        except _NoInput:
            lacks_input = True
        except (Exception, SystemExit):
            if not (lacks_input or scope.keys() >= set(names)):
                raise
    return scope


def _solve(client: Any, program: str) -> None:
    def load(names: list[str]) -> dict[str, Any]:
        sys.stdin = _NoStdin()
        defined = _load(program, names)
        sys.stdin = io.StringIO()
        return {name: defined[name] for name in names if name in defined}

    actions: dict[str, Callable[..., Any]] = {"load": load, "call": operator.call, "iter": iter, "next": _step}
    actions |= {"get": getattr, "set": setattr, "get-item": operator.getitem, "set-item": operator.setitem}
    actions |= {"len": len, "bool": bool, "str": str, "equal": lambda one, other: bool(one == other)}
    _Side(client, actions).exchange(["ready"])


def _test(client: Any, helpers: str, tests: str, names: list[str]) -> dict[str, Any]:
    # No attribute of the tests' objects can be read: that would lead to their frames.
    side = _Side(client, {"call": operator.call, "iter": iter, "next": _step}, copies_instances=True)
    loaded = False
    try:
        defined = dict(side.ask("load", names))
        loaded = True
        if missing := [name for name in names if name not in defined]:
            return {"fault": "missing-name", "why": f"The code does not define {missing[0]}.", "at": ""}
        for name in names:
            if name[0].isupper() and isinstance(defined[name], _Remote):
                vars(defined[name])["_is_class"] = True
        scope = _run(helpers, _TESTS)
        scope.update({name: defined[name] for name in names})
        if not _STARTS_A_RUNNER.search(tests):  # Asserts may stand under `if __name__ == "__main__"`.
            scope["__name__"] = "__main__"
        _run(tests, _TESTS)
        # Only now, so that the further objects change nothing that a test sees.
        if any(_equals_anything(side, *pair) for pair in side.found_equal[:_MOST_CHECKED_COMPARISONS]):
            return {"fault": "wrong", "why": "Its objects are equal whatever they hold.", "at": ""}
    except BaseException as error:  # noqa: BLE001 - whatever ends the tests early is a failure
        if isinstance(error, AssertionError) and error is not side.raised:
            fault, why = "wrong", "".join(f"The last call gave {_BRIEF.repr(value)}" for value in side.returned)
        else:
            fault = "syntax-error" if isinstance(error, SyntaxError) and not loaded else "exception"
            why = f"{type(error).__name__}: {error.args[0] if error is side.raised else error}"
        return {"fault": fault, "why": why, "at": _statement(tests, error)}
    return {"fault": None, "why": "", "at": ""}


def _statement(tests: str, error: BaseException) -> str:
    """Return the innermost assert that was running, or else the innermost statement."""
    lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == _TESTS]
    statements = [node for node in ast.walk(ast.parse(tests)) if isinstance(node, ast.stmt)]
    running = [node for line in lines for node in statements if node.lineno <= line <= (node.end_lineno or 0)]
    asserts = [ast.Assert(node.test, None) for node in running if isinstance(node, ast.Assert)]
    return ast.unparse((asserts or running)[-1]) if running else ""


class _Discard(io.TextIOBase):
    def write(self, text: str) -> int:
        return len(text)


class Harness:
    """One side of a test run, in the form that the sandbox runs."""

    def __init__(self, client: Any, config: object = None) -> None:
        self._client = client

    def run(self, job: dict[str, Any]) -> dict[str, Any]:
        """Do one side's job."""
        sys.stdin, sys.stdout, sys.stderr = io.StringIO(), _Discard(), _Discard()
        # Processor time, so that a busy machine changes no score.
        signal.signal(signal.SIGXCPU, self._time_out)
        _, hard = resource.getrlimit(resource.RLIMIT_CPU)
        resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + job["seconds"], hard))
        sys.set_int_max_str_digits(0)
        if "program" in job:
            _solve(self._client, job["program"])
            return {"prediction": None}
        return {"prediction": _test(self._client, job["helpers"], job["tests"], job["names"])}

    def _time_out(self, *_: object) -> None:
        self._client.note(timed_out=True)
        os._exit(0)
