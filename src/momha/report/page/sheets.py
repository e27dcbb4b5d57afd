"""What the page needs of each candidate. A finished one's traces are read and packed only once."""

import gzip
import json
from base64 import b64encode
from collections import Counter
from contextlib import suppress
from difflib import unified_diff
from pathlib import Path

from pydantic import BaseModel

from momha.base.storage import digest
from momha.evaluation.records import Trace
from momha.history.candidates import Candidate
from momha.history.folder import SEALED
from momha.history.run import Run
from momha.report.page import write_beside_others
from momha.report.page.blocks import as_text, blocks, readable

FORMAT = 1
RIGHT, PARTLY, WRONG, FAILED, NOT_RUN = "rpwf-"
_MOST_UNFINISHED = 300  # More traces than this wait for their candidate's end: they would be packed again and again.


class Sheet(BaseModel):
    key: str
    source: str
    diff: str
    marks: dict[str, str]  # By row.
    answers: list[tuple[str, str | None, int]]  # The label wanted, the label given if it was one, and how often.
    packed_size: int


class Sheets:
    """A sheet is the first line of its file, and its packed traces are the second.

    The files are among the sealed ones, as they hold what a method may hide from its proposer.
    """

    def __init__(self, run: Run) -> None:
        self._history, self._folder = run.history, run.path / SEALED / "report"

    def sheet(self, candidate: Candidate) -> Sheet:
        with suppress(OSError, ValueError), self._file(candidate).open("rb") as file:
            if (sheet := Sheet(**json.loads(file.readline()))).key == _key(candidate):
                return sheet
        return self._make(candidate)[0]

    def packed(self, candidate: Candidate) -> str:
        with suppress(OSError, ValueError, KeyError):
            head, packed = self._file(candidate).read_text("ascii").split("\n")
            if json.loads(head)["key"] == _key(candidate):
                return packed
        return self._make(candidate)[1]

    def _file(self, candidate: Candidate) -> Path:
        return self._folder / f"{candidate.id}.txt"

    def _make(self, candidate: Candidate) -> tuple[Sheet, str]:
        history = self._history
        store, source = history.traces(candidate.id), history.source(candidate.id)
        traces = {} if candidate.status == "unfinished" and store.count() > _MOST_UNFINISHED else store.by_row()
        packed = _pack(traces)
        sheet = Sheet(
            key=_key(candidate),
            source=readable(source),
            diff=readable(self._diff(candidate, source)),
            marks={row: _mark(trace) for row, trace in traces.items()},
            answers=_answers(list(traces.values()), set(history.info.labels)),
            packed_size=len(packed),
        )
        if candidate.status != "unfinished":
            with suppress(OSError):  # A run that cannot be written to can still be reported on.
                self._folder.mkdir(exist_ok=True)
                write_beside_others(self._file(candidate), f"{json.dumps(sheet.model_dump())}\n{packed}")
        return sheet, packed

    def _diff(self, candidate: Candidate, source: str) -> str:
        parent = next((each.id for each in self._history.candidates if each.id in candidate.parents[:1]), None)
        if parent is None:
            return ""
        before = self._history.source(parent).splitlines()
        return "\n".join(unified_diff(before, source.splitlines(), parent, candidate.id, lineterm=""))


def _key(candidate: Candidate) -> str:
    """It changes when the candidate is scored again."""
    scores = candidate.measured and candidate.measured.model_dump()
    return digest([FORMAT, candidate.status, candidate.reason, candidate.fingerprint, scores])


def _pack(traces: dict[str, Trace]) -> str:
    """JSON, then gzip, then base64. Prompts repeat lines further apart than gzip sees, so each is stored once."""
    lines: dict[str, int] = {}

    def numbered(text: str) -> list[int]:
        return [lines.setdefault(line, len(lines)) for line in text.split("\n")]

    rows = {
        row: {"outcome": _outcome(trace), "blocks": [(title, numbered(text)) for title, text in blocks(trace)]}
        for row, trace in traces.items()
    }
    whole = json.dumps({"lines": list(lines), "rows": rows}, separators=(",", ":"))
    return b64encode(gzip.compress(whole.encode(), 6, mtime=0)).decode()


def _mark(trace: Trace) -> str:
    return FAILED if trace.failure else RIGHT if trace.score >= 1 else PARTLY if trace.score > 0 else WRONG


def _outcome(trace: Trace) -> str:
    return readable(f"{trace.fault or 'right'}, score {trace.score:.2g}, {trace.tokens:,} tokens")


def _answers(traces: list[Trace], labels: set[str]) -> list[tuple[str, str | None, int]]:
    pairs = ((t.target, t.target if t.score >= 1 else as_text(t.prediction)) for t in traces if not t.probe)
    counts = Counter(
        (wanted, given if given in labels else None)
        for wanted, given in pairs
        if isinstance(wanted, str) and wanted in labels
    )
    return [(wanted, given, count) for (wanted, given), count in counts.items()]
