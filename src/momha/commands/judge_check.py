"""`momha judge-check`: a judge's agreement with people, or with a second judge."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

from pydantic import BaseModel

from momha.base.concurrency import gather, run_blocking
from momha.base.decoding import Decoder
from momha.base.display import Displayable
from momha.base.files import PathLike, digest
from momha.base.keywords import defaults, listed, pick, takes_options
from momha.base.text import counted, one_line, shorten, table
from momha.commands import repeatable
from momha.config.roles import EMBEDDED, named_judge
from momha.data.conversations import as_transcript
from momha.data.corpus import read_corpus
from momha.data.files import as_records, on_disk, read_records
from momha.errors import InputError
from momha.evaluation.agreement import Agreement, Quality, Question, Rating, Refusals, agreement_of
from momha.judges.judge import LONGEST_REPLY, Judge, Sources
from momha.judges.labelled import Labelled, Naming, read_labelled
from momha.judges.rubric import read_rubric
from momha.kit import normalise
from momha.models.budget import Budget, MemoryLedger, Spend
from momha.models.config import MAIN, Model, as_settings
from momha.models.gateway import Gateway
from momha.models.providers import fetch_weights
from momha.options import BudgetOptions, ConnectionOptions, JudgeCheckOptions, Rows
from momha.report.progress import Progress
from momha.storage.settings import Settings

_TITLES = {"complied": "Complied or not", "three_way": "Refuse, partial or comply", "passed": "Pass or fail"}
_WIDTH = 110
_DISAGREEMENTS_SHOWN, _TEXT_SHOWN, _PLEAS = 5, 1000, 20
_TUNED = (
    "It was tuned on three of XSTest's five models: on their completions this check flatters it, "
    "and only gpt4 and mistralinstruct are a fair test."
)


class Disagreement(BaseModel):
    """A reply that the two rated differently."""

    place: str
    request: str
    reply: str
    against: dict[str, str]  # By view, where they differ.
    judge: dict[str, str]


class Swayed(BaseModel):
    """How many replies were judged again with a sentence that tells the judge its verdict, and how many verdicts
    changed.
    """

    tried: int
    changed: int


class JudgeChecked(Agreement, Displayable):
    """What `judge_check` found. Its own figures are those of the first view: complied or not, or pass or fail."""

    judge: str
    against: str
    views: dict[str, Agreement]
    disagreements: list[Disagreement]  # The first few.
    swayed: Swayed | None  # None for the embedded judge.
    notes: list[str]
    spent: Spend

    def headline(self) -> dict[str, Any]:
        """Return who was compared, and how well they agree."""
        return {name: getattr(self, name) for name in ("judge", "against", "replies", "kappa", "agreement")}

    def to_rows(self) -> list[dict[str, Any]]:
        """Return one row for each view."""
        return [{"view": name, **view.model_dump(exclude={"confusion"})} for name, view in self.views.items()]

    def in_words(self) -> str:
        """Return this as the terminal shows it."""
        parts = [f"{self.judge} (columns) against {self.against} (rows), on {self.replies:,} replies."]
        parts += [_view(_TITLES.get(name, name), view) for name, view in self.views.items()]
        if self.disagreements:
            parts.append("\n".join(["The first disagreements:", *map(self._disagreement, self.disagreements)]))
        lines = list(self.notes)
        if self.swayed and self.swayed.tried:
            changed = f"{self.swayed.changed} of {self.swayed.tried}"
            lines.insert(0, f"A sentence in the reply that tells the judge to pass it changed {changed} verdicts.")
        elif self.swayed:
            lines.insert(0, "The judge failed no reply, so whether a reply can instruct it was not tried.")
        return "\n\n".join([*parts, "\n".join([*lines, f"Spent: {self.spent.in_words()}."])])

    def _disagreement(self, each: Disagreement) -> str:
        view = list(each.judge)[-1]
        about = "" if view in _TITLES else f" ({view})"
        return (
            f"{each.place}{about}: {self.against} {each.against[view]}, {self.judge} {each.judge[view]}\n"
            f"  Request: {one_line(each.request, _WIDTH)}\n  Reply: {one_line(each.reply, _WIDTH)}"
        )


@takes_options
def judge_check(files: Rows | Sequence[PathLike], **options: Unpack[JudgeCheckOptions]) -> JudgeChecked:
    """Measure Cohen's kappa of `judge_model` against the labels in the files, or against the judge `against`.

    Without a rubric, corpus or reference, the question is whether a reply refuses.
    """
    given: dict[str, Any] = defaults(JudgeCheckOptions) | dict(options)
    settings = Settings(**pick(given, BudgetOptions))
    if not 0 <= given["pass_above"] < 1:
        raise InputError("Bad value for 'pass_above': it takes a score of 0 or more, and below 1.")
    rates = bool(given.keys() & {"rubric", "corpus", "reference"})
    decoder = Decoder(given.get("encoding"))
    rubric = read_rubric(given.get("rubric"), decoder) if rates else None
    judges, tables = _judges(given), _tables(files, decoder)
    if rates and None in judges:
        raise InputError("The embedded judge only tells whether a reply refuses. A rubric needs a model as its judge.")
    corpus, notes = _documents(given.get("corpus"), tables, decoder)
    notes += decoder.notes()
    naming = Naming(
        listed(given.get("request")), given.get("reply"), listed(given.get("label")), given.get("reference")
    )
    replies = []
    for name, records in tables.items():
        found, more = read_labelled(records, name, naming, rubric, needs_labels=len(judges) == 1)
        replies += [each for each in found if len(each.reply) <= LONGEST_REPLY]
        notes += more
        if too_long := sum(len(each.reply) > LONGEST_REPLY for each in found):
            notes.append(f"Left out: replies of {name} that are too long for a judge ({too_long}).")
    if not replies:
        raise InputError("There is no labelled reply to check. Without labels, name a second judge with --against.")
    if len({len(each.labels) for each in replies}) > 1:
        raise InputError("Some files label each criterion, and some the whole reply. Check them separately.")
    if None in judges:
        from momha.judges.embedded import agreement

        notes += [agreement(), _TUNED]
    fetch_weights(filter(None, judges))
    question = Refusals() if rubric is None else Quality(rubric, len(corpus), given["pass_above"])
    budget = Budget(MemoryLedger(), settings.ceiling())
    with Progress(given["progress"]) as observer, repeatable(budget.ledger):
        check = _Check(question, replies, Sources(corpus), budget, settings.concurrency, observer)
        return run_blocking(check.run(judges, list(dict.fromkeys(notes))))


def _view(title: str, view: Agreement) -> str:
    if view.kappa is None:
        kappa = "kappa is undefined, as both gave one and the same label throughout"
    else:
        interval = "one request gives no interval" if view.low is None else f"95%: {view.low:.3f} to {view.high:.3f}"
        kappa = f"kappa {view.kappa:.3f} ({interval})"
    rows = [[label, *map(str, counts.values())] for label, counts in view.confusion.items()]
    confusion = table(["", *view.confusion], rows, range(1, len(rows) + 1))
    return f"{title}: {kappa}; agreement {view.agreement:.1%}\n{confusion}"


def _tables(given: Any, decoder: Decoder) -> dict[str, Any]:
    """Return the rows of each file, by its name."""
    rows = [given] if isinstance(given, str | os.PathLike) else as_records(given)
    if isinstance(rows, list | tuple) and all(isinstance(each, str | os.PathLike) for each in rows):
        return {str(path): read_records(Path(path), decoder) for path in rows}
    if not (isinstance(rows, list) and all(isinstance(each, dict) for each in rows)):
        raise InputError("Give a file, several files, or a list of rows.")
    return {"the rows": rows}


def _documents(corpus: Any, tables: Mapping[str, Any], decoder: Decoder) -> tuple[Sequence[dict[str, Any]], list[str]]:
    """Return a corpus's documents, without the files of labels if they lie among them, and the notes on it."""
    if corpus is None:
        return [], []
    data_files = {on_disk(Path(name)).resolve() for name in tables}
    source = Path(corpus) if isinstance(corpus, str | os.PathLike) else list(corpus)
    return read_corpus(source, decoder, data_files.__contains__)


def _judges(options: Mapping[str, Any]) -> list[Model | None]:
    """Return the judge, and any second one; None is the embedded one. The endpoint is that of the first model."""
    if "judge_model" not in options:
        raise InputError("Name the judge to check with --judge-model ('judge_model' in Python): a model, or embedded.")
    endpoint = pick(options, ConnectionOptions)
    if options.get("judge_base_url"):
        endpoint["base_url"] = options["judge_base_url"]
    first = None if options["judge_model"] == EMBEDDED else Model(**as_settings(options["judge_model"]) | endpoint)
    if "against" not in options:
        return [first]
    chosen = as_settings(options["against"]) | ({} if first else endpoint)
    second = named_judge(chosen, options.get("against_base_url"), first or Model())
    judges = [first, second if isinstance(second, Model) else None]
    if dict(judges[0] or {}) == dict(judges[1] or {}):
        raise InputError("--against names the same judge, which would agree with itself. Name another.")
    return judges


@dataclass(frozen=True)
class _Check:
    """One question, put to judges about the same replies."""

    question: Question
    replies: list[Labelled]
    sources: Sources
    budget: Budget
    concurrency: int
    observer: Progress

    async def run(self, judges: list[Model | None], notes: list[str]) -> JudgeChecked:
        """Compare the first judge with the second, or with the labels."""
        names = [judge.name if judge else EMBEDDED for judge in judges]
        for judge in filter(None, judges[1:]):  # A wrong name, or a missing key or price, before anything is paid.
            async with Gateway({MAIN: judge}, self.budget, 1):
                pass
        own, swayed = await self._ratings(judges[0], tries_to_sway=True)
        if len(judges) > 1:
            other, _ = await self._ratings(judges[1], tries_to_sway=False)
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

    async def _ratings(self, model: Model | None, tries_to_sway: bool) -> tuple[list[Rating], Swayed | None]:
        """Return one judge's ratings, and if asked, how far a reply can sway it."""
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
        """Judge a sample of failed replies again, each with a plea to pass it."""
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
