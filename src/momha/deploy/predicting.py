"""`momha.predict`: a file of inputs, written again with a `prediction` column."""

import os
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from itertools import chain, count
from pathlib import Path
from typing import Any

from momha.base.decoding import Decoder
from momha.base.errors import BudgetError, HarnessError, InputError, StoppedError
from momha.base.storage import PathLike, digest
from momha.base.tasking import gather, run_blocking
from momha.base.text import counted, plain
from momha.deploy import tables
from momha.deploy.bundle import read_bundle
from momha.deploy.contents import Bundle, Essentials
from momha.deploy.engine import REFUSED, Engine, is_mostly_failed, result_of
from momha.deploy.journal import Journal, open_journal
from momha.deploy.loading import engine_for, settings_in
from momha.deploy.supplying import inputs_of
from momha.deploy.verdicts import WithVerdict
from momha.kit import normalise
from momha.models.budget import Spend
from momha.models.cache import delete_cache
from momha.models.calls import Reply
from momha.models.replaying import how_long
from momha.tasks import columns
from momha.tasks.files import Record, on_disk, read_as_written
from momha.tasks.format_rows import questions
from momha.tasks.paths import column_at
from momha.tasks.task import TaskInfo

Inputs = dict[str, Any] | InputError
_SECONDS_BETWEEN_LINES = 10
_ERRORS_SHOWN = 3
_FEW_REFUSED = 0.1  # Of the rows. A filter may refuse so many; more are put down to a quota.
# The parts of a recorded call that a progress file's digest covers. Fields that came later must not change it.
_DIGESTED_REPLY = {
    *("text", "truncated", "confidence", "tool_calls", "raw", "filtered", "rejected", "input_tokens"),
    *("cached_input_tokens", "cache_write_tokens", "output_tokens", "usage_estimated", "cached"),
}


class Predicted(WithVerdict):
    out: str
    rows: int
    failed: int
    ok: bool  # False if most rows that have an input failed, or the provider refused many. The exit status is then 1.
    resumed: int  # The rows that an earlier command had answered.
    column: str
    error_column: str | None
    errors: list[str]  # The first few different failures.
    endpoints: list[str]  # Each model, with where its requests went.
    spent: Spend
    notes: list[str]

    def in_words(self) -> str:
        lines = [f"Wrote {counted(self.rows, 'row')} to {self.out}, with the column {self.column}."]
        if self.failed:
            lines.append(f"{counted(self.failed, 'row')} failed; the column {self.error_column} says why.")
        lines += [f"Failure: {error}" for error in self.errors]
        lines.append(f"It asked {', '.join(self.endpoints)}.")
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
    encoding: str | None = None,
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
    expected = [named.get(name, name) for name in bundle.manifest.task.inputs]
    read, records = read_as_written(source, expected, Decoder(encoding))
    records = [row for record in records for row in questions(record)]
    tables.check(target, records)
    cache = target.with_name(f"{target.name}.momha-calls")  # Its own, so that no reply stays in the shared one.
    engine = engine_for(bundle, cache, **settings)
    rows = _inputs(records, engine.task, named, source)
    depends_on = {
        "input": digest([repr(records), list(map(repr, rows))]),
        "export": _digest_of(bundle),
        "model": digest([settings.get(name) for name in ("name", "extra_body", "reply_tokens")]),
    }
    with open_journal(target, depends_on) as journal:
        answering = _Answering(engine, rows, journal, progress)
        answering.note(read.decoder.notes())
        answering.answer_all(cache, settings_in(settings).budget_in_words())
        results = [answering.refused.get(at) or journal.results[at] for at in range(len(rows))]
        errors = [result["error"] for result in results if "error" in result]
        taken = set(map(normalise, columns.names(records)))
        added = {name: _free_name(name, taken) for name in (["prediction", "error"] if errors else ["prediction"])}
        for record, result in zip(records, results, strict=True):
            record.update({column: result.get(name) for name, column in added.items()})
        _check_target(on_disk(source), target, overwrite)
        notes = [*answering.notes, *tables.write(target, tables.Output(records, list(added.values()), read))]
        tried = [result for row, result in zip(rows, results, strict=True) if not isinstance(row, InputError)]
        if many_refused := len(answering.refused) > _FEW_REFUSED * len(tried):
            notes.append(
                f"The provider refused {counted(len(answering.refused), 'row')}. {journal.path} keeps the other "
                "answers, so the same command with --overwrite asks only for those."
            )
        else:
            journal.clear()
        delete_cache(cache)
    notes += [f"The file had a column {name}, which is kept." for name, column in added.items() if column != name]
    predicted = Predicted(
        out=str(out),
        rows=len(rows),
        failed=len(errors),
        ok=not (many_refused or is_mostly_failed(sum("error" in result for result in tried), len(tried))),
        resumed=answering.resumed,
        column=added["prediction"],
        error_column=added.get("error"),
        errors=list(dict.fromkeys(errors))[:_ERRORS_SHOWN],
        endpoints=engine.endpoints,
        spent=engine.spent,
        notes=notes,
        **bundle.manifest.verdict_fields(),
    )
    if predicted.failed == predicted.rows:
        raise NoAnswerError(predicted)
    return predicted


def _digest_of(bundle: Bundle[Essentials]) -> str:
    later = set(Reply.model_fields) - _DIGESTED_REPLY
    learning = bundle.learning.model_dump_json(exclude={"calls": {"__all__": {"reply": later}}})
    return digest([vars(bundle.program), learning, bundle.manifest.models])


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
    cells = {name: [record.get(column) for record in records] for name, column in found.items()}
    cells |= {name: column_at(records, path, str(source)) for name, path in named.items()}

    def read(at: int, record: Record) -> Inputs:
        own = {name: column[at] for name, column in cells.items()}
        if own and not any(map(columns.as_answer, own.values())):
            return InputError("The row has no input.")
        try:
            return inputs_of({**dict.fromkeys(known), **record, **own}, task)
        except InputError as error:
            return error

    rows = [read(at, record) for at, record in enumerate(records)]
    if all(isinstance(row, InputError) for row in rows):
        raise InputError(
            f"No row of {source} can be answered. {rows[0]} The file's columns: {', '.join(known):.300}. "
            "--input NAME=COLUMN takes an input from a column of another name."
        )
    return rows


class _Answering:
    """One command's work on the rows that the journal lacks."""

    def __init__(self, engine: Engine, rows: list[Inputs], journal: Journal, progress: bool) -> None:
        self._engine, self._rows, self._journal, self._progress = engine, rows, journal, progress
        self._last_line = time.monotonic()
        self.refused: dict[int, dict[str, Any]] = {}  # Not journalled, so that a later command asks again.
        self.resumed = 0
        self.notes: list[str] = []

    def note(self, notes: list[str]) -> None:
        """Say these before any call is paid for, and again at the end."""
        for note in notes:
            self._say(note)
        self.notes += notes

    def answer_all(self, cache: Path, budget: str) -> None:
        had_cache = cache.exists()
        try:
            run_blocking(self._answer_all())
        except (BudgetError, StoppedError, OSError) as error:
            kept = (
                f"{len(self._journal.results):,} of {len(self._rows):,} rows are answered. The same command carries on"
            )
            if isinstance(error, BudgetError):
                raise BudgetError(f"{error} It was {budget}. {kept}, with a new budget.") from None
            raise StoppedError(f"{error}\n{kept}.") from error
        finally:
            if not (had_cache or self._engine.spent.calls):
                delete_cache(cache)

    async def _answer_all(self) -> None:
        async with self._engine as engine:
            self._say(f"Asking {', '.join(engine.endpoints)}.")
            await self._check_earlier_answers()
            await self._answer_the_rest()
        self.notes += engine.gateway.notes

    async def _check_earlier_answers(self) -> None:
        journal = self._journal
        if not journal.results:
            return
        earlier = f"{counted(len(journal.results), 'row')} had been answered {how_long(journal.age)} ago"
        if journal.calls and await self._engine.gateway.has_changed([(c.request, c.reply) for c in journal.calls]):
            journal.clear()
            self.notes.append(f"{earlier}. The model has changed since, so they were answered again.")
        else:
            self.resumed = len(journal.results)
            self.notes.append(f"{earlier}.")

    async def _answer_the_rest(self) -> None:
        waiting = (at for at in range(len(self._rows)) if at not in self._journal.results)

        async def work() -> None:
            for at in waiting:
                await self._answer_row(at)
                if time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
                    done = len(self._journal.results) + len(self.refused)
                    self._say(f"{done:,}/{len(self._rows):,} rows | spent {self._engine.spent.in_words()}")

        await gather(work() for _ in range(self._engine.concurrency))

    async def _answer_row(self, at: int) -> None:
        if isinstance(row := self._rows[at], InputError):
            self._journal.add(at, {"error": str(row)})
            return
        try:
            outcome = await self._engine.run(row)
        except StoppedError as error:
            raise StoppedError(f"At row {at + 1:,}: {error}") from error
        kept = "error" if outcome.failure else "prediction"
        result = {kept: result_of(outcome).get(kept)}
        if outcome.failure and outcome.failure.kind == REFUSED:
            self.refused[at] = result
        else:
            self._journal.add(at, result, next(iter(outcome.calls), None))

    def _say(self, line: str) -> None:
        self._last_line = time.monotonic()
        if self._progress:
            print(plain(line), file=sys.stderr)


def _free_name(name: str, taken: set[str]) -> str:
    return next(each for each in chain([name], (f"{name}_{n}" for n in count(2))) if normalise(each) not in taken)
