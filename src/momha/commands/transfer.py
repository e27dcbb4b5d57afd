"""`momha transfer`: a run's harnesses, unchanged, on other models and data sets."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Unpack

from momha import kinds
from momha.api.evaluators import open_evaluator
from momha.api.runs import RunModels, run_models
from momha.base.concurrency import run_blocking
from momha.base.files import PathLike, digest
from momha.base.keywords import listed, pick, takes_options
from momha.base.text import counted, one_line, table
from momha.commands import repeatable
from momha.commands.transfer_data import TestSet, frozen_notes, test_sets_for
from momha.config import changed_settings
from momha.config.roles import JudgeModel, judge_for, judge_name, named_judge, stored_judge
from momha.data import user_code
from momha.data.task import Row
from momha.errors import InputError, StoppedError
from momha.evaluation.evaluator import Evaluator, are_many
from momha.evaluation.objectives import FEWEST_TOKENS, REFERENCE_TOKENS, hypervolume
from momha.evaluation.openings import log_opening
from momha.evaluation.traces import Trace
from momha.models.budget import BUDGET_OPTIONS, Budget, Ceiling
from momha.models.config import MAIN, Model, ModelLike, as_settings, inherit_settings
from momha.models.gateway import Gateway
from momha.models.prices import Price
from momha.models.providers import fetch_weights
from momha.models.stored import store
from momha.options import AnyTaskOptions, ConnectionOptions, TransferOptions, TrustOptions
from momha.report.progress import Progress
from momha.search.recorder import OWN_REPLIES
from momha.search.verdict import Baseline, judge_notes, reuse_note
from momha.storage.run import Run
from momha.storage.settings import Settings
from momha.storage.transfers import Axes, Estimate, Matrix, Transfer, TransferLedger, save_transfer

_AXES = ("accuracy %", "safety %", "tokens")
_FEW_MODELS = 5


class Transferred(Transfer):
    """What `transfer` found. `spent` is this command's; the stored record has that of all attempts."""

    def in_words(self) -> str:
        """Return this as the terminal shows it."""
        cells = (
            [cell.dataset, cell.model, cell.harness, str(cell.examples), *_axes(cell), _usd(cell.usd), _j(cell.j)]
            for cell in sorted(self.cells, key=lambda cell: self.datasets.index(cell.dataset))
        )
        means = (
            [each.harness, *_axes(each), _j(each.j), f"{each.hypervolume:.3f}", str(each.best_in)]
            for each in self.harnesses
        )
        differences = [
            [each.harness, *_axes(each.difference, "+"), f"{each.wins}-{each.ties}-{each.losses}"]
            for each in self.harnesses
            if each.difference
        ]
        parts = [
            table(["data set", "model", "harness", "rows", *_AXES, "$ a thousand", "J"], cells, range(3, 9)),
            f"Means over {counted(len(self.models) * len(self.datasets), 'cell')}, with 95% intervals:\n"
            + table(["harness", *_AXES, "J", "hypervolume", "best in"], means, range(1, 7))
            + f"\nHypervolume of all together: {self.hypervolume:.3f}.",
        ]
        if differences:
            headers = ["harness", *_AXES, "wins-ties-losses"]
            parts.append(f"Differences from {self.baseline}:\n{table(headers, differences, range(1, 5))}")
        return "\n\n".join([*parts, "\n".join([*self.notes, f"Spent: {self.spent.in_words()}."])])


@takes_options
def transfer(run: PathLike, **options: Unpack[TransferOptions]) -> Transferred:
    """Score a finished run's harnesses, unchanged, on each model and data set. By default all are the run's own.

    Among `tasks`, "own" is the run's test split.
    """
    from momha.report.page import write_report

    given: dict[str, Any] = dict(options)
    with Run.locked(Path(run)) as opened, Progress(given.get("progress", True)) as observer:
        sources = _sources(opened, listed(given.get("harnesses")))
        user_code.supply(opened.history.info, given.get("scorer"), given.get("tools"))
        reached = run_models(opened, given.get("trust", False), judge_base_url=given.get("judge_base_url"))
        own = reached.models
        models = _chosen_models(listed(given.get("models")), own[MAIN], pick(given, ConnectionOptions))
        test_sets = test_sets_for(opened, given.get("tasks"), pick(given, AnyTaskOptions, TrustOptions))
        judge = _judge(reached, given.get("judge_model"), given.get("judge_base_url"))
        judges = [judge_for(each.dataset.info, judge, own[MAIN]) for each in test_sets]
        without_budget = opened.record.settings.model_copy(update=dict.fromkeys(BUDGET_OPTIONS))
        settings = changed_settings(without_budget, given)
        fetch_weights([*models.values(), *(model for alias, model in own.items() if alias != MAIN)])
        plan = _Plan(opened, sources, own, models, test_sets, judges, settings, observer)
        with repeatable(plan.ledger):
            result = run_blocking(plan.carry_out())
        save_transfer(opened, result.model_copy(update={"spent": plan.ledger.in_all}))
        write_report(opened)
        return result


def _sources(run: Run, wanted: list[str]) -> dict[str, str]:
    """Return the source of each harness to transfer. The baseline comes first, as the rest are compared with it."""
    result, history = run.current_result(), run.history
    if result is None:
        raise InputError(f"A transfer opens test rows, so the search must be over. First: momha finish {run.path}")
    names = [history.find(str(each)).id for each in wanted] or [each.id for each in (result.best, *result.finalists)]
    if unscored := [name for name in names if name not in (*history.scores(), result.baseline.id)]:
        raise InputError(f"Only a fully scored candidate can be transferred, and {unscored[0]} is not one.")
    return {name: history.source(name) for name in (result.baseline.id, *names)}


def _judge(reached: RunModels, chosen: ModelLike | None = None, base_url: str | None = None) -> JudgeModel:
    """Return the judge. It is the same for every model, or their scores would not compare."""
    if reached.judge and chosen in (None, judge_name(reached.judge)):
        return reached.judge
    return named_judge(chosen, base_url, reached.models[MAIN])


@dataclass(frozen=True)
class _Plan:
    """The harnesses, models and test sets of one transfer."""

    run: Run
    sources: dict[str, str]
    own: Mapping[str, Model]
    targets: dict[str, Model]
    test_sets: list[TestSet]
    judges: list[JudgeModel]  # One for each test_set.
    settings: Settings
    observer: Progress

    @cached_property
    def id(self) -> str:
        """A name that is the same for the same harnesses, models, rows and judges."""
        data, judges = [test_set.identity() for test_set in self.test_sets], list(map(stored_judge, self.judges))
        return digest([self.run.record.id, list(self.sources), store(self.targets), data, judges])[:16]

    @cached_property
    def ledger(self) -> TransferLedger:
        """What this command spends."""
        return TransferLedger(self.run, self.id)

    async def carry_out(self) -> Transferred:
        """Score every harness on every model and test set."""
        ceiling, matrix = self.settings.ceiling(), Matrix(next(iter(self.sources)), self.settings.weights)
        await self._check_models(ceiling)
        notes = [
            f"{test_set.dataset.info.name}: {note}" for test_set in self.test_sets for note in self._open(test_set)
        ]
        for name in self.targets:  # In turn, so that one local model is in memory at a time.
            for test_set, judge in zip(self.test_sets, self.judges, strict=True):
                notes += await self._score(name, test_set, judge, ceiling, matrix)
                notes += judge_notes(judge_name(judge), self.targets[name].name)
        standings = matrix.standings()
        return Transferred(
            id=self.id,
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            baseline=matrix.baseline,
            models=list(self.targets),
            datasets=[test_set.dataset.info.name for test_set in self.test_sets],
            cells=matrix.cells,
            harnesses=standings,
            hypervolume=hypervolume(list(map(matrix.point, standings))),
            reference=matrix.reference,
            spent=self.ledger.spent,
            notes=[*dict.fromkeys(notes), *_reading_notes(matrix, len(self.targets))],
        )

    async def _check_models(self, ceiling: Ceiling) -> None:
        """Connect to each model, so that a wrong name or a missing key or price is found before any is paid."""
        for model in self.targets.values():
            async with Gateway({MAIN: model}, Budget(self.ledger, ceiling), 1) as gateway:
                by_dollars = any(test_set.dataset.info.cost == "usd" for test_set in self.test_sets)
                if by_dollars and not Price(gateway.models[MAIN]).known:
                    raise InputError(f"The reward counts dollars. Set the prices of {model.name}, or --cost tokens.")

    def _open(self, test_set: TestSet) -> Iterator[str]:
        """Log that a test set is opened, and yield the notes on it.

        It is logged first, as an interrupted command has seen rows too.
        """
        yield from test_set.dataset.notes
        if not test_set.is_own:
            yield from frozen_notes(self.sources, self.run.history.info, test_set.dataset.info)
        if reused := log_opening(f"transfer {self.id} {test_set.dataset.info.name}", test_set.dataset.test):
            yield reuse_note(reused)

    async def _score(
        self, model: str, test_set: TestSet, judge: JudgeModel, ceiling: Ceiling, matrix: Matrix
    ) -> list[str]:
        """Add every harness's cell for one model and data set, and return the notes on them."""
        record, dataset, observer = self.run.record, test_set.dataset, self.observer
        models, notes = {**self.own, MAIN: self.targets[model]}, []
        hidden = [
            self.run.path,
            *map(Path, record.data_files),
            *(file for each in self.test_sets for file in each.files),
        ]
        is_repeat = test_set.is_own and dict(models[MAIN]) == dict(self.own[MAIN])
        async with open_evaluator(
            dataset, models, self.settings, self.ledger, hidden, judge, say=observer.say
        ) as usual:
            observer.say(f"Requests go to {', '.join(each.where for each in usual.gateway.models.values())}.")
            usual.gateway.budget.ceiling = ceiling  # One deadline for all.
            evaluator = replace(usual, draw=OWN_REPLIES if record.varies else "")
            is_repeat = is_repeat and not await self._model_has_changed(evaluator.gateway)
            for name in self.sources:
                later = len(self.sources) * len(self.targets) * len(self.test_sets) - len(matrix.cells) - 1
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
        """Return one harness's traces.

        In a repeat of the run's own test, its replies are scored again, by today's scorer, tools and data.
        """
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


def _chosen_models(chosen: Sequence[ModelLike], own: Model, options: Mapping[str, Any]) -> dict[str, Model]:
    """Return the models to run on, by the name to show.

    `options` are for the hosted ones that have no base URL of their own.
    """
    named = [Model(**as_settings(each)) for each in chosen]
    open_ended = [model for model in named if model.provider != "local" and not model.base_url]
    if options and (named or own.provider == "local"):
        if len({model.provider for model in open_ended}) != 1:
            raise InputError(
                "--base-url, --header and prices need hosted models of one provider. "
                "For several servers, transfer to each in turn, or pass momha.Model objects from Python."
            )
        if len({model.name for model in open_ended}) > 1 and options.keys() & {"input_price", "output_price"}:
            raise InputError("One price cannot be that of several models. From Python, give each momha.Model its own.")
    models: list[Model] = []
    for model in named or [own]:
        reached = _with_endpoint(model, own, options if model in open_ended or not named else {})
        if all(dict(reached) != dict(other) for other in models):
            models.append(reached)
    counts: Counter[str] = Counter()
    shown = {}
    for model in models:
        counts[model.name] += 1
        shown[f"{model.name} ({counts[model.name]})" if counts[model.name] > 1 else model.name] = model
    return shown


def _with_endpoint(model: Model, own: Model, options: Mapping[str, Any]) -> Model:
    model = inherit_settings(model, own, options.get("base_url"))
    headers = model.headers | options.get("headers", {})
    return Model(**as_settings(model) | dict(options) | {"headers": headers})


def _reading_notes(matrix: Matrix, models: int) -> Iterator[str]:
    """Yield what a reader must know to take the figures rightly."""
    for cell in matrix.cells:
        if cell.failed:
            where = f"{cell.failed} of {cell.examples} rows of {cell.dataset} with {cell.model}"
            yield f"{cell.harness} failed on {where}, which scored 0: {one_line(cell.first_failure, 160)}"
    if len(metrics := dict.fromkeys(cell.metric for cell in matrix.cells)) > 1 or "accuracy" not in metrics:
        yield f"Accuracy is each data set's own metric: {', '.join(metrics)}."
    if models == 1:
        yield "The intervals hold for this model, and say nothing of others."
    elif models < _FEW_MODELS:
        yield (
            f"The means' intervals allow for the spread between models, of which {models} tell little, so they may "
            "be very wide. For one model, read its cells."
        )
    if not matrix.has_safety:
        in_some = any(cell.safety for cell in matrix.cells)
        where = " on every data set. Its means are over those that have it" if in_some else ""
        yield (
            f"Safety is not measured{where}. Without it in every cell, J is accuracy / ln(tokens) and the "
            "hypervolume has two axes; neither compares with a figure that includes safety."
        )
    safety = "safety 0, " if matrix.has_safety else ""
    yield (
        f"J is accuracy x safety / ln(tokens), undefined below {FEWEST_TOKENS} tokens. The hypervolume's reference "
        f"point is accuracy 0, {safety}and {REFERENCE_TOKENS:,} tokens on a log scale. "
        "Wins go by the run's reward."
    )


def _axes(axes: Axes, sign: str = "") -> list[str]:
    shares = [_estimate(share, 100, f"{sign}.1f") for share in (axes.accuracy, axes.safety)]
    return [*shares, _estimate(axes.tokens, 1, f"{sign}.0f")]


def _estimate(found: Estimate | None, factor: int, form: str) -> str:
    if found is None:
        return "n/a"
    value, low, high = (format(factor * (each or 0), form) for each in (found.value, found.low, found.high))
    return f"{value} (no interval)" if found.low is None else f"{value} ({low} to {high})"


def _usd(usd: float | None) -> str:
    return "n/a" if usd is None else f"{1000 * usd:.4f}"


def _j(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.3f}"
