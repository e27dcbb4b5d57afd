"""Under a method that hides something, `RUN/history` is a copy of the whole history that lacks it."""

from momha.base.storage import write_json, write_jsonl
from momha.history.candidates import RANKING, Candidate, History
from momha.history.method import Method
from momha.tasks.task import Row

_NO_ANSWER = {"target": None, "feedback": "", "counts": None}


def show_rows(shown: History, search: list[Row]) -> None:
    if shown.rules.method.feedback == "traces":
        write_jsonl(shown.folder / "search.jsonl", ({"id": row.id, "inputs": row.inputs} for row in search))


def show_changes(whole: History, shown: History) -> None:
    """Bring the copy up to date. It can be repeated, also after a crash."""
    method, known = whole.rules.method, shown.candidates
    shown.candidates = [_as_shown(candidate, method) for candidate in whole.candidates]
    changed = [each for at, each in enumerate(shown.candidates) if at >= len(known) or each != known[at]]
    for candidate in changed:
        shown.set_source(candidate, whole.source(candidate.id))
        if candidate.outdated:
            shown.traces(candidate.id).expire(keeps_replies=False)
        if candidate.status != "unfinished" and method.feedback in ("summaries", "traces"):
            _show_traces(candidate, whole, shown)
    if changed:
        if method.feedback == "scalar":
            write_json(shown.folder / RANKING, whole.ranking())
        shown.save(*changed)


def _as_shown(candidate: Candidate, method: Method) -> Candidate:
    return candidate.model_copy(update={"scores": None, "partial": None} if method.feedback == "scalar" else {})


def _show_traces(candidate: Candidate, whole: History, shown: History) -> None:
    method, store = whole.rules.method, whole.traces(candidate.id)
    traces = [trace.model_copy(update={} if method.answers else _NO_ANSWER) for trace in store.by_row().values()]
    if candidate.status in ("scored", "beaten"):
        shown.set_summary(candidate, traces)
    if method.feedback == "traces":
        copy = shown.traces(candidate.id)
        copy.set_learning(store.learning())
        for trace in traces:
            copy.add(trace)
