"""Freeing the name `Harness` in a user's file, so that another harness can wrap theirs."""

import ast
import re
from collections.abc import Iterator
from itertools import count

_WORD = re.compile(r"\bHarness\b")


def with_harness_renamed(source: str) -> tuple[str, str]:
    """The source with the variable `Harness` renamed, and its new name. Strings, comments and attributes stay.

    Each occurrence of the word is numbered, and the parser tells which numbers are variables. Unlike the positions of
    its nodes, that holds inside f-strings in every version of Python.
    """
    name = next(name for n in count(1) if (name := f"Own{n if n > 1 else ''}Harness") not in source)
    numbered = ast.parse(_WORD.sub(lambda word: f"{name}{word.start()}", source))
    spellings = dict(_variables(numbered, name))
    return _WORD.sub(lambda word: spellings.get(f"{name}{word.start()}", word[0]), source), name


def _variables(tree: ast.Module, name: str) -> Iterator[tuple[str, str]]:
    """Each variable's name in the tree, and what would stand for it if it were `Harness`."""
    for node in ast.walk(tree):
        match node:
            case ast.Name(found) | ast.ClassDef(found) | ast.FunctionDef(found) | ast.arg(found):
                yield found, name
            case ast.alias(asname=str(found)):
                yield found, name
            case ast.alias(found):
                yield found, f"Harness as {name}"
            case ast.Global(names) | ast.Nonlocal(names):
                yield from ((found, name) for found in names)
