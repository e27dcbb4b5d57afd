"""What a reader of a result must be told beside its figures."""

from collections.abc import Iterator

from momha.base.text import counted
from momha.evaluation.records import Trace
from momha.history.candidates import History
from momha.history.result import Result
from momha.models.config import MAIN
from momha.search.outlook import saturation_note

_FEW_CALLS = 0.5


def reuse_note(times: int) -> str:
    return (
        f"The test split was reused: these rows were scored {counted(times, 'time')} before. "
        "If those scores guided any choice, this result is too hopeful."
    )


def judge_notes(judge: str | None, model: str) -> Iterator[str]:
    if judge == "embedded":
        from momha.tasks.judging.embedded import agreement

        yield agreement()
    elif judge == model:
        yield f"{model} judged its own replies, which may flatter them. `momha judge-check` measures a judge."


def reply_notes(whose: str, traces: list[Trace]) -> Iterator[str]:
    """What the provider did that the figures do not show."""
    replies = [[call.reply for call in trace.calls] for trace in traces]
    if filtered := sum(any(reply.filtered for reply in own) for own in replies):
        yield f"The provider filtered or refused a reply to {whose} on {filtered} of {len(traces)} rows."
    if estimated := sum(any(reply.usage_estimated for reply in own) for own in replies):
        yield f"The tokens of {whose} are estimated on {estimated} of {len(traces)} rows, as the server gave no count."


def notes_on(result: Result, history: History, untested: list[str]) -> Iterator[str]:
    if misses := history.find(result.best.id).misses:
        yield f"No candidate meets your limits. The one chosen comes closest, and misses {' and '.join(misses)}."
    yield from _on_the_best(result, was_settled=history.rules.settled is not None)
    if result.model_varies:
        yield (
            "The model varies at temperature 0, so each harness was tested on replies of its own, and the intervals "
            "hold that noise. --trials would narrow them."
        )
    if result.best.with_twins is not None:
        yield (
            "The verdict leaves out the test rows that have a near twin in another split. With them, the best scores "
            f"{result.best.with_twins:.1%} and the baseline {result.baseline.with_twins:.1%}."
        )
    yield from filter(None, [saturation_note(result.baseline.search)])
    yield from judge_notes(result.judge, history.rules.models[MAIN])
    if not result.confined:
        names = sorted({candidate.proposer for candidate in history.candidates if not candidate.confined})
        yield (
            f"The proposer ({', '.join(names)}) was not confined. "
            "This result holds only if it read neither the test split nor the data file."
        )
    if failed := [each for each in result.rounds if not each.proposals]:
        last = f"The last of them, by {failed[-1].proposer}: {(failed[-1].cause or 'it was cut short').rstrip('.')}."
        yield f"Of {counted(len(result.rounds), 'round')}, {len(failed)} left no candidate. {last}"
    if silent := sum(each.spent is None and each.proposer != "agent" for each in result.rounds):
        yield f"The spend leaves out {counted(silent, 'round')} in which the proposer reported no usage."
    if result.test_reused:
        yield reuse_note(result.test_reused)
    if untested:
        yield f"Not tested, for lack of budget or of a place among the finalists: {', '.join(untested)}."


def _on_the_best(result: Result, was_settled: bool) -> Iterator[str]:
    best, baseline = result.best, result.baseline
    if best.id == baseline.id:
        rows = "once the near-tie was settled" if was_settled else "on the search split"
        yield f"No candidate beat the baseline {rows}, so the baseline is the best."
    elif baseline.failed:
        yield f"The baseline failed on {baseline.failed} of {baseline.examples} test rows, which scored 0."
    if best.failed:
        yield f"The best harness failed on {best.failed} of {best.examples} test rows."
    if best.model_share == 0 and best.failed < best.examples:
        yield "The best harness made no model calls: its score is that of plain code, not of the model."
    elif 0 < best.model_share < _FEW_CALLS:
        yield (
            f"The best harness makes few model calls: it asked the model on {best.model_share:.0%} of the test "
            "rows, and plain code answered the rest."
        )
