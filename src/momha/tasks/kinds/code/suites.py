"""Tests, made ready to run: what they take from the solution, and what they must not."""

import ast
import builtins
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from momha.base.errors import InputError
from momha.kit.python_code import parse_python
from momha.tasks.kinds.code.stubs import Stub, is_unwritten

SECONDS, MOST_SECONDS = 8, 20
_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


@dataclass(frozen=True)
class Suite:
    helpers: str  # Run first, on the tests' side.
    tests: str
    names: list[str]  # All that comes from the solution. It cannot replace a builtin, a module or a helper.
    seconds: int


def suite_of(tests: str, stub: Stub | None, entry_point: str = "", seconds: int = SECONDS) -> Suite:
    entry_point = entry_point or (stub.name if stub else "")
    tests += _missing_calls(parsed(tests), entry_point)
    tree, preamble = parsed(tests), stub.preamble if stub else ""
    given = [node for node in parsed(preamble).body if not _is_to_be_written(node)]
    free = _used(tree) - _bound([tree]) - _bound(given, nested=False) - set(dir(builtins))
    dotted = {getattr(node.value, "id", "") for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
    modules = free & dotted & sys.stdlib_module_names
    names = sorted((free - modules) | ({entry_point} - {""})) or _first_called(tree)
    return Suite(preamble + "".join(f"import {module}\n" for module in sorted(modules)), tests, names, seconds)


def check_can_fail(suite: Suite) -> None:
    """Tests that never run would pass any solution."""
    tree = parsed(suite.tests)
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


def _definitions(tree: ast.Module) -> list[_Definition]:
    return [node for node in tree.body if isinstance(node, _Definition)]


def _is_test(node: _Definition) -> bool:
    """By its name, or for a class by those of its methods, as pytest and unittest find them."""
    members = node.body if isinstance(node, ast.ClassDef) else [node]
    return any(isinstance(each, _Definition) and each.name.startswith("test") for each in members)


def shown_example(setup: str, tests: str, suite: Suite) -> str:
    """The first assert, if it stands alone and others stay hidden. Otherwise only the names."""
    tree = parsed(tests)
    asserts = {ast.dump(node) for node in ast.walk(tree) if isinstance(node, ast.Assert)}
    imports = [node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom)]
    first = next((node for node in tree.body if node not in imports), None)
    if isinstance(first, ast.Assert) and len(asserts) > 1:
        return "\n".join([setup, *(ast.get_source_segment(tests, node) or "" for node in (*imports, first))]).strip()
    return f"# Define: {', '.join(suite.names)}"


def parsed(tests: str) -> ast.Module:
    if (tree := parse_python(tests)) is None:
        raise InputError(f"the tests are not valid Python: {tests.strip()!r:.80}")
    return tree


def count_asserts(tests: str) -> int:
    return sum(isinstance(node, ast.Assert) for node in ast.walk(parsed(tests)))


def has_assert(tree: ast.AST) -> bool:
    return any(isinstance(node, ast.Assert) for node in ast.walk(tree))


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
    return isinstance(node, ast.ClassDef) or (isinstance(node, ast.FunctionDef) and is_unwritten(node))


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
    """For a function that is named like a builtin."""
    for node in ast.walk(tree):
        match node:
            case ast.Assert(ast.Compare(ast.Call(ast.Name(name)))) if hasattr(builtins, name):
                return [name]
    return []
