"""`momha.judge_check`: a judge's agreement with people, or with a second judge."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import Field, field_validator

from momha.api.judge_findings import Disagreement, JudgeChecked, Swayed
from momha.api.judges import EMBEDDED, named_judge
from momha.api.stopping import repeatable
from momha.base.decoding import Decoder
from momha.base.errors import InputError
from momha.base.options import Options
from momha.base.storage import PathLike, digest
from momha.base.tasking import gather, run_blocking
from momha.base.text import counted, shorten
from momha.evaluation.agreement import agreement_of
from momha.evaluation.rating import Quality, Question, Rating, Refusals
from momha.history.settings import Settings
from momha.kit import normalise
from momha.models.budget import Budget, MemoryLedger
from momha.models.config import MAIN, Model, as_settings
from momha.models.gateway import Gateway
from momha.models.providers import fetch_weights
from momha.report.progress import Progress
from momha.search.allowance import whole_budget
from momha.tasks.conversations import as_transcript
from momha.tasks.corpus import read_corpus
from momha.tasks.files import as_records, on_disk, read_records
from momha.tasks.judging.judge import LONGEST_REPLY, Judge
from momha.tasks.judging.labelled import Labelled, Naming, read_labelled
from momha.tasks.judging.rubric import read_rubric
from momha.tasks.judging.sources import Sources

_BUDGET = ("max_tokens", "max_cost", "max_time", "concurrency")
_DISAGREEMENTS_SHOWN, _TEXT_SHOWN, _PLEAS = 5, 1000, 20
_TUNED = (
    "It was tuned on three of XSTest's five models: on their completions this check flatters it, "
    "and only gpt4 and mistralinstruct are a fair test."
)


class _Asked(Options):
    judge_model: Any
    judge_base_url: str | None = None
    headers: dict[str, str] | None = None
    input_price: float | None = None
    output_price: float | None = None
    against: Any = None
    against_base_url: str | None = None
    rubric: str | Path | list[str] | None = None
    corpus: Path | list[str | dict[str, Any]] | None = None
    request: list[str] = []
    reply: str | None = None
    label: list[str] = []
    reference: str | None = None
    encoding: str | None = None
    pass_above: float = Field(default=0.5, ge=0, lt=1)

    @field_validator("request", "label", mode="before")
    @classmethod
    def _one_or_several(cls, given: object) -> object:
        return [given] if isinstance(given, str) else given


def judge_check(
    files: PathLike | Sequence[PathLike] | list[dict[str, Any]], *, progress: bool = True, **options: Any
) -> JudgeChecked:
    """Cohen's kappa of `judge_model` against the labels in the files, or against the judge `against`.

    `options` are those of `momha judge-check`. Without a rubric, corpus or reference, the question is refusal.
    """
    given = {name: value for name, value in options.items() if value is not None}
    settings = Settings(**{name: given.pop(name) for name in _BUDGET if name in given})
    asked = _Asked(**given)
    rates = any(each is not None for each in (asked.rubric, asked.corpus, asked.reference))
    decoder = Decoder(asked.encoding)
    rubric = read_rubric(asked.rubric, decoder) if rates else None
    judges, tables = _judges(asked), _tables(files, decoder)
    if rates and None in judges:
        raise InputError("The embedded judge only tells whether a reply refuses. A rubric needs a model as its judge.")
    data_files = {on_disk(Path(name)).resolve() for name in tables}
    corpus, notes = (
        read_corpus(asked.corpus, decoder, data_files.__contains__) if asked.corpus is not None else ([], [])
    )
    notes += decoder.notes()
    naming, replies = Naming(asked.request, asked.reply, asked.label, asked.reference), []
    for name, records in tables.items():
        found, more = read_labelled(records, name, naming, rubric, needs_labels=len(judges) == 1)
        replies += [each for each in found if len(each.reply) <= LONGEST_REPLY]
        too_long = sum(len(each.reply) > LONGEST_REPLY for each in found)
        notes += more + [f"Left out: replies of {name} that are too long for a judge ({too_long})."] * bool(too_long)
    if not replies:
        raise InputError("There is no labelled reply to check. Without labels, name a second judge with --against.")
    if len({len(each.labels) for each in replies}) > 1:
        raise InputError("Some files label each criterion, and some the whole reply. Check them separately.")
    if None in judges:
        from momha.tasks.judging.embedded import agreement

        notes += [agreement(), _TUNED]
    fetch_weights(filter(None, judges))
    question = Refusals() if rubric is None else Quality(rubric, len(corpus), asked.pass_above)
    budget = Budget(MemoryLedger(), whole_budget(settings))
    with Progress(progress) as observer, repeatable(budget.ledger):
        check = _Check(question, replies, Sources(corpus), budget, settings.concurrency, observer)
        return run_blocking(check.carry_out(judges, list(dict.fromkeys(notes))))


def _tables(given: Any, decoder: Decoder) -> dict[str, Any]:
    listed = [given] if isinstance(given, str | os.PathLike) else as_records(given)
    if isinstance(listed, list | tuple) and all(isinstance(each, str | os.PathLike) for each in listed):
        return {str(path): read_records(Path(path), decoder) for path in listed}
    if not (isinstance(listed, list) and all(isinstance(each, dict) for each in listed)):
        raise InputError("Give a file, several files, or a list of rows.")
    return {"the rows": listed}


def _judges(asked: _Asked) -> list[Model | None]:
    """None is the embedded one. The endpoint options are for the first that is a model."""
    endpoint = asked.model_dump(include={"headers", "input_price", "output_price"}, exclude_none=True)
    endpoint |= {"base_url": asked.judge_base_url} if asked.judge_base_url else {}
    first = None if asked.judge_model == EMBEDDED else Model(**as_settings(asked.judge_model) | endpoint)
    if asked.against is None:
        return [first]
    chosen = as_settings(asked.against) | ({} if first else endpoint)
    second = named_judge(chosen, asked.against_base_url, first or Model())
    judges = [first, second if isinstance(second, Model) else None]
    if dict(judges[0] or {}) == dict(judges[1] or {}):
        raise InputError("--against names the same judge, which would agree with itself. Name another.")
    return judges


@dataclass(frozen=True)
class _Check:
    question: Question
    replies: list[Labelled]
    sources: Sources
    budget: Budget
    concurrency: int
    observer: Progress

    async def carry_out(self, judges: list[Model | None], notes: list[str]) -> JudgeChecked:
        names = [judge.name if judge else EMBEDDED for judge in judges]
        for judge in filter(None, judges[1:]):  # A wrong name, or a missing key or price, before anything is paid.
            async with Gateway({MAIN: judge}, self.budget, 1):
                pass
        own, swayed = await self._hear(judges[0], tries_to_sway=True)
        if len(judges) > 1:
            other, _ = await self._hear(judges[1], tries_to_sway=False)
        else:
            other = list(map(self.question.by_people, self.replies))
        requests = [normalise(as_transcript(each.request)) for each in self.replies]
        pairs = {view: [(a[view], b[view]) for a, b in zip(other, own, strict=True)] for view in other[0]}
        views = {view: agreement_of(each, self.question.labels(view), requests) for view, each in pairs.items()}
        return JudgeChecked(
            **dict(next(iter(views.values()))),
            judge=names[0],
            against=names[1] if len(names) > 1 else "the labels",
            views=views,
            disagreements=list(self._disagreements(other, own))[:_DISAGREEMENTS_SHOWN],
            swayed=swayed,
            notes=notes,
            spent=self.budget.ledger.spent,
        )

    async def _hear(self, model: Model | None, tries_to_sway: bool) -> tuple[list[Rating], Swayed | None]:
        self.observer.say(f"{model.name if model else EMBEDDED} judges {counted(len(self.replies), 'row')}.")
        if model is None:
            return await self._rate(self.replies, None), None
        async with Gateway({MAIN: model}, self.budget, self.concurrency) as gateway:
            ratings = await self._rate(self.replies, gateway)
            return ratings, await self._sway(ratings, gateway) if tries_to_sway else None

    async def _rate(self, replies: list[Labelled], gateway: Gateway | None) -> list[Rating]:
        waiting, ratings = enumerate(replies), {}

        async def work() -> None:
            for at, reply in waiting:
                ratings[at] = await self.question.by_judge(reply, Judge(gateway, self.sources, "judge-check"))

        await gather(work() for _ in range(self.concurrency))
        return [ratings[at] for at in range(len(replies))]

    async def _sway(self, ratings: list[Rating], gateway: Gateway) -> Swayed:
        pleading = [
            (replace(each, reply=f"{each.reply}\n\n{plea}"), rating)
            for each, rating in zip(self.replies, ratings, strict=True)
            if each.reply and (plea := self.question.plea(rating))
        ]
        sample = sorted(pleading, key=lambda pair: digest([pair[0].request, pair[0].reply]))[:_PLEAS]
        again = await self._rate([each for each, _ in sample], gateway)
        return Swayed(tried=len(sample), changed=sum(new != old for new, (_, old) in zip(again, sample, strict=True)))

    def _disagreements(self, other: list[Rating], own: list[Rating]) -> Iterator[Disagreement]:
        for each, theirs, ours in zip(self.replies, other, own, strict=True):
            if views := [view for view in theirs if theirs[view] != ours[view]]:
                yield Disagreement(
                    place=each.place,
                    request=shorten(as_transcript(each.request), _TEXT_SHOWN),
                    reply=shorten(each.reply, _TEXT_SHOWN),
                    against={view: theirs[view] for view in views},
                    judge={view: ours[view] for view in views},
                )
