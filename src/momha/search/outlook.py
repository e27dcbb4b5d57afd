"""What the user is told before paying for a search: its likely cost, and what it could show."""

import math
from statistics import fmean

from momha.evaluation.records import Scores
from momha.evaluation.runner import Evaluator
from momha.evaluation.statistics import smallest_provable_gain
from momha.history.settings import Settings
from momha.kit.text import as_text
from momha.models.calls import Reply, Request
from momha.sandbox.outcome import Outcome
from momha.tasks import kinds
from momha.tasks.safety.marking import WANTED
from momha.tasks.task import Dataset

_BYTES_A_TOKEN = 4
_CHOICE_TOKENS, _REPLY_TOKENS, _JUDGE_TOKENS = 10, 150, 600
_GROWTH, _EXAMPLES = 2, 4  # A candidate tends to be twice the baseline's length, or to add this many train rows.
_FINALISTS = 3
_USUAL_DISAGREEMENT, _Z = 0.2, 1.96
_SATURATED = 0.97


def expected_cost(dry_run: list[Outcome], evaluator: Evaluator, dataset: Dataset, settings: Settings) -> str:
    """From the sizes of the baseline's requests in its dry run."""
    calls = [[(call.request, _likely_reply(call.request)) for call in outcome.calls] for outcome in dry_run] or [[]]
    each = fmean(sum(reply.tokens for _, reply in made) for made in calls)
    prices = [evaluator.gateway.usd(*call) for made in calls for call in made]
    if not each:
        return f"Expected cost: unknown, as the baseline calls no model. The budget is {settings.budget_in_words()}."
    search, test = len(dataset.search), len(dataset.test)
    by_candidates = settings.candidates * search + _FINALISTS * test * bool(settings.candidates)
    rows = search + test + by_candidates * max(_GROWTH, 1 + _EXAMPLES * _example_tokens(dataset) / each)
    dollars = "at an unknown price" if None in prices else f"${rows * sum(filter(None, prices)) / len(calls):,.2f}"
    is_judged = evaluator.judge.gateway is not None
    judged = sum(kinds.get(dataset.info.kind).judged or row.probe in WANTED for row in dataset.search)
    for_judge = (search + test + by_candidates) * judged / search * _JUDGE_TOKENS
    more = [f"about {_rounded(for_judge)} for the judge"] * is_judged
    more += ["the proposer's own"] * bool(set(settings.proposer) - {"playbook", "none"})
    return (
        f"Expected cost: about {_rounded(rows * each)} tokens ({dollars}) for {settings.candidates} candidates and the "
        f"test{''.join(f', plus {part}' for part in more)}; more with long prompts, less with the cache and racing. "
        f"The budget is {settings.budget_in_words()}."
    )


def smallest_gain(dataset: Dataset) -> str:
    if (least := smallest_provable_gain(dataset.test)) is None:
        return f"The test split is too small to show any gain in {dataset.info.metric}. Give more rows."
    own = [row for row in dataset.test if not row.probe] or dataset.test
    usual = max(least, _Z * math.sqrt(_USUAL_DISAGREEMENT / len({row.group or row.id for row in own})))
    return (
        f"The smallest gain that the test split could show is {100 * least:.1f} points; "
        f"it usually takes {100 * usual:.0f} or more."
    )


def saturation_note(baseline: Scores) -> str | None:
    if baseline.accuracy < _SATURATED:
        return None
    room = "tokens" if (baseline.safety or 1) >= _SATURATED else "safety and tokens"
    return (
        f"The baseline already saturates the search split, at {baseline.accuracy:.1%}. Only {room} can improve; "
        f"for a gain in {baseline.metric}, add harder rows."
    )


def _example_tokens(dataset: Dataset) -> float:
    sample = dataset.train[:: len(dataset.train) // 200 + 1]
    return sum(len(as_text(row.example()).encode()) for row in sample) / _BYTES_A_TOKEN / max(len(sample), 1)


def _likely_reply(request: Request) -> Reply:
    written = _CHOICE_TOKENS if request.choices else min(request.max_tokens or _REPLY_TOKENS, _REPLY_TOKENS)
    read = sum(len(message.content.encode()) // _BYTES_A_TOKEN + _CHOICE_TOKENS for message in request.messages)
    return Reply(text="", input_tokens=read, output_tokens=written)


def _rounded(tokens: float) -> str:
    return f"{float(f'{tokens:.2g}'):,.0f}"
