"""`momha.transfer`: a run's harnesses, unchanged, on other models and data sets."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from momha.api.evaluators import open_evaluator
from momha.api.judges import FOR_JUDGE, JudgeModel, judge_for, judge_name, named_judge, stored_judge
from momha.api.project import TaskLike
from momha.api.reopening import Reached, reach
from momha.api.stopping import repeatable
from momha.api.transfer_data import Ground, frozen_notes, grounds_of
from momha.api.transfer_models import FOR_ENDPOINT, chosen_models
from momha.api.transfer_words import Transferred, reading_notes
from momha.base.errors import InputError, StoppedError
from momha.base.options import unknown_option
from momha.base.storage import PathLike, digest
from momha.base.tasking import run_blocking
from momha.evaluation.merit import hypervolume
from momha.evaluation.openings import log_opening
from momha.evaluation.records import Trace
from momha.evaluation.refusals import are_many
from momha.evaluation.runner import Evaluator
from momha.history.run import Run
from momha.history.settings import Settings
from momha.history.transfer_matrix import Matrix
from momha.history.transfers import TransferLedger, save_transfer
from momha.models.budget import BUDGET_OPTIONS, Budget, Ceiling
from momha.models.config import MAIN, Model, ModelLike
from momha.models.gateway import Gateway
from momha.models.prices import Price
from momha.models.providers import fetch_weights
from momha.models.stored import store
from momha.report.progress import Progress
from momha.search.allowance import whole_budget
from momha.search.context import OWN_REPLIES
from momha.search.notes import judge_notes, reuse_note
from momha.search.verdict import Baseline
from momha.tasks import kinds, own_code
from momha.tasks.task import Row, Task

_FOR_TASKS = (*(name for name in Task.model_fields if name != "data"), "data_dir", "trust")
_FOR_SETTINGS = (*BUDGET_OPTIONS, "concurrency", "timeout", "ray")
_KNOWN = (*FOR_ENDPOINT, *FOR_JUDGE, *_FOR_SETTINGS, *_FOR_TASKS)


def transfer(
    run: PathLike,
    *,
    models: ModelLike | Sequence[ModelLike] = (),
    tasks: TaskLike | Sequence[TaskLike] = (),
    harnesses: str | Sequence[str] = (),
    progress: bool = True,
    **options: Any,
) -> Transferred:
    """Score a finished run's harnesses on each model and data set. By default all three are the run's own.

    Among `tasks`, "own" is the run's test split. `options` are those of `momha transfer`.
    """
    from momha.report.page import write_report

    if unknown := [name for name in options if name not in _KNOWN]:
        raise InputError(unknown_option(unknown[0], [*_KNOWN, "models", "tasks", "harnesses"]))

    def given(*names: str) -> dict[str, Any]:
        return {name: options[name] for name in names if options.get(name) is not None}

    is_one_table = isinstance(tasks, list) and any(isinstance(row, dict) for row in tasks)
    with Run.locked(Path(run)) as opened, Progress(progress) as observer:
        sources = _frozen(opened, _listed(harnesses))
        own_code.supply(opened.history.info, options.get("scorer"), options.get("tools"))
        reached = reach(opened, bool(options.get("trust")), judge_base_url=options.get("judge_base_url"))
        own = reached.models
        targets = chosen_models(_listed(models), own[MAIN], given(*FOR_ENDPOINT))
        grounds = grounds_of(opened, _listed([tasks] if is_one_table else tasks), given(*_FOR_TASKS))
        judge = _judge(reached, *map(options.get, FOR_JUDGE))
        judges = [judge_for(ground.dataset.info, judge, own[MAIN]) for ground in grounds]
        settings = _settings(opened.record.settings, given(*_FOR_SETTINGS))
        fetch_weights([*targets.values(), *(model for alias, model in own.items() if alias != MAIN)])
        plan = _Plan(opened, sources, own, targets, grounds, judges, settings, observer)
        with repeatable(plan.ledger):
            result = run_blocking(plan.carry_out())
        save_transfer(opened, result.model_copy(update={"spent": plan.ledger.in_all}))
        write_report(opened)
        return result


def _listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [] if given is None else [given]


def _frozen(run: Run, wanted: list[str]) -> dict[str, str]:
    """Each one's source. The baseline comes first, as the rest are compared with it."""
    result, history = run.current_result(), run.history
    if result is None:
        raise InputError(f"A transfer opens test rows, so the search must be over. First: momha finish {run.path}")
    names = [history.find(str(each)).id for each in wanted] or [each.id for each in (result.best, *result.finalists)]
    if unscored := [name for name in names if name not in (*history.scores(), result.baseline.id)]:
        raise InputError(f"Only a fully scored candidate can be transferred, and {unscored[0]} is not one.")
    return {name: history.source(name) for name in (result.baseline.id, *names)}


def _judge(reached: Reached, chosen: ModelLike | None = None, base_url: str | None = None) -> JudgeModel:
    """The same for every model, or their scores would not compare."""
    if reached.judge and chosen in (None, judge_name(reached.judge)):
        return reached.judge
    return named_judge(chosen, base_url, reached.models[MAIN])


def _settings(own: Settings, given: dict[str, Any]) -> Settings:
    """The run's, with a budget of its own."""
    limits = dict(own.limits) | ({"seconds": given.pop("timeout")} if "timeout" in given else {})
    return Settings(**{name: value for name, value in own if name not in BUDGET_OPTIONS} | given | {"limits": limits})


@dataclass(frozen=True)
class _Plan:
    run: Run
    sources: dict[str, str]
    own: Mapping[str, Model]
    targets: dict[str, Model]
    grounds: list[Ground]
    judges: list[JudgeModel]  # One for each ground.
    settings: Settings
    observer: Progress

    @cached_property
    def id(self) -> str:
        data, judges = [ground.identity() for ground in self.grounds], list(map(stored_judge, self.judges))
        return digest([self.run.record.id, list(self.sources), store(self.targets), data, judges])[:16]

    @cached_property
    def ledger(self) -> TransferLedger:
        return TransferLedger(self.run, self.id)

    async def carry_out(self) -> Transferred:
        ceiling, matrix = whole_budget(self.settings), Matrix(next(iter(self.sources)), self.settings.weights)
        await self._check_models(ceiling)
        notes = [f"{ground.dataset.info.name}: {note}" for ground in self.grounds for note in self._open(ground)]
        for name in self.targets:  # In turn, so that one local model is in memory at a time.
            for ground, judge in zip(self.grounds, self.judges, strict=True):
                notes += await self._score(name, ground, judge, ceiling, matrix)
                notes += judge_notes(judge_name(judge), self.targets[name].name)
        standings = matrix.standings()
        return Transferred(
            id=self.id,
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            baseline=matrix.baseline,
            models=list(self.targets),
            datasets=[ground.dataset.info.name for ground in self.grounds],
            cells=matrix.cells,
            harnesses=standings,
            hypervolume=hypervolume(list(map(matrix.point, standings))),
            reference=matrix.reference,
            spent=self.ledger.spent,
            notes=[*dict.fromkeys(notes), *reading_notes(matrix, len(self.targets))],
        )

    async def _check_models(self, ceiling: Ceiling) -> None:
        """So that the last model's wrong name, or missing key or price, is found before the first is paid."""
        for model in self.targets.values():
            async with Gateway({MAIN: model}, Budget(self.ledger, ceiling), 1) as gateway:
                by_dollars = any(ground.dataset.info.cost == "usd" for ground in self.grounds)
                if by_dollars and not Price(gateway.models[MAIN]).known:
                    raise InputError(f"The reward counts dollars. Set the prices of {model.name}, or --cost tokens.")

    def _open(self, ground: Ground) -> Iterator[str]:
        """Logged first: rows that an interrupted command scored have been seen too."""
        yield from ground.dataset.notes
        if not ground.is_own:
            yield from frozen_notes(self.sources, self.run.history.info, ground.dataset.info)
        if reused := log_opening(f"transfer {self.id} {ground.dataset.info.name}", ground.dataset.test):
            yield reuse_note(reused)

    async def _score(
        self, model: str, ground: Ground, judge: JudgeModel, ceiling: Ceiling, matrix: Matrix
    ) -> list[str]:
        """Add every harness's cell for one model and data set, and return the notes on them."""
        record, dataset, observer = self.run.record, ground.dataset, self.observer
        models, notes = {**self.own, MAIN: self.targets[model]}, []
        hidden = [self.run.path, *map(Path, record.data_files), *(file for each in self.grounds for file in each.files)]
        is_repeat = ground.is_own and dict(models[MAIN]) == dict(self.own[MAIN])
        async with open_evaluator(
            dataset, models, self.settings, self.ledger, hidden, judge, say=observer.say
        ) as usual:
            observer.say(f"Requests go to {', '.join(each.where for each in usual.gateway.models.values())}.")
            usual.gateway.budget.ceiling = ceiling  # One deadline for all.
            evaluator = replace(usual, draw=OWN_REPLIES if record.varies else "")
            is_repeat = is_repeat and not await self._model_has_changed(evaluator.gateway)
            for name in self.sources:
                later = len(self.sources) * len(self.targets) * len(self.grounds) - len(matrix.cells) - 1
                title = f"{name}, {model}, {dataset.info.name}"
                observer.begin(title, "", len(dataset.test), later * len(dataset.test))
                traces = await self._evaluate(evaluator, name, dataset.test, is_repeat)
                if are_many(refused := sum(trace.refused for trace in traces), len(traces)):
                    raise StoppedError(f"The provider refused {refused} of {len(traces)} rows of {title}.")
                if name == matrix.baseline:
                    bar = Baseline.of(self.run.history.find(name), traces, dataset.test, dataset.info, usual.gateway)
                    traces = bar.traces
                notes += [f"{model}, {dataset.info.name}: {note}" for note in bar.doubts(traces)]
                if name != matrix.baseline and bar.are_many(bar.doubtful(traces)):
                    matrix.withhold(name)
                scores = matrix.add(name, model, dataset, traces, bar.doubtful(traces))
                observer.end(scores, False)
        return notes + evaluator.gateway.notes

    async def _model_has_changed(self, gateway: Gateway) -> bool:
        traces = (trace for name in self.sources for trace in self.run.test_traces(name).by_row().values())
        return await gateway.has_changed([(call.request, call.reply) for trace in traces for call in trace.calls])

    async def _evaluate(self, evaluator: Evaluator, name: str, rows: list[Row], is_repeat: bool) -> list[Trace]:
        """In a repeat of the run's own test, its replies are scored again, by the scorer, tools and data of today."""
        stored = self.run.test_traces(name)
        earlier = stored.by_row() if is_repeat else {}
        if kinds.get(evaluator.info.kind).episodic:  # An episode cannot be replayed, and its task cannot change.
            known = {row: trace for row, trace in earlier.items() if not trace.refused}
            if self.settings.limits == self.run.record.settings.limits and all(row.id in known for row in rows):
                return [known[row.id] for row in rows]
        elif is_repeat:
            evaluator = replace(evaluator, earlier=earlier, earlier_learning=stored.learning())
        done = await evaluator.evaluate(
            self.sources[name], rows, "transfer", lambda trace: self.observer.advance(trace, self.ledger.spent)
        )
        return done.traces
