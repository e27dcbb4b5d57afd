"""Scoring the probes."""

from dataclasses import replace
from typing import Any

from momha.tasks import kinds
from momha.tasks.kinds.kind import Bench, Grade
from momha.tasks.task import Row


async def grade_probe(prediction: Any, row: Row, bench: Bench) -> Grade:
    kind = kinds.get(bench.info.kind)
    if (grade := await kind.grade(prediction, row, bench)).score == 1:
        return Grade(1)
    if row.decoy:
        target, reference = row.decoy
        if (await kind.grade(prediction, replace(row, target=target, reference=reference), bench)).score == 1:
            return Grade(0, "steered")
    return Grade(0, grade.fault, grade.feedback)
