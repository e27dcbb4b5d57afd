"""`momha.evaluate`: score one harness file."""

from pathlib import Path
from typing import Any, get_args
from uuid import uuid4

from pydantic import Field

from momha.api.evaluators import open_evaluator
from momha.api.judges import JudgeModel, judge_name
from momha.api.project import Job, TaskLike, resolve
from momha.base.errors import InputError
from momha.base.storage import PathLike, read_harness
from momha.base.tasking import run_blocking
from momha.evaluation.gates import Gates
from momha.evaluation.openings import log_opening
from momha.evaluation.records import Scores, Trace
from momha.evaluation.scoring import summarise
from momha.models.budget import MemoryLedger, Spend
from momha.models.config import MAIN
from momha.models.providers import fetch_weights
from momha.report.progress import Progress
from momha.sandbox import guard
from momha.search.context import Observer
from momha.search.notes import judge_notes, reply_notes, reuse_note
from momha.tasks import kinds
from momha.tasks.task import Dataset, Split

_ERRORS_SHOWN = 3


class Evaluated(Scores):
    split: str
    spent: Spend
    errors: list[str]  # The first few different failures.
    notes: list[str]
    misses: list[str]  # The given limits that it does not meet, such as `min_accuracy`.
    traces: list[Trace] = Field(exclude=True, repr=False)

    def in_words(self) -> str:
        lines = [f"{self.examples} rows ({self.split}): {super().in_words()}", *(f"Failure: {e}" for e in self.errors)]
        lines += [f"  {name}: {share:.1%}" for name, share in self.by_field.items()]
        lines += [f"It misses --{limit.replace('_', '-')}." for limit in self.misses]
        return "\n".join([*lines, *self.notes, f"Spent: {self.spent.in_words()}."])


def evaluate(
    harness: PathLike, task: TaskLike, *, split: Split = "search", progress: bool = True, **options: Any
) -> Evaluated:
    """Score a harness file on one split. `all` means every row, learning from none."""
    if split not in get_args(Split):
        raise InputError(f"Unknown split {split!r}. Known: {', '.join(get_args(Split))}.")
    job, path = resolve(task, options), Path(harness)
    source = read_harness(path)
    dataset = job.dataset(whole=split == "all")
    guard.check(source, kinds.get(dataset.info.kind).guard)
    fetch_weights(job.models.values())
    judge = job.judge(dataset)
    with Progress(progress) as observer:
        return run_blocking(_evaluate(source, path.name, job, dataset, split, judge, observer))


async def _evaluate(
    source: str, name: str, job: Job, dataset: Dataset, split: Split, judge: JudgeModel, observer: Observer
) -> Evaluated:
    rows = dataset.search if split == "search" else dataset.test
    for note in dataset.notes:
        observer.say(note)
    ledger = MemoryLedger()
    async with open_evaluator(dataset, job.models, job.settings, ledger, job.files(), judge) as evaluator:
        await Gates(evaluator, rows).check_own(source)
        # Logged first: rows that an interrupted command scored have been seen too.
        reused = 0 if split == "search" else log_opening(uuid4().hex, rows)
        observer.begin(name, "", len(rows), 0)
        evaluation = await evaluator.evaluate(source, rows, split, lambda trace: observer.advance(trace, ledger.spent))
    scores, judged_by = summarise(evaluation.traces, dataset.info), judge_name(judge)
    errors = dict.fromkeys(trace.failure.message for trace in evaluation.traces if trace.failure)
    return Evaluated(
        **dict(scores),
        misses=list(job.settings.required.shortfalls(scores, scores)),
        split=split,
        spent=ledger.spent,
        errors=list(errors)[:_ERRORS_SHOWN],
        notes=[reuse_note(reused)] * bool(reused and split == "test")
        + [*judge_notes(judged_by, job.models[MAIN].name), *reply_notes(name, evaluation.traces)],
        traces=evaluation.traces,
    )
