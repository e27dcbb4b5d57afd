"""`momha.evaluate`: score one harness file, or an export as it ships."""

from dataclasses import replace
from pathlib import Path
from typing import Any, get_args
from uuid import uuid4

from pydantic import Field

from momha.api.evaluators import open_evaluator
from momha.api.export_jobs import ExportJob, export_job, is_export, model_note
from momha.api.judges import JudgeModel, judge_name
from momha.api.previewing import first_request
from momha.api.project import Job, TaskLike, resolve
from momha.api.starting import baseline_of
from momha.base.errors import InputError
from momha.base.storage import PathLike, read_harness
from momha.base.tasking import run_blocking
from momha.base.text import counted
from momha.deploy.as_shipped import AsShipped
from momha.deploy.engine import is_mostly_failed
from momha.deploy.verdicts import WithVerdict
from momha.evaluation.gates import Gates
from momha.evaluation.objectives import Requirements
from momha.evaluation.openings import log_opening
from momha.evaluation.records import Scores, Trace
from momha.evaluation.refusals import are_many
from momha.evaluation.scoring import accuracy_axis, summarise
from momha.history.result import Columns
from momha.models.budget import MemoryLedger, Spend
from momha.models.config import MAIN
from momha.models.providers import fetch_weights
from momha.models.replaying import Replay
from momha.report.progress import Progress
from momha.sandbox import guard
from momha.search.context import Observer
from momha.search.notes import judge_notes, reply_notes, reuse_note
from momha.tasks import kinds
from momha.tasks.task import Dataset, Split, TaskInfo

_ERRORS_SHOWN = 3
_OTHER_MISSES = {
    "answers": "It fails on most rows.",
    "refused": "The provider refused calls on over a tenth of the rows, so these scores are not the harness's.",
    "new_rows": "No row is new to the export, so no limit can be shown to hold. Give rows that it has not seen.",
}


class Evaluated(WithVerdict, Scores):
    split: str
    columns: list[Columns]
    spent: Spend
    errors: list[str]  # The first few different failures.
    notes: list[str]
    misses: list[str]  # Why it does not pass: limits such as `min_accuracy`, `answers`, `refused` or `new_rows`.
    new_rows: Scores | None = None  # For an export: on the distinct rows that did not shape it. Limits hold here too.
    traces: list[Trace] = Field(exclude=True, repr=False)

    def in_words(self) -> str:
        lines = [f"{self.examples} rows ({self.split}): {super().in_words()}"]
        if self.new_rows and self.new_rows.examples < self.examples:
            lines.append(f"{self.new_rows.examples} new rows: {self.new_rows.in_words()}")
        lines += [columns.in_words() for columns in self.columns]
        lines += [f"Failure: {error}" for error in self.errors]
        lines += [f"  {name}: {share:.1%}" for name, share in self.by_field.items()]
        lines += [_OTHER_MISSES.get(miss, f"It misses --{miss.replace('_', '-')}.") for miss in self.misses]
        return "\n".join(filter(None, [*lines, *self.notes, self.verdict_note, f"Spent: {self.spent.in_words()}."]))


def evaluate(
    harness: PathLike | None, task: TaskLike, *, split: Split | None = None, progress: bool = True, **options: Any
) -> Evaluated:
    """Score a harness file, by default on the search split; or an export as it ships, by default on `all` rows.

    A prompt is scored in the same way: name its file in the harness's place, or give None and `prompt`.
    A file learns from the task's train split, or with `all` from no row. For an export, or with a limit such as
    `min_accuracy`, no reply of an earlier command is replayed.
    """
    if split is not None and split not in get_args(Split):
        raise InputError(f"Unknown split {split!r}. Known: {', '.join(get_args(Split))}.")
    if (harness is None) == (options.get("prompt") is None):
        raise InputError("Give either a harness or a prompt to score.")
    path, export = Path("prompt" if harness is None else harness), None
    if harness is not None and is_export(path):
        export = export_job(path, task, split := split or "all", options)
        job, dataset, source = export.job, export.dataset, export.bundle.program.source
    else:
        is_prompt = harness is None or _is_prompt_file(path)
        job = resolve(task, {**options, "prompt": path} if harness and is_prompt else options)
        dataset = job.dataset(whole=(split := split or "search") == "all")
        source = baseline_of(job, dataset).source if is_prompt else read_harness(path)
        if split == "search":
            dataset = replace(dataset, test=dataset.search)
        guard.check(source, kinds.get(dataset.info.kind).guard)
    fetch_weights(job.models.values())
    judge = job.judge(dataset)
    with Progress(progress) as observer:
        evaluated = run_blocking(_evaluate(source, path.name, job, dataset, split, judge, export, observer))
    if path.name == "harness.py" and is_export(path.parent):
        evaluated.notes.append(f"This scored the source alone. To score the export, name its folder: {path.parent}")
    return evaluated


def _is_prompt_file(path: Path) -> bool:
    return path.suffix not in ("", ".py") and path.is_file() and b"class Harness" not in path.read_bytes()


async def _evaluate(
    source: str,
    name: str,
    job: Job,
    dataset: Dataset,
    split: Split,
    judge: JudgeModel,
    export: ExportJob | None,
    observer: Observer,
) -> Evaluated:
    rows, ledger, required = dataset.test, MemoryLedger(), job.settings.required
    is_gate = export is not None or _has_limit(required)
    for note in dataset.notes:
        observer.say(note)
    replay: Replay = "never" if is_gate else "checked"
    opening = open_evaluator(dataset, job.models, job.settings, ledger, job.files(), judge, replay, observer.say)
    notes = []
    async with opening as evaluator:
        if export:
            notes += [model_note(*each, export.bundle.manifest) for each in evaluator.gateway.models.items()]
            evaluator = replace(evaluator, sandbox=AsShipped(evaluator.sandbox, export.bundle))
        else:
            observer.say(first_request(await Gates(evaluator, rows).check_own(source)))
        # Logged first: rows that an interrupted command scored have been seen too.
        reused = 0 if split == "search" else log_opening(uuid4().hex, rows)
        observer.begin(name, "", len(rows), 0)
        evaluation = await evaluator.evaluate(source, rows, split, lambda trace: observer.advance(trace, ledger.spent))
    traces = evaluation.traces
    scores = summarise(traces, dataset.info)
    notes += evaluator.gateway.notes
    if reused and split == "test":
        notes.append(reuse_note(reused))
    evaluated = Evaluated(
        **dict(scores),
        misses=_misses(scores, required) if is_gate else [],
        split=split,
        columns=Columns.of(dataset.info),
        spent=ledger.spent,
        errors=list(dict.fromkeys(trace.failure.message for trace in traces if trace.failure))[:_ERRORS_SHOWN],
        notes=[*notes, *judge_notes(judge_name(judge), job.models[MAIN].name), *reply_notes(name, traces)],
        traces=traces,
    )
    return _with_new_rows(evaluated, export, dataset.info) if export else evaluated


def _has_limit(required: Requirements) -> bool:
    return any(limit is not None for limit in (required.min_accuracy, required.min_safety, required.max_example_tokens))


def _misses(scores: Scores, required: Requirements) -> list[str]:
    """A row that fails costs few tokens, so failures could otherwise pass a limit on those."""
    missed = list(required.shortfalls(scores, scores))
    if are_many(scores.refused, (scores.examples + scores.safety_examples) * scores.trials):
        missed.append("refused")
    return [*missed, "answers"] if is_mostly_failed(scores.failed, scores.examples) else missed


def _with_new_rows(evaluated: Evaluated, export: ExportJob, info: TaskInfo) -> Evaluated:
    """Score the rows that are new to the export by themselves, so that neither memory nor repeats can pass a gate."""
    required, notes = export.job.settings.required, [*export.notes, *evaluated.notes]
    traces = list({trace.row: trace for trace in reversed(evaluated.traces) if trace.row not in export.seen}.values())
    new_rows = summarise(traces, info) if traces and accuracy_axis(traces, info).places else None
    missed = _misses(new_rows, required) if new_rows else []
    if not new_rows and _has_limit(required):
        missed.append("new_rows")
    if others := evaluated.examples - (new_rows.examples if new_rows else 0):
        notes.append(
            f"Not new: {counted(others, 'row')} that the export learned from or was chosen on, their near twins, "
            "and repeats. A limit must hold both on all rows and on the new ones."
        )
    misses = list(dict.fromkeys([*evaluated.misses, *missed]))
    changes = {"new_rows": new_rows, "misses": misses, "notes": notes, **export.bundle.manifest.verdict_fields()}
    return evaluated.model_copy(update=changes)
