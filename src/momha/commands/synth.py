"""`momha synth`: make a data set from a description, and save what there is if it stops."""

import os
import tempfile
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Unpack

from momha.base.concurrency import run_blocking
from momha.base.display import Displayable
from momha.base.files import PathLike, write_jsonl
from momha.base.keywords import defaults, pick, takes_options
from momha.base.text import counted
from momha.commands.synthesis import CHECKER, WRITER, Asker, Batches, Order
from momha.errors import BudgetError, InputError, StoppedError
from momha.models.budget import Budget, MemoryLedger, Spend
from momha.models.config import Model, as_settings, inherit_endpoint
from momha.models.gateway import Gateway
from momha.models.providers import fetch_weights
from momha.options import ConnectionOptions, SpendOptions, SynthOptions
from momha.report.progress import Progress
from momha.storage.settings import Settings


class Synthesised(Displayable):
    """What `synth` wrote, dropped and spent."""

    file: str
    rows: int
    asked: int
    by_label: dict[str, int]
    dropped: dict[str, int]
    labelled_by: str
    spent: Spend
    spent_by_role: dict[str, Spend]
    notes: list[str]

    def in_words(self) -> str:
        """Return this as the terminal shows it."""
        wrote = f"Wrote {counted(self.rows, 'row')} to {self.file} ({self.labelled_by})."
        return "\n".join([wrote, _dropped_in_words(self.dropped), *self.notes, f"Spent: {self.spent.in_words()}."])


@takes_options
def synth(description: str, out: PathLike, **options: Unpack[SynthOptions]) -> Synthesised:
    """Have `model` write examples and `check_model` check them, into a new JSON Lines file."""
    given: dict[str, Any] = defaults(SynthOptions) | dict(options)
    order = Order(description=description, count=given["count"], labels=given.get("labels"), seed=given["seed"])
    settings = Settings(**pick(given, SpendOptions))
    path = _new_file(out)
    writer = Model(**as_settings(given.get("model", {})) | pick(given, ConnectionOptions))
    checker = _checker(given, writer)
    models = {WRITER: writer} if checker == writer else {WRITER: writer, CHECKER: checker}
    fetch_weights(models.values())

    batches, ledger, notes = Batches(order), MemoryLedger(), list[str]()
    mark = f"model-labelled: written by {writer.name}, checked by {checker.name}"
    try:
        with Progress(given["progress"]) as observer:
            refusal = run_blocking(_fill(batches, order, models, settings, ledger, observer))
    except (BudgetError, StoppedError) as error:
        raise _with_rows_saved(error, path, batches, mark) from None
    if refusal:
        notes.append(f"The last refusal: {refusal}")
    if not batches.rows:
        advice = "Try a stronger model, or a clearer description."
        raise StoppedError(" ".join(["No example passed.", _dropped_in_words(batches.dropped), *notes, advice]))
    _save(path, batches, mark)

    made = Counter(row.target for row in batches.rows)
    if len(batches.rows) < order.count:
        short = [f"{name} {made[name]} of {n}" for name, n in order.shares().items() if name and made[name] < n]
        note = f"Got {made.total():,} of the {order.count:,} rows asked for: too many attempts in a row gave nothing."
        notes.append(f"{note} Short: {', '.join(short)}." if short else note)
    if checker.name == writer.name:
        notes.append("The check is weak: the writer checked its own examples. Name another model with --check-model.")
    return Synthesised(
        file=str(path),
        rows=len(batches.rows),
        asked=order.count,
        by_label={label: made[label] for label in order.labels or ()},
        dropped=dict(batches.dropped.most_common()),
        labelled_by=mark,
        spent=ledger.spent,
        spent_by_role=ledger.by_role,
        notes=notes,
    )


async def _fill(
    batches: Batches,
    order: Order,
    models: dict[str, Model],
    settings: Settings,
    ledger: MemoryLedger,
    observer: Progress,
) -> str:
    """Write and check the rows, and return the last reason for which a provider refused a request, if any."""

    def report() -> None:
        rows = f"{len(batches.rows):,}/{order.count:,} rows, {batches.dropped.total():,} dropped"
        observer.say(f"{rows} | spent {ledger.spent.in_words()}")

    try:
        async with Gateway(models, Budget(ledger, settings.ceiling()), settings.concurrency) as gateway:
            observer.say(f"Writing {counted(order.count, 'row')} with {models[WRITER].name}.")
            asker = Asker(gateway, order)
            await batches.fill(asker, report)
    except OSError as error:
        raise StoppedError(f"This machine failed: {error}.") from error
    return asker.refusal


def _checker(options: Mapping[str, Any], writer: Model) -> Model:
    """Return the model that checks. By default it is the writer, and it is reached as the writer is."""
    changes = {name.removeprefix("check_"): value for name, value in options.items() if name.startswith("check_")}
    chosen = changes.pop("model", None)
    if chosen is None and changes:
        raise InputError("The checker's endpoint and prices need its name too. Give --check-model.")
    settings = as_settings(chosen or writer.name) | changes
    return writer if settings == {"name": writer.name} else inherit_endpoint(Model(**settings), writer)


def _new_file(out: PathLike) -> Path:
    """Return the output's path, once it is known to be free and writable."""
    path = Path(out)
    if path.suffix.lower() != ".jsonl":
        raise InputError(f"The examples are written as JSON Lines, so {path} must end in .jsonl.")
    if os.path.lexists(path):
        raise InputError(f"{path} exists already. Name a new file.")
    try:
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise InputError(f"Cannot write in {path.parent}: {error.strerror}.") from None
    return path


def _save(path: Path, batches: Batches, mark: str) -> None:
    again = "The replies are cached: run the same again with another file."
    if os.path.lexists(path):
        raise StoppedError(f"Something else made {path} meanwhile. {again}")
    try:
        write_jsonl(path, ({"input": row.input, "target": row.target, "labelled_by": mark} for row in batches.rows))
    except OSError as error:
        raise StoppedError(f"Cannot write {path}: {error.strerror}. {again}") from None


def _with_rows_saved(error: BudgetError | StoppedError, path: Path, batches: Batches, mark: str) -> Exception:
    """Save the rows so far, and return the error with a word on how to carry on."""
    kind = BudgetError if isinstance(error, BudgetError) else StoppedError
    if not batches.rows:
        return kind(f"{error}\nNo row was ready, so no file was written. A rerun pays for no call twice.")
    _save(path, batches, mark)
    return kind(
        f"{error}\nWrote the {counted(len(batches.rows), 'row')} so far to {path}. "
        "To carry on, run the same again with another file: what was paid for is kept."
    )


def _dropped_in_words(dropped: Mapping[str, int]) -> str:
    return f"Dropped: {', '.join(f'{number:,} {cause}' for cause, number in dropped.items()) or 'none'}."
