"""Making an export stand alone: it gets a copy of the modules that it runs on."""

import ast
import sys
from collections.abc import Iterable, Iterator
from importlib.metadata import packages_distributions, version
from pathlib import Path

from momha.base.errors import InputError
from momha.base.storage import digest, read_text, write_text
from momha.deploy.contents import Bundle, Essentials
from momha.deploy.own_client import SDKS
from momha.deploy.renaming import renamed
from momha.deploy.standalone import embeds
from momha.deploy.supplying import tools_used
from momha.models.config import DEFAULT_EMBEDDING_MODEL, EMBED
from momha.tasks import kinds

_SOURCES = Path(__file__).parent.parent.parent
_IMPORTED_ON_USE = {"genai_prices", "numpy"}
# In the place of these modules' own text.
_REPLACED = {
    "momha": '"""Parts of momha (MIT licence), copied by `momha export --standalone`."""\n',
    "momha.models.providers": '''"""Here every model is an OwnModel, which brings its own client."""


def connect(model):
    return model.connect()


connect_embedder = connect
''',
}
_ENTRY = '''"""A harness that runs on your own SDK client. It is not confined: see README.md."""

import sys
from importlib import import_module, util
from pathlib import Path

_HERE = Path(__file__).resolve().parent
_RUNTIME = "{package}"  # Exports from different versions can share a process.

if _RUNTIME not in sys.modules:
    sys.modules[_RUNTIME] = util.module_from_spec(util.spec_from_file_location(_RUNTIME, _HERE / "runtime/__init__.py"))

_errors = import_module(f"{{_RUNTIME}}.base.errors")
HarnessError, InputError, StoppedError = _errors.HarnessError, _errors.InputError, _errors.StoppedError


def load(client, *, clients=None, tools=None, concurrency=16):
    """`client` is an openai.OpenAI, openai.AzureOpenAI or anthropic.Anthropic.

    `clients` has another one for any of the manifest's models, by alias. `tools` are your own, if it uses any.
    The harness has `run`, `run_many`, `arun`, `arun_many` and `close`, and its `verdict` and `verdict_note`.
    """
    return import_module(f"{{_RUNTIME}}.deploy.standalone").load(_HERE, client, clients or {{}}, tools, concurrency)
'''


def check_possible(bundle: Bundle[Essentials]) -> None:
    needs = [f"runs {name} itself" for name in _models(bundle) if name.partition("/")[0] not in SDKS]
    needs += ["reads the databases"] * ("databases" in bundle.manifest.task.resources)
    needs += [f"confines the tool {tool.name}" for tool in tools_used(bundle) if not tool.reference]
    if needs:
        raise InputError(f"This harness cannot stand alone: it needs momha, which {needs[0]}. Leave out --standalone.")


def write_runtime(folder: Path, bundle: Bundle[Essentials]) -> None:
    kit = [f"momha.kit.{path.stem}" for path in (_SOURCES / "momha/kit").glob("[!_]*.py")]
    if "JinjaTemplate" not in bundle.program.source:  # Or it would require Jinja.
        kit.remove("momha.kit.jinja")
    kind = type(kinds.get(bundle.manifest.task.kind)).__module__
    sources = _with_imports(["momha.deploy.standalone", kind, *kit])
    package = f"_momha_{digest(sorted(sources.items()))[:12]}"
    for module, source in sources.items():
        path = folder / "runtime" / _file(module).relative_to(_SOURCES / "momha")
        path.parent.mkdir(parents=True, exist_ok=True)
        write_text(path, renamed(source, package))
    write_text(folder / "__init__.py", _ENTRY.format(package=package))
    imported = {*_imports(bundle.program.source, on_use=True), *_IMPORTED_ON_USE}
    imported.update(*(_imports(source, on_use=module in kit) for module, source in sources.items()))
    imported.update(SDKS[name.partition("/")[0]] for name in _models(bundle))
    write_text(folder / "requirements.txt", "".join(_requirements(imported)))


def _models(bundle: Bundle[Essentials]) -> list[str]:
    names = {EMBED: DEFAULT_EMBEDDING_MODEL} | {alias: each["name"] for alias, each in bundle.manifest.models.items()}
    return [name for alias, name in names.items() if alias != EMBED or embeds(bundle.program.source)]


def _file(module: str) -> Path:
    path = _SOURCES.joinpath(*module.split("."))
    return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")


def _with_imports(waiting: list[str]) -> dict[str, str]:
    sources: dict[str, str] = {}
    while waiting:
        module = waiting.pop()
        if module.partition(".")[0] == "momha" and module not in sources and _is_module(module):
            sources[module] = _REPLACED.get(module) or read_text(_file(module))
            waiting += [module.rpartition(".")[0], *_imports(sources[module], on_use=False)]
    return sources


def _is_module(name: str) -> bool:
    """Or else it is a name inside one. A file system that ignores letter case would find `Line` as `line.py`."""
    return name.islower() and _file(name).is_file()


def _imports(source: str, on_use: bool) -> Iterator[str]:
    """With `on_use`, also those inside functions."""
    tree = ast.parse(source)
    for node in ast.walk(tree) if on_use else tree.body:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield from (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))


def _requirements(imported: Iterable[str]) -> list[str]:
    outside = {name.partition(".")[0] for name in imported} - {"momha", *sys.stdlib_module_names}
    installed = packages_distributions()
    return [f"{name}>={version(name)}\n" for name in sorted({n for top in outside for n in installed.get(top, ())})]
