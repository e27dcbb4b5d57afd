"""A problem's tests, made ready to run, and the start of a function that a problem may be given as."""

import ast
import builtins
import re
import sys
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from momha.errors import InputError
from momha.kit.python_code import parse_python

SECONDS, MOST_SECONDS = 8, 20
_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_WRAPPERS = ("round", "abs", "len", "list", "set", "sorted", "tuple")
_FUTURE = re.compile(r"^from __future__ import [\w, ]+\n", re.MULTILINE)
_GIVES = re.compile(r"\s*(?:#\s*)?(?:=*>|->|\u279e|\u2192|==?|should return|returns?)\s*(.+)")


@dataclass(frozen=True)
class Suite:
    """Tests, with what they take from the solution."""

    helpers: str  # Run first, on the tests' side.
    tests: str
    names: list[str]  # All that comes from the solution. It cannot replace a builtin, a module or a helper.
    seconds: int


@dataclass(frozen=True)
class Stub:
    """A problem that is given as the start of a function."""

    text: str
    name: str
    preamble: str  # The imports and helpers before the function.

    def completed(self, code: str) -> str:
        """Return the whole program. `code` is one already, or the function's body with or without its indentation."""
        if _is_program(code, self.name):
            program = f"{self.preamble}{code}\n"
            return "".join(_FUTURE.findall(program)) + _FUTURE.sub("", program)
        if code.lstrip("\r\n")[:1] in " \t":
            return f"{self.text}\n{code}"
        first_line_trimmed = f"{self.text}\n    {code}"
        tree = parse_python(first_line_trimmed)
        if tree and getattr(tree.body[-1], "name", None) == self.name:
            return first_line_trimmed
        return f"{self.text}\n{textwrap.indent(code, '    ')}"

    def examples(self) -> Iterator[str]:
        """Yield asserts, from doctests and from lines such as `f(1) => 2`."""
        lines = [line.strip() for line in self.text[len(self.preamble) :].splitlines()]
        for line, following in zip(lines, [*lines[1:], ""], strict=True):
            readings = [(line[3:].strip(), following)] if line.startswith(">>>") else []
            call = line[line.find(f"{self.name}(") :] if f"{self.name}(" in line else ""
            for bracket in re.finditer(r"\)", call):
                if gives := _GIVES.match(call, bracket.end()):
                    readings.append((call[: bracket.end()], gives[1]))
            yield from [found for reading in readings if (found := self._as_assert(*reading))][:1]

    def _as_assert(self, call: str, wanted: str) -> str | None:
        match parse_python(call), parse_python(wanted.rstrip(".,;")):
            case ast.Module([ast.Expr(ast.Call() as asked)]), ast.Module([ast.Expr(value)]):
                names = {node.id for node in ast.walk(asked) if isinstance(node, ast.Name)}
                if self.name in names and names <= {self.name, *_WRAPPERS} and _is_literal(value):
                    return f"assert {ast.unparse(asked)} == {ast.unparse(value)}"
        return None


def suite_of(tests: str, stub: Stub | None, entry_point: str = "", seconds: int = SECONDS) -> Suite:
    """Return tests as a suite, with calls for the test functions that nothing calls."""
    entry_point = entry_point or (stub.name if stub else "")
    tests += _missing_calls(_parsed(tests), entry_point)
    tree, preamble = _parsed(tests), stub.preamble if stub else ""
    given = [node for node in _parsed(preamble).body if not _is_to_be_written(node)]
    free = _used(tree) - _bound([tree]) - _bound(given, nested=False) - set(dir(builtins))
    dotted = {getattr(node.value, "id", "") for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
    modules = free & dotted & sys.stdlib_module_names
    names = sorted((free - modules) | ({entry_point} - {""})) or _first_called(tree)
    return Suite(preamble + "".join(f"import {module}\n" for module in sorted(modules)), tests, names, seconds)


def check_can_fail(suite: Suite) -> None:
    """Refuse tests that would never run, as they would pass any solution."""
    tree = _parsed(suite.tests)
    running = [node for node in tree.body if not isinstance(node, ast.FunctionDef | ast.ClassDef)]
    called = {name for node in running for name in _used(node)}
    functions = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
    if not (any(map(has_assert, running)) or (any(map(has_assert, functions)) and called & _bound(functions, False))):
        raise InputError("the tests run no assert. Write asserts, test_...() functions, or check(candidate)")
    if not _used(tree) & set(suite.names):
        raise InputError("the tests use nothing from the solution. Call its function by name, without importing it")
    if idle := [node.name for node in _definitions(tree) if _is_test(node) and node.name not in _used(tree)]:
        raise InputError(
            f"the tests' {idle[0]} would never run. Write asserts, or plain test_...() functions without arguments"
        )
    if replaced := [node.name for node in _definitions(tree) if node.name in suite.names]:
        raise InputError(f"the tests define {replaced[0]} themselves, so they would not test the solution's")


def shown_example(setup: str, tests: str, suite: Suite) -> str:
    """Return the first assert, if it stands alone and others stay hidden. Otherwise return only the names."""
    tree = _parsed(tests)
    asserts = {ast.dump(node) for node in ast.walk(tree) if isinstance(node, ast.Assert)}
    imports = [node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom)]
    first = next((node for node in tree.body if node not in imports), None)
    if isinstance(first, ast.Assert) and len(asserts) > 1:
        return "\n".join([setup, *(ast.get_source_segment(tests, node) or "" for node in (*imports, first))]).strip()
    return f"# Define: {', '.join(suite.names)}"


def count_asserts(tests: str) -> int:
    """Return how many asserts the tests hold."""
    return sum(isinstance(node, ast.Assert) for node in ast.walk(_parsed(tests)))


def has_assert(tree: ast.AST) -> bool:
    """Return whether this code holds an assert."""
    return any(isinstance(node, ast.Assert) for node in ast.walk(tree))


def find_stub(inputs: Mapping[str, Any]) -> Stub | None:
    """Return the unwritten function that one of the inputs ends with, if any."""
    for text in inputs.values():
        if isinstance(text, str) and "def " in text:
            tree = parse_python(text) or parse_python(f"{text}\n    pass")
            if tree and tree.body and isinstance(last := tree.body[-1], ast.FunctionDef) and _is_unwritten(last):
                start = last.decorator_list[0].lineno if last.decorator_list else last.lineno
                return Stub(text, last.name, "".join(f"{line}\n" for line in text.split("\n")[: start - 1]))
    return None


def _definitions(tree: ast.Module) -> list[_Definition]:
    return [node for node in tree.body if isinstance(node, _Definition)]


def _is_test(node: _Definition) -> bool:
    """Return whether pytest or unittest would take this for a test: by its name, or by those of its methods."""
    members = node.body if isinstance(node, ast.ClassDef) else [node]
    return any(isinstance(each, _Definition) and each.name.startswith("test") for each in members)


def _parsed(tests: str) -> ast.Module:
    if (tree := parse_python(tests)) is None:
        raise InputError(f"the tests are not valid Python: {tests.strip()!r:.80}")
    return tree


def _missing_calls(tree: ast.Module, entry_point: str) -> str:
    calls, used = "", _used(tree)
    for function in tree.body:
        if isinstance(function, ast.FunctionDef) and function.name not in used:
            if function.name == "check" and len(function.args.args) == 1 and entry_point:
                calls += f"\ncheck({entry_point})"
            elif function.name.startswith(("test", "check")) and not function.args.args:
                calls += f"\n{function.name}()"
    return calls


def _is_to_be_written(node: ast.stmt) -> bool:
    return isinstance(node, ast.ClassDef) or (isinstance(node, ast.FunctionDef) and _is_unwritten(node))


def _used(tree: ast.AST) -> set[str]:
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}


def _bound(trees: Sequence[ast.AST], nested: bool = True) -> set[str]:
    names = set()
    for tree in trees:
        for node in ast.walk(tree) if nested or not isinstance(tree, ast.FunctionDef) else [tree]:
            match node:
                case ast.Name(name, ast.Store()) | ast.arg(name) | ast.FunctionDef(name) | ast.ClassDef(name):
                    names.add(name)
                case ast.ExceptHandler(name=str(name)):
                    names.add(name)
                case ast.alias(name, other):
                    names.add(other or name.partition(".")[0])
    return names


def _first_called(tree: ast.Module) -> list[str]:
    """Return the name of a tested function that is named like a builtin."""
    for node in ast.walk(tree):
        match node:
            case ast.Assert(ast.Compare(ast.Call(ast.Name(name)))) if hasattr(builtins, name):
                return [name]
    return []


def _is_unwritten(function: ast.FunctionDef) -> bool:
    return all(
        isinstance(node, ast.Pass | ast.Import | ast.ImportFrom | ast.Raise)
        or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))
        for node in function.body
    )


def _is_literal(node: ast.expr) -> bool:
    try:
        ast.literal_eval(node)
    except (ValueError, TypeError):
        return False
    return True


def _is_program(code: str, name: str) -> bool:
    if (tree := parse_python(code)) is None:  # Broken either way, but its syntax error should be its own.
        return bool(re.search(rf"^def {name}\(", code, re.MULTILINE))
    outside = [node for top in tree.body if not isinstance(top, _SCOPES) for node in ast.walk(top)]
    assigned = any(isinstance(n, ast.Name) and n.id == name and isinstance(n.ctx, ast.Store) for n in outside)
    defines = assigned or any(isinstance(top, _SCOPES) for top in tree.body)
    return defines and not any(isinstance(node, ast.Return) for node in outside)
