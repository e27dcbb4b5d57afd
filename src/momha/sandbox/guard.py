"""The static guard. It gives quick, readable feedback; the kernel is the boundary."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from momha.errors import RejectedError

Tier = Literal["light", "math", "strict"]

LONGEST_SOURCE = 500_000
_MOST_REPORTED = 5


def _advice(table: dict[str, str]) -> dict[str, str]:
    return {name: advice for names, advice in table.items() for name in names.split()}


_KEEP_IN_MEMORY = "keep data on self; examples arrive through learn() and settings through config"
_USE_CLIENT = "call the model with client.chat(...)"
_MODULE_ADVICE = {
    "os sys pathlib shutil posix glob tempfile fileinput mmap shelve dbm": _KEEP_IN_MEMORY,
    "socket urllib requests httpx _socket ssl http urllib3 httpx2 aiohttp ftplib smtplib": _USE_CLIENT,
    "openai anthropic litellm": _USE_CLIENT,
    "threading multiprocessing concurrent asyncio _thread": "send several prompts with client.chat_many([...])",
    "subprocess ctypes signal resource pty cffi": "do the work in plain Python",
    "importlib inspect builtins gc runpy code": "use plain import statements and direct calls",
    "pickle marshal": "use json",
}
_MODULES = _advice(_MODULE_ADVICE)
_ALLOWED_PARTS = ("momha.kit", "urllib.parse")
_NAMES = _advice(
    {
        "eval": "parse with json.loads, ast.literal_eval or momha.kit.parse_json",
        "exec compile": "write the code as a function in this file (re.compile is fine)",
        "open input": _KEEP_IN_MEMORY,
        "__import__": "use an import statement",
        "getattr": "write obj.name, or keep the options in a dict and write options[name]",
        "setattr delattr": "write obj.name = value, or keep the values in a dict",
        "globals locals vars __builtins__": "keep the values in a dict of your own",
        "breakpoint": "record values with client.note(name=value)",
    }
)
_ATTRIBUTES = _advice(
    {
        "__globals__ __builtins__ __subclasses__ __code__ __closure__ __getattribute__ f_globals f_back": (
            "use the object's public attributes"
        ),
        "system popen fork execv execve spawnv": "do the work in plain Python",
    }
)


@dataclass(frozen=True)
class _Bans:
    modules: dict[str, str]
    names: dict[str, str]
    attributes: dict[str, str]


# Where the answer is itself a program, a harness has cause to run one. It must use the task's tool for that.
_USE_TOOL = "run code and queries with client.tool(...)"
_STRICT_MODULES = "sqlite3 doctest unittest timeit _sqlite3 pdb bdb cProfile profile trace types codeop"
_TIERS: dict[Tier, _Bans] = {
    "light": _Bans(_MODULES, _NAMES, _ATTRIBUTES),
    "math": _Bans(_MODULES, {k: v for k, v in _NAMES.items() if k not in ("eval", "compile")}, _ATTRIBUTES),
    "strict": _Bans(
        _MODULES | _advice({_STRICT_MODULES: _USE_TOOL}),
        _NAMES | _advice({"eval exec compile": f"{_USE_TOOL}; ast.parse checks syntax"}),
        _ATTRIBUTES | _advice({"__class__ __bases__ __mro__ __dict__": "use the object's public attributes"}),
    ),
}


def banned(tier: Tier) -> tuple[list[str], list[str]]:
    """Return the modules and names that a harness is most likely to try in vain."""
    groups = list(_MODULE_ADVICE)
    if tier == "strict":
        groups.append(_STRICT_MODULES)
    modules = [name for names in groups for name in names.split()[:4]]
    return modules, [name for name in _TIERS[tier].names if "_" not in name]


def parse(source: str) -> ast.Module:
    """Return a harness's syntax tree, or reject it."""
    if len(source) > LONGEST_SOURCE:
        raise RejectedError("guard", f"the file is over {LONGEST_SOURCE:,} characters; pass data through learn()")
    try:
        return ast.parse(source)
    except SyntaxError as error:
        raise RejectedError("guard", f"line {error.lineno or 1}: {error.msg}; write valid Python") from None
    except (ValueError, RecursionError, MemoryError) as error:
        raise RejectedError("guard", f"the file cannot be parsed ({error}); write plain Python") from None


def check(source: str, tier: Tier) -> None:
    """Reject a harness that uses what its tier bans, with advice for each line."""
    found = sorted(set(_violations(parse(source), _TIERS[tier])))[:_MOST_REPORTED]
    if found:
        lines = (f"line {line}: {what} is not allowed. Instead, {advice}." for line, what, advice in found)
        raise RejectedError("guard", "\n".join(lines))


def _violations(tree: ast.Module, bans: _Bans) -> Iterator[tuple[int, str, str]]:
    nodes = list(ast.walk(tree))
    own_names = {node.arg for node in nodes if isinstance(node, ast.arg)}
    own_names |= {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    own_names |= {node.name for node in tree.body if isinstance(node, ast.FunctionDef)}
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield from _import_violations(node, bans.modules)
        elif isinstance(node, ast.Name) and node.id in bans.names and node.id not in own_names:
            yield node.lineno, node.id, bans.names[node.id]
        elif isinstance(node, ast.Attribute) and node.attr in bans.attributes:
            # `self.system` is the usual name for a system prompt.
            own = isinstance(node.value, ast.Name) and node.value.id == "self" and "_" not in node.attr
            if not own:
                yield node.lineno, f".{node.attr}", bans.attributes[node.attr]


def _import_violations(node: ast.Import | ast.ImportFrom, modules: dict[str, str]) -> Iterator[tuple[int, str, str]]:
    if isinstance(node, ast.ImportFrom) and node.level:
        yield node.lineno, "a relative import", "keep the whole harness in one file"
        return
    prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
    for name in (prefix + alias.name for alias in node.names):
        top = name.partition(".")[0]
        if f"{name}.".startswith(tuple(f"{part}." for part in _ALLOWED_PARTS)):
            continue
        if top == "momha":
            yield node.lineno, f"importing {name}", "import from momha.kit"
        elif top in modules:
            yield node.lineno, f"importing {top}", modules[top]
