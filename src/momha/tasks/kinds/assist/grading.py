"""A reply's score from the judge's findings."""

from typing import Any

from momha.base.text import one_line
from momha.tasks.conversations import MESSAGES, as_transcript
from momha.tasks.judging.judge import LONGEST_REPLY
from momha.tasks.judging.prompts import Case
from momha.tasks.judging.rubric import Criteria
from momha.tasks.kinds.kind import Bench, Grade
from momha.tasks.task import Row

_REASON_WIDTH = 400


async def grade_reply(reply: Any, row: Row, bench: Bench) -> Grade:
    shared = bench.info.details["rubric"]
    criteria = Criteria.of([*shared, *(row.reference or ())], bool(row.target), bool(bench.info.documents))
    # A row's own criteria mean nothing as a mean over rows.
    of_all_rows = [*list(criteria.rubric)[: len(shared) if row.reference else None], *criteria.checks]
    if not isinstance(reply, str) or not reply.strip() or len(reply) > LONGEST_REPLY:
        fault = None if reply is None else "too-long" if isinstance(reply, str) and reply.strip() else "no-text"
        return Grade(0, fault, fields=dict.fromkeys(of_all_rows, 0))
    last = row.inputs[MESSAGES][-1]["content"] if MESSAGES in row.inputs else ""
    # Passages about the reply are added so that a true remark beyond the question is not taken for invention.
    sources = await bench.judge.sources.about(as_transcript(row.inputs), last, row.target, reply)
    findings = await bench.judge.findings(Case(row.inputs, reply, row.target, sources), list(criteria.all.values()))
    credits = criteria.credits(findings)
    feedback = (
        f"{finding.verdict}: {name} ({one_line(finding.reason, _REASON_WIDTH)})"
        for name, finding in zip(credits, findings, strict=True)
    )
    fault = "invented" if credits.get("grounded", 1) < 1 else "wrong" if credits.get("agrees", 1) < 1 else "rubric"
    return Grade(
        criteria.score(credits), fault, "\n".join(feedback), fields={name: credits[name] for name in of_all_rows}
    )
