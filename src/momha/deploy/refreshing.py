"""New documents for a shipped harness."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from momha.base.decoding import Decoder
from momha.base.errors import InputError
from momha.base.storage import PathLike, write_json
from momha.base.text import counted
from momha.deploy.bundle import read_bundle, write_learning
from momha.deploy.loading import start
from momha.models.budget import Spend
from momha.tasks.corpus import read_corpus


class Refreshed(BaseModel):
    folder: str
    documents: int
    spent: Spend
    notes: list[str]

    def in_words(self) -> str:
        done = f"{self.folder} now has {counted(self.documents, 'document')}. Spent: {self.spent.in_words()}."
        return "\n".join([*self.notes, done, "Its scores are those on the corpus that the search had."])


def refresh(
    folder: PathLike, corpus: PathLike | list[str | dict[str, Any]], *, encoding: str | None = None, **settings: Any
) -> Refreshed:
    """The harness learns the new corpus first, and the folder changes only if that works. `settings` are `load`'s."""
    path = Path(folder)
    bundle = read_bundle(path)
    if not bundle.manifest.task.documents:
        raise InputError(f"The harness in {path} was searched without a corpus.")
    given, decoder = corpus if isinstance(corpus, list) else Path(corpus), Decoder(encoding)
    documents, notes = read_corpus(given, decoder, lambda file: file.name in bundle.manifest.data_names)
    notes += decoder.notes()
    program = replace(bundle.program, config=bundle.program.config | {"corpus": documents})
    with start(replace(bundle, program=program), **settings) as harness:
        manifest = bundle.manifest
        manifest.task.documents, manifest.corpus_refreshed = len(documents), True
        manifest.void_verdict()
        for draft in path.glob(".*.part"):  # In a folder from someone else, it may be a link to any file.
            draft.unlink()
        write_learning(path, harness.learning, documents)
        write_json(path / "manifest.json", manifest.model_dump())
        return Refreshed(folder=str(folder), documents=len(documents), spent=harness.spent, notes=notes)
