"""`momha.predict`: a file of inputs, written again with a `prediction` column."""

import os
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from itertools import chain, count
from pathlib import Path
from typing import Any

from momha.base.errors import BudgetError, HarnessError, InputError, StoppedError
from momha.base.storage import PathLike, digest
from momha.base.tasking import gather, run_blocking
from momha.base.text import counted
from momha.deploy import tables
from momha.deploy.bundle import read_bundle
from momha.deploy.engine import Engine, is_mostly_failed, result_of
from momha.deploy.journal import Journal, open_journal
from momha.deploy.loading import engine_for
from momha.deploy.supplying import inputs_of
from momha.deploy.verdicts import WithVerdict
from momha.history.settings import Settings
from momha.kit import normalise
from momha.models.budget import Spend
from momha.tasks import columns
from momha.tasks.files import Record, on_disk, read_as_written
from momha.tasks.task import TaskInfo

Inputs = dict[str, Any] | InputError
_SECONDS_BETWEEN_LINES = 10
_ERRORS_SHOWN = 3


class Predicted(WithVerdict):
    out: str
    rows: int
    failed: int
    mostly_failed: bool  # Over half of the rows that have an input. The exit status is then 1.
    resumed: int  # The rows that an earlier command had answered.
    column: str
    error_column: str | None
    errors: list[str]  # The first few different failures.
    spent: Spend
    notes: list[str]

    def in_words(self) -> str:
        lines = [f"Wrote {counted(self.rows, 'row')} to {self.out}, with the column {self.column}."]
        if self.failed:
            lines.append(f"{counted(self.failed, 'row')} failed; the column {self.error_column} says why.")
        lines += [f"Failure: {error}" for error in self.errors]
        return "\n".join([*lines, *self.notes, self.verdict_note, f"Spent: {self.spent.in_words()}."])


class NoAnswerError(HarnessError):
    """Every row failed. The output is written all the same, with each row's error."""

    def __init__(self, predicted: Predicted) -> None:
        super().__init__("unanswered", f"No row got an answer. {predicted.in_words()}")
        self.predicted = predicted


def predict(
    folder: PathLike,
    file: PathLike,
    out: PathLike,
    *,
    inputs: Mapping[str, str] | None = None,
    overwrite: bool = False,
    progress: bool = True,
    **settings: Any,
) -> Predicted:
    """Answer every row of `file`. After a stop, the same call carries on.

    `inputs` names the column for an input of another name. The other keywords are those of `load`.
    If every row fails, the output says why, and `HarnessError` is raised.
    """
    source, target = Path(file), Path(out)
    _check_target(on_disk(source), target, overwrite)
    bundle, named = read_bundle(Path(folder)), inputs or {}
    read, records = read_as_written(source, [named.get(name, name) for name in bundle.manifest.task.inputs])
    tables.check(target, records)
    settings["max_tokens"] = Settings().max_tokens if settings.get("max_tokens") is None else settings["max_tokens"]
    engine = engine_for(bundle, True, **settings)
    rows = _inputs(records, engine.task, named, source)
    depends_on = {
        "input": digest([repr(records), list(map(repr, rows))]),
        "export": digest([bundle.program.job(), bundle.learning.model_dump_json(), bundle.manifest.models]),
        "model": digest([settings.get(name) for name in ("name", "extra_body", "reply_tokens")]),
    }
    with open_journal(target, depends_on) as journal:
        resumed = len(journal.results)
        try:
            run_blocking(_answer(engine, rows, journal, progress))
        except (BudgetError, StoppedError, OSError) as error:
            kept = f"{len(journal.results):,} of {len(rows):,} rows are answered. The same command carries on"
            if isinstance(error, BudgetError):
                raise BudgetError(f"{error} {kept}, with a new budget.") from None
            raise StoppedError(f"{error}\n{kept}.") from error
        results = [journal.results[at] for at in range(len(rows))]
        errors = [result["error"] for result in results if "error" in result]
        taken = set(map(normalise, columns.names(records)))
        added = {name: _free_name(name, taken) for name in (["prediction", "error"] if errors else ["prediction"])}
        for record, result in zip(records, results, strict=True):
            record.update({column: result.get(name) for name, column in added.items()})
        _check_target(on_disk(source), target, overwrite)
        notes = tables.write(target, tables.Output(records, list(added.values()), read))
    notes += [f"The file had a column {name}, which is kept." for name, column in added.items() if column != name]
    tried = [result for row, result in zip(rows, results, strict=True) if not isinstance(row, InputError)]
    predicted = Predicted(
        out=str(out),
        rows=len(rows),
        failed=len(errors),
        mostly_failed=is_mostly_failed(sum("error" in result for result in tried), len(tried)),
        resumed=resumed,
        column=added["prediction"],
        error_column=added.get("error"),
        errors=list(dict.fromkeys(errors))[:_ERRORS_SHOWN],
        spent=engine.spent,
        notes=notes,
        **bundle.manifest.verdict_fields(),
    )
    if predicted.failed == predicted.rows:
        raise NoAnswerError(predicted)
    return predicted


def _check_target(source: Path, target: Path, overwrite: bool) -> None:
    with suppress(OSError):
        if target.resolve().is_relative_to(source.resolve()) or target.samefile(source):
            raise InputError(f"{target} is the input, or lies in it. Choose another --out.")
    if target.is_dir():
        raise InputError(f"{target} is a folder. Name a file with --out.")
    if os.path.lexists(target) and not overwrite:
        raise InputError(f"{target} already exists. Choose another --out, or replace it with --overwrite.")


def _inputs(records: list[Record], task: TaskInfo, named: Mapping[str, str], source: Path) -> list[Inputs]:
    """A row that cannot be used has its fault in the place of its inputs."""
    known, found = columns.names(records), {}
    if unknown := [name for name in named if name not in task.inputs]:
        raise InputError(f"This harness has no input {unknown[0]!r}. It takes: {', '.join(task.inputs)}.")
    for name in task.inputs:
        with suppress(InputError):  # The kind may make this input from other columns.
            found[name] = columns.find(name, known, str(source))
    found |= {name: columns.find(column, known, str(source)) for name, column in named.items()}

    def read(record: Record) -> Inputs:
        own = {name: record.get(column) for name, column in found.items()}
        if own and not any(map(columns.as_answer, own.values())):
            return InputError("The row has no input.")
        try:
            return inputs_of({**dict.fromkeys(known), **record, **own}, task)
        except InputError as error:
            return error

    rows = list(map(read, records))
    if all(isinstance(row, InputError) for row in rows):
        raise InputError(
            f"No row of {source} can be answered. {rows[0]} The file's columns: {', '.join(known):.300}. "
            "--input NAME=COLUMN takes an input from a column of another name."
        )
    return rows


async def _answer(engine: Engine, rows: list[Inputs], journal: Journal, progress: bool) -> None:
    waiting = (at for at in range(len(rows)) if at not in journal.results)
    last_line = time.monotonic()

    async def work() -> None:
        nonlocal last_line
        for at in waiting:
            if isinstance(row := rows[at], InputError):
                journal.add(at, {"error": str(row)})
                continue
            try:
                outcome = await engine.run(row)
            except StoppedError as error:
                raise StoppedError(f"At row {at + 1:,}: {error}") from error
            kept = "error" if outcome.failure else "prediction"
            journal.add(at, {kept: result_of(outcome).get(kept)})
            if progress and time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
                last_line = time.monotonic()
                print(f"{len(journal.results):,}/{len(rows):,} rows | spent {engine.spent.in_words()}", file=sys.stderr)

    async with engine:
        await gather(work() for _ in range(engine.concurrency))


def _free_name(name: str, taken: set[str]) -> str:
    return next(each for each in chain([name], (f"{name}_{n}" for n in count(2))) if normalise(each) not in taken)
