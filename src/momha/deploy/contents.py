"""Reading what a shipped folder needs in order to run."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic import ValidationError

from momha.base.documents import Documents
from momha.base.errors import InputError
from momha.base.options import explain
from momha.base.storage import check_format, read_json, read_jsonl, read_text
from momha.deploy.verdicts import WithVerdict
from momha.models.config import chat_aliases
from momha.sandbox.limits import Limits
from momha.sandbox.outcome import Call, Outcome, Program
from momha.tasks.task import TaskInfo

FORMAT = 4
KEPT = "learn_extras.json"  # The embeddings and tool results that `learn` got.
FILES = ("harness.py", "train.jsonl", "learn_calls.jsonl", KEPT, "corpus.jsonl")
_SHAPES_REPLIES = ("name", "extra_body", "reply_tokens")
_CHUNK = 2**20


class Essentials(WithVerdict):
    """The part of the manifest that decides what the harness does, and its verdict."""

    format: int = FORMAT
    momha: str
    task: TaskInfo
    models: dict[str, dict[str, Any]]
    limits: Limits
    seed: int
    digest: str = ""  # Of what was scored. Before format 4 there is none.
    rehearsal: str = ""  # A digest of how it acted confined, if the order of a set could change that.


Described = TypeVar("Described", bound=Essentials, covariant=True)


@dataclass(frozen=True)
class Bundle(Generic[Described]):
    manifest: Described
    program: Program
    learning: Outcome
    origin: Path  # Its folder, or the run that it is made from.


def read_contents(folder: Path, shape: type[Described]) -> Bundle[Described]:
    if not (folder / "manifest.json").is_file():
        inner = ", ".join(sorted(str(path.parent) for path in folder.glob("*/manifest.json")))
        hint = f"Name one of: {inner}" if inner else "Name an export, or the `best` folder of a finished run"
        raise InputError(f"{folder} has no manifest.json. {hint}.")
    stored = read_json(folder / "manifest.json")
    check_format(stored.get("format") if isinstance(stored, dict) else None, FORMAT, folder)
    try:
        manifest = shape.model_validate(stored)
        kept = read_json(folder / KEPT) if (folder / KEPT).exists() else {}
        learning = Outcome(calls=list(map(Call.model_validate, read_jsonl(folder / "learn_calls.jsonl"))), **kept)
    except ValidationError as error:
        raise InputError(f"{folder} is damaged. {explain(error, shape)}") from None
    if manifest.digest and manifest.digest != digest_of(folder, stored):
        manifest.void_verdict()
        manifest.rehearsal = ""
    task = manifest.task
    config = task.harness_config(
        chat_aliases(manifest.models), Documents.read(folder / "corpus.jsonl") if task.documents else []
    )
    source, train = read_text(folder / "harness.py"), read_jsonl(folder / "train.jsonl")
    return Bundle(manifest, Program(source, config, train, manifest.seed, task.online), learning, folder)


def digest_of(folder: Path, manifest: Mapping[str, Any]) -> str:
    """A hash of all that decides the answers. Endpoints, prices and the line ends that git may change are left out."""
    models = {alias: [model.get(name) for name in _SHAPES_REPLIES] for alias, model in manifest["models"].items()}
    settings = [manifest["task"] | {"resources": None}, models, manifest["limits"], manifest["seed"]]
    whole = hashlib.sha256(json.dumps(settings, sort_keys=True).encode())
    for path in (folder / name for name in FILES):
        if path.is_file():
            with path.open("rb") as file:
                while chunk := file.read(_CHUNK):
                    whole.update(chunk.replace(b"\r", b""))
    return whole.hexdigest()
