"""An export's README."""

import re
from pathlib import Path

from momha.base.text import one_line, plain
from momha.deploy.bundle import SEARCHED, Manifest
from momha.deploy.contents import KEPT, Bundle
from momha.deploy.supplying import tools_used

_FILES = {
    "harness.py": "the source, as it was scored",
    "train.jsonl": "**rows of your data**, with their answers, which `learn` gets",
    "corpus.jsonl": "**your documents**",
    "learn_calls.jsonl": "the model calls of `learn`, replayed at load; they may quote train rows",
    KEPT: "the embeddings and tool results of `learn`, replayed too",
    SEARCHED: "hashes of the rows on which it was chosen, so that `momha eval` can tell new rows",
    "manifest.json": "task, model, scores, verdict and versions",
    "requirements.txt": "what to install",
    "runtime": "the parts of momha that it runs on",
}


def readme(bundle: Bundle[Manifest], folder: Path, package: str | None) -> str:
    """`package` is the name by which a standalone folder is imported."""
    manifest = bundle.manifest
    models = ", ".join(_code(model["name"]) for model in manifest.models.values())
    tested = _code(manifest.scores.in_words()) if manifest.scores else "not tested"
    files = "\n".join(f"| `{name}` | {holds} |" for name, holds in _FILES.items() if (folder / name).exists())
    return f"""# {_code(manifest.id)}

A harness for the task {_code(manifest.task.name)} on {models}, exported by momha {manifest.momha}.
{manifest.notice}

- Search split, on which it was chosen: {_code(manifest.search.in_words())}
- Test split: {tested}

**{manifest.verdict_note}**

{_standalone_use(bundle, package) if package else _use(bundle)}

| File | Holds |
|---|---|
{files}
"""


def _code(text: str) -> str:
    return f"`{plain(one_line(text, 300)).replace('`', chr(39))}`"


def _example(bundle: Bundle[Manifest]) -> str:
    task = bundle.manifest.task
    return repr({name: "..." for name in task.inputs if not (name == "schema" and "databases" in task.resources)})


def _supplied(bundle: Bundle[Manifest]) -> str:
    """The keywords that loading needs. People run this code, so a stored name must not be able to add to it."""
    keywords = ""
    if own := [re.sub(r"\W", "_", tool.name) for tool in tools_used(bundle) if tool.reference]:
        keywords += f", tools=[{', '.join(own)}]"
    if "databases" in bundle.manifest.task.resources:
        keywords += ', databases="PATH"'
    return keywords


def _use(bundle: Bundle[Manifest]) -> str:
    return f"""```python
import momha

with momha.load("THIS_FOLDER"{_supplied(bundle)}) as harness:
    print(harness.run({_example(bundle)})["prediction"])
```

`momha predict THIS_FOLDER FILE --out FILE` answers a file, and `momha serve THIS_FOLDER` answers requests."""


def _standalone_use(bundle: Bundle[Manifest], package: str) -> str:
    provider = bundle.manifest.models["main"]["name"].partition("/")[0]
    client = {"anthropic": "anthropic.Anthropic", "azure": "openai.AzureOpenAI"}.get(provider, "openai.OpenAI")
    return f"""This folder is a Python package that needs no momha. Install `requirements.txt`, then beside the folder:

```python
from importlib import import_module

import {client.partition(".")[0]}

with import_module({package!r}).load({client}(){_supplied(bundle)}) as harness:
    print(harness.run({_example(bundle)})["prediction"])
```

**It is not confined.** The harness runs in your process, with your rights, so read `harness.py` first."""
