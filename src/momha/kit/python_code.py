"""Getting Python source out of a reply."""

import ast
import re
import textwrap
import warnings

from momha.kit.parsing import strip_reasoning

LONGEST_CODE = 200_000
_FENCED = re.compile(r"^([ \t]*+)(?:[^\n`]*)```[\w+ -]*\n(.*?)(```|\Z)", re.DOTALL | re.MULTILINE)
_CODE_START = re.compile(r"^(?:(?:async )?def \w+\(|class \w+[(:]|import \w|from \S+ import |@\w)", re.MULTILINE)
_READS_INPUT = re.compile(r"\b(?:input\(|stdin\b|fileinput\b|open\(0\b)")
_CALLABLES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_DEFINITIONS = (*_CALLABLES, ast.Import, ast.ImportFrom)
_MOST_CUTS = 50


def parse_python(source: str) -> ast.Module | None:
    """Return the source's syntax tree, or None."""
    with warnings.catch_warnings(action="ignore"):  # Such as for "\d" in a string.
        try:
            return ast.parse(source)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None


def extract_code(reply: str, truncated: bool = False) -> str:
    """Return the Python in a reply, less fences, chatter and trial calls, and less any part that was cut off."""
    text = strip_reasoning(reply).replace("\r\n", "\n")
    blocks = [
        _finished(textwrap.dedent(code) if indent else code, truncated and not closed)
        for indent, code, closed in _FENCED.findall(text)
    ] or [_unfenced(_finished(text, truncated))]
    defining = [code for code in blocks if (tree := parse_python(code)) and _defines(tree)]
    return "\n\n".join(map(_without_trials, defining)) if defining else blocks[0].strip("\n").rstrip()


def defines_twice(code: str) -> bool:
    """Return whether two of its functions or classes have one name, as a solution and an alternative to it do."""
    tree = parse_python(code)
    names = [node.name for node in (tree.body if tree else []) if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    return len(set(names)) < len(names)


def _defines(tree: ast.Module) -> bool:
    return any(isinstance(node, _DEFINITIONS) for node in tree.body)


def _statement_starts(code: str) -> list[int]:
    return [found.start() for found in re.finditer(r"^[^\s#]", code, re.MULTILINE)]


def _finished(code: str, cut_off: bool) -> str:
    """Return the code up to where it parses.

    A function that was cut off may still parse, so the last statement goes.
    """
    return code[: max(_statement_starts(code), default=0)] if cut_off else code


def _unfenced(text: str) -> str:
    start = _CODE_START.search(text)
    if start is None or parse_python(text):
        return text
    code = text[start.start() :]
    ends = [len(code), *reversed(_statement_starts(code)[1:][-_MOST_CUTS:])]
    return next((code[:end] for end in ends if parse_python(code[:end])), code)


def _without_trials(code: str) -> str:
    """Return code less a model's own asserts and prints, unless it reads its input or defines nothing."""
    lines: list[str | None] = list(code.split("\n"))
    tree = parse_python(code)
    statements = tree.body if tree else []
    if _READS_INPUT.search(code) or not any(isinstance(node, _CALLABLES) for node in statements):
        return code.strip()
    setting_up = {node.name for node in statements if isinstance(node, ast.FunctionDef) and _only_sets_up(node)}
    for node in statements:
        match node:
            case ast.Expr(ast.Call(ast.Name(name))) if name in setting_up:
                pass
            case ast.Assert(col_offset=0) | ast.Expr(ast.Call(ast.Name()), col_offset=0):
                end = node.end_lineno or node.lineno
                lines[node.lineno - 1 : end] = [None] * (end - node.lineno + 1)
    return "\n".join(line for line in lines if line is not None).strip()


def _only_sets_up(function: ast.FunctionDef) -> bool:
    """Return whether it returns, shows and checks nothing, so that a call to it can only be for what it stores."""
    for node in ast.walk(function):
        match node:
            case ast.Return(ast.expr()) | ast.Assert() | ast.Name("print" | "input"):
                return False
    return True
