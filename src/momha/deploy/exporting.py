"""`momha.export`: one candidate of a run, as a folder that needs neither the run nor the call cache."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from momha.base.errors import InputError
from momha.base.storage import PathLike, write_text, writing
from momha.base.tasking import run_blocking
from momha.base.trust import require
from momha.deploy import vendoring
from momha.deploy.bundle import bundles_of, refusal_of_worse, searched_in, verdict_of, write_bundle
from momha.deploy.choosing import choose
from momha.deploy.describing import readme
from momha.deploy.vectors import lacks_vectors, with_vectors
from momha.deploy.verdicts import WithVerdict, worse_on
from momha.evaluation.records import Scores
from momha.history.links import outside_links
from momha.history.result import Tested
from momha.history.run import Run
from momha.models.budget import MemoryLedger, Spend


class Exported(WithVerdict):
    folder: str
    id: str
    standalone: bool
    parts: list[str]  # With several data sets, the folders inside it.
    search: Scores
    test: Tested | None
    spent: Spend
    notes: list[str]

    def in_words(self) -> str:
        test = self.test.in_words() if self.test else "not tested"
        done = f"Exported {self.id} to {self.folder}."
        scores = [f"  search: {self.search.in_words()}", f"  test: {test}"]
        return "\n".join([done, *scores, self.verdict_note, *self.notes])


def export(
    run: PathLike,
    folder: PathLike,
    *,
    id: str | int | None = None,
    min_accuracy: float | None = None,
    min_safety: float | None = None,
    max_example_tokens: float | None = None,
    safety_margin: float | None = None,
    standalone: bool = False,
    max_tokens: int = 0,
    trust: bool = False,
) -> Exported:
    """Write the best candidate, the best within these limits, or `id`, into a new folder.

    One that tested worse than the baseline on accuracy or safety is written only if `id` names it.
    `max_tokens` may be paid for embeddings of `learn` that the call cache has lost; `trust` allows that call for a
    run from someone else.
    """
    source, target, ledger = Run(Path(run)), Path(folder), MemoryLedger()
    _check_target(target, source)
    require(source.path, outside_links(source.path), trust)
    given = {
        "min_accuracy": min_accuracy,
        "min_safety": min_safety,
        "max_example_tokens": max_example_tokens,
        "safety_margin": safety_margin,
    }
    limits = {name: value for name, value in given.items() if value is not None}
    chosen, notes = choose(source.history, None if id is None else str(id), limits)
    tested = source.tested().get(chosen)
    if tested and worse_on(verdict_of(tested)) and id in (None, "best"):
        raise refusal_of_worse(tested)
    if source.result() and not source.current_result():
        notes.append("The run has gone on since its last finish. `momha finish` tests its best of today.")
    bundles, searched = bundles_of(source, chosen, tested), searched_in(source)
    for bundle in bundles.values() if standalone else ():
        vendoring.check_possible(bundle)
    with _drafting(target) as draft:
        for name, bundle in bundles.items():
            if lacks_vectors(bundle):
                bundle = run_blocking(with_vectors(bundle, ledger, max_tokens, trust))
            write_bundle(draft / name, bundle, searched)
            if standalone:
                vendoring.write_runtime(draft / name, bundle)
            package = (target / name).resolve().name if standalone else None
            write_text(draft / name / "README.md", readme(bundle, draft / name, package))
    manifest, parts = bundle.manifest, [name for name in bundles if name]
    notes.append(manifest.notice)
    if parts:
        notes.append(f"Each data set has a folder of its own in it: {', '.join(parts)}.")
    if place := manifest.task.resources.get("databases"):
        notes.append(f"The databases are not in it. It opens {place}, unless --databases names another place.")
    if standalone:
        notes.append("It runs on your own SDK client, and is not confined. Its README.md shows how.")
    return Exported(
        folder=str(folder),
        id=chosen,
        standalone=standalone,
        parts=parts,
        search=manifest.search,
        test=tested,
        spent=ledger.spent,
        notes=notes,
        **manifest.verdict_fields(),
    )


def _check_target(target: Path, run: Run) -> None:
    if target.resolve().is_relative_to(run.path.resolve()):  # A proposer might read its test scores there.
        raise InputError(f"{target} is inside the run. Export to a folder outside it.")
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise InputError(f"{target} already exists. Name a new or empty folder.")


@contextmanager
def _drafting(target: Path) -> Iterator[Path]:
    """A folder to fill, which becomes `target` only when it is whole."""
    existed = target.exists()  # Then it stays: it may be a mount point, or the current folder.
    with writing(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".momha-", dir=target if existed else target.parent) as beside:
            yield (draft := Path(beside, "export"))
            if not existed:
                draft.rename(target)
                return
            if any(entry.name != Path(beside).name for entry in target.iterdir()):
                raise InputError(f"{target} is no longer empty.")
            for entry in sorted(draft.iterdir(), key=lambda entry: entry.name == "manifest.json"):
                entry.rename(target / entry.name)
