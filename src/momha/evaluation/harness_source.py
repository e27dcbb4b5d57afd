"""Turning what a user gives as a harness into source: a file, a function, a class or a loaded export.

A harness always runs confined, from its source. So a function is written out with all that it refers to.
"""

import ast
import builtins
import inspect
import linecache
import math
import os
import re
import symtable
import sys
import textwrap
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from momha.base.files import read_harness
from momha.errors import InputError
from momha.options import HarnessLike

# What a function's parameter of one of these names gets, unless the task has an input of that name.
_SUPPLIED = {"client": "self.client", "config": "self.config", "example": "example", "examples": "self.examples"}
_AROUND_FUNCTION = """class Harness:
    def __init__(self, client, config=None):
        self.client, self.config = client, config
{learn}
    def run(self, example):
        result = {call}
        return result if isinstance(result, dict) and "prediction" in result else {{"prediction": result}}"""
_LEARN = """
    def learn(self, examples):
        self.examples = examples
"""
_TO_A_FILE = "Define it in a notebook cell or a .py file, or give the path of a harness file."


def source_of(harness: HarnessLike, inputs: Sequence[str] | None = None) -> str:
    """Return the source of a harness file, of a function or a class, or of an object that has one as `source`.

    A function's parameters are the task's `inputs` by name, and any of `client`, `config`, `example` and `examples`.
    It returns the prediction, or a result with one. A class is as a file's `Harness`, under any name.
    """
    if isinstance(harness, str | os.PathLike):
        return read_harness(Path(harness))
    is_function = inspect.isfunction(inspect.unwrap(harness))
    if not (is_function or isinstance(harness, type)):
        if isinstance(source := getattr(harness, "source", None), str):
            return source
        raise InputError(
            f"A harness is a file, a function, a class or a loaded export, not a {type(harness).__name__}. "
            "Give the class itself and not an object of it, or a plain function and not a method or a partial."
        )
    file, name = _HarnessFile(), name_of(harness)
    file.bind(name, harness, user=name)
    if is_function:
        return file.text(_around_function(name, harness, inputs))
    return file.text("" if name == "Harness" else f"class Harness({name}):\n    pass")


def name_of(harness: HarnessLike) -> str:
    """Return a short name for a harness: its file's, its function's or its class's."""
    if isinstance(harness, str | os.PathLike):
        return Path(harness).name
    name = getattr(harness, "__name__", "")
    return name if name.isidentifier() else "harness"


def _around_function(name: str, function: Callable[..., Any], inputs: Sequence[str] | None) -> str:
    """Return the source of a `Harness` that calls a function."""
    if inspect.iscoroutinefunction(function):
        raise InputError(
            f"{name} is async, and a harness is not. Write it with def; examples run at once all the same."
        )
    arguments = []
    for parameter in inspect.signature(function).parameters.values():
        key = parameter.name
        if parameter.kind == parameter.VAR_POSITIONAL:
            continue
        if parameter.kind == parameter.VAR_KEYWORD:
            named = list(inspect.signature(function).parameters)[:-1]
            arguments.append(f"**{{key: value for key, value in example.items() if key not in {named!r}}}")
            continue
        if key in _SUPPLIED and key not in (inputs or ()):
            value = _SUPPLIED[key]
        elif parameter.default is not parameter.empty:
            if inputs is None:
                arguments.append(f"**({{{key!r}: example[{key!r}]}} if {key!r} in example else {{}})")
            if key not in (inputs or ()):
                continue
            value = f'example["{key}"]'
        elif inputs is None or key in inputs:
            value = f'example["{key}"]'
        else:
            raise InputError(
                f"{name} takes {key}, which is not an input of this task. Name its parameters after the inputs "
                f"({', '.join(inputs)}), or take `example` for all of them. `client` calls the model."
            )
        arguments.append(value if parameter.kind == parameter.POSITIONAL_ONLY else f"{key}={value}")
    call = f"{name}({', '.join(arguments)})"
    return _AROUND_FUNCTION.format(learn=_LEARN if "self.examples" in call else "", call=call)


class _HarnessFile:
    """A harness file that is being put together. Each definition comes after those that it refers to."""

    def __init__(self) -> None:
        self._imports: set[str] = set()
        self._definitions: list[str] = []
        self._values: dict[str, object] = {}

    def text(self, last: str) -> str:
        """Return the file, with `last` at its end."""
        imports = sorted(self._imports, key=lambda line: ("__future__" not in line, line.startswith("from"), line))
        return "\n\n\n".join(filter(None, ["\n".join(imports), *self._definitions, last])) + "\n"

    def bind(self, name: str, value: object, user: str) -> None:
        """Write what gives `name` this value. `user` is the function or class that refers to it."""
        if name in self._values:
            if self._values[name] is not value:
                raise InputError(f"The harness uses the name {name} for two things. Rename the one that {user} uses.")
            return
        self._values[name] = value
        if isinstance(value, ModuleType):
            self._import_module(name, value, user)
        elif origin := _importable_as(value):
            module, own_name = origin
            self._imports.add(f"from {module} import {own_name}" + ("" if own_name == name else f" as {name}"))
        elif isinstance(value, type) or inspect.isfunction(inspect.unwrap(value)):  # type: ignore[arg-type]
            self._define(name, value)
        else:
            self._definitions.append(f"{name} = {self._literal(value, name, user)}")

    def _import_module(self, name: str, module: ModuleType, user: str) -> None:
        if not _is_installed(module):
            raise InputError(
                f"{user} uses your module {module.__name__}, which a confined harness cannot import. "
                f"Import what it needs by name, as in `from {module.__name__} import helper`, and that is copied."
            )
        if module.__name__ == name == "momha":
            self._imports.add("import momha.kit")
        else:
            self._imports.add(f"import {module.__name__}" + ("" if module.__name__ == name else f" as {name}"))

    def _define(self, name: str, value: Any) -> None:
        """Write a function or a class of the user's, after all that it refers to."""
        value = value if isinstance(value, type) else inspect.unwrap(value)
        own_name = value.__name__ if value.__name__.isidentifier() else name
        if own_name != name and own_name in self._values and self._values[own_name] is self._values[name]:
            self._definitions.append(f"{name} = {own_name}")
            return
        self._values.setdefault(own_name, self._values[name])
        definition = _Definition(value)
        text, scope = definition.text(own_name), definition.scope()
        if definition.has_lazy_annotations:
            self._imports.add("from __future__ import annotations")
        for used in _global_names(text, definition.has_lazy_annotations):
            if used == own_name or (used not in scope and hasattr(builtins, used)):
                continue
            if used not in scope:
                raise InputError(f"{own_name} uses {used}, which is not defined at the top level. Define it there.")
            self.bind(used, scope[used], own_name)
            self._import_submodules(scope[used], text)
        self._definitions.append(text if own_name == name else f"{text}\n\n\n{name} = {own_name}")

    def _import_submodules(self, package: object, text: str) -> None:
        """Write `import a.b` where the text has `a.b`, as importing a package need not import its modules."""
        if isinstance(package, ModuleType):
            for dotted in re.findall(rf"\b{re.escape(package.__name__)}\.\w+", text):
                if dotted in sys.modules:
                    self._imports.add(f"import {dotted}")

    def _literal(self, value: object, name: str, user: str) -> str:
        """Return an expression for plain data."""

        def listed(items: Any) -> list[str]:
            return [self._literal(item, name, user) for item in items]

        if isinstance(value, float) and not math.isfinite(value):
            return f'float("{value}")'
        if value is None or type(value) in (str, bytes, bool, int, float, complex, range):
            return repr(value)
        if type(value) is list:
            return f"[{', '.join(listed(value))}]"
        if type(value) is tuple:
            return f"({''.join(f'{item}, ' for item in listed(value))})"
        if type(value) in (set, frozenset):  # Sorted, so that the source is the same in every process.
            return f"{type(value).__name__}([{', '.join(sorted(listed(value)))}])"
        if type(value) is dict:
            pairs = zip(listed(value), listed(value.values()), strict=True)
            return "{" + ", ".join(f"{key}: {item}" for key, item in pairs) + "}"
        if isinstance(value, re.Pattern):
            self._imports.add("import re")
            return f"re.compile({value.pattern!r}, {value.flags})"
        if isinstance(value, type | FunctionType) and value.__name__.isidentifier():
            if not (value.__module__ == "builtins" and hasattr(builtins, value.__name__)):
                self.bind(value.__name__, value, user)
            return value.__name__
        raise InputError(
            f"{user} uses {name}, which holds a {type(value).__name__}. That cannot be written as source, from which a "
            "harness runs. Build it inside the harness, or make it plain text, numbers, lists and dicts. "
            "Call the model through the parameter `client`, and give your own services as tools=."
        )


class _Definition:
    """The `def`, `lambda` or `class` that made one of the user's objects."""

    def __init__(self, value: Any) -> None:
        self._value = value
        self._functions = _methods(value) if isinstance(value, type) else [value]

    @property
    def has_lazy_annotations(self) -> bool:
        """Whether its file imports `annotations` from `__future__`."""
        return type(self.scope().get("annotations")).__module__ == "__future__"

    def scope(self) -> Mapping[str, Any]:
        """Return the values of the names that it can see: its module's, and those that it closes over."""
        module = sys.modules.get(self._value.__module__)
        scope = {base.__name__: base for base in getattr(self._value, "__bases__", ())}
        scope |= self._functions[0].__globals__ if self._functions else vars(module) if module else {}
        for function in self._functions:
            scope |= inspect.getclosurevars(function).nonlocals
        return scope

    def text(self, name: str) -> str:
        """Return its source as a statement at the top level. A lambda is assigned to `name`."""
        lines, node = self._found
        if isinstance(node, ast.Lambda):
            return f"{name} = {ast.unparse(node)}"
        if any(isinstance(each, ast.Nonlocal) for each in node.body):
            raise InputError(f"{name} changes a variable around it with nonlocal. Examples are independent: drop that.")
        start = min(each.lineno for each in [node, *node.decorator_list])
        text = textwrap.dedent("".join(lines[start - 1 : node.end_lineno])).rstrip()
        # Dedenting must not change a string of several lines.
        is_same = not text[0].isspace() and ast.dump(ast.parse(text).body[0]) == ast.dump(node)
        return text if is_same else ast.unparse(node)

    @cached_property
    def _found(self) -> tuple[list[str], ast.Lambda | ast.FunctionDef | ast.ClassDef]:
        """The lines of its file or cell, and its node in them. `inspect` finds no class of a notebook's."""
        name = self._value.__name__
        for lines, line in self._places():
            try:
                nodes = list(ast.walk(ast.parse("".join(lines))))
            except SyntaxError:
                continue
            found = [node for node in nodes if self._is_at(node, line)]
            if len(found) > 1 and name == "<lambda>":
                raise InputError("A line has several lambdas, so the harness's cannot be told. Define it with def.")
            if found:
                return lines, found[-1]  # type: ignore[return-value]
        raise InputError(f"Python has not kept the source of {name}, and a harness runs from its source. {_TO_A_FILE}")

    def _places(self) -> list[tuple[list[str], int | None]]:
        """Return the texts that may hold it, the likeliest first, each with a line inside it if one is known."""
        if self._functions:
            code, scope = self._functions[0].__code__, self._functions[0].__globals__
            return [(linecache.getlines(code.co_filename, scope), code.co_firstlineno)]
        module = sys.modules.get(self._value.__module__)
        if file := getattr(module, "__file__", None):
            return [(linecache.getlines(file), None)]
        cells = getattr(module, "In", ())  # IPython's history.
        return [(cell.splitlines(keepends=True), None) for cell in reversed(cells)]

    def _is_at(self, node: ast.AST, line: int | None) -> bool:
        name = self._value.__name__
        if isinstance(self._value, type):
            if not (isinstance(node, ast.ClassDef) and node.name == name):
                return False
            return line is None or node.lineno <= line <= (node.end_lineno or 0)
        if isinstance(node, ast.Lambda):
            return name == "<lambda>" and node.lineno == line
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name == name:
            return line in [each.lineno for each in [node, *node.decorator_list]]
        return False


def _methods(owner: type) -> list[FunctionType]:
    """Return the functions that were written in a class's body, and not generated for it."""
    members = (getattr(each, "fget", getattr(each, "__func__", each)) for each in vars(owner).values())
    functions = (inspect.unwrap(each) for each in members if inspect.isfunction(each))
    return [each for each in functions if each.__code__.co_qualname.startswith(f"{owner.__qualname__}.")]


def _global_names(text: str, has_lazy_annotations: bool) -> list[str]:
    """Return the names that a definition takes from its module."""
    future = "from __future__ import annotations\n" if has_lazy_annotations else ""
    top = symtable.symtable(future + text, "harness.py", "exec")
    names, tables = set(), [top]
    while tables:
        table = tables.pop()
        tables += table.get_children()
        for symbol in table.get_symbols():
            is_read = symbol.is_referenced() or (table is not top and symbol.is_declared_global())
            if is_read and symbol.is_global() and (table is top or not symbol.is_local()):
                names.add(symbol.get_name())
    return sorted(names - {"__name__"})


def _importable_as(value: object) -> tuple[str, str] | None:
    """Return the installed module and the name by which a value can be imported, if there are any."""
    home, name = getattr(value, "__module__", None), getattr(value, "__name__", None)
    if inspect.isbuiltin(value) and home is None:  # Such as random.random, a method of a hidden object.
        home = type(value.__self__).__module__
    if not (isinstance(home, str) and isinstance(name, str)):
        return None
    parts = home.lstrip("_").split(".")
    for depth in range(1, len(parts) + 1):  # The shortest path is the public one.
        module = sys.modules.get(".".join(parts[:depth]))
        if module and _is_installed(module) and getattr(module, name, None) is value:
            return module.__name__, name
    return None


def _is_installed(module: ModuleType) -> bool:
    """Return whether a module is Python's, momha's or an installed package's, and not the user's own."""
    top = module.__name__.partition(".")[0]
    if top == "__main__":
        return False
    folders = Path(getattr(module, "__file__", None) or "").parts
    return top in ("momha", *sys.stdlib_module_names) or "site-packages" in folders or "dist-packages" in folders
