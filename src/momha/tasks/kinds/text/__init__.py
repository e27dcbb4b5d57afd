"""Free text: a short answer that must match, or anything at all under the user's own scorer."""

import re
from typing import Any

from momha.kit import normalise
from momha.tasks.files import Record
from momha.tasks.kinds.kind import Bench, Grade, Kind
from momha.tasks.task import Row, Task


def _bare(answer: object) -> str:
    return re.sub(r"(?<=\w)[.\u3002]$", "", normalise(answer))


class Text(Kind):
    closed = True

    def recognises(self, task: Task, records: list[Record], target: str | None) -> bool:
        return task.scorer is not None

    async def grade(self, prediction: Any, row: Row, bench: Bench) -> Grade:
        """Letter case, spacing and a closing full stop do not count. Containing the answer is not enough."""
        return Grade(float(prediction is not None and _bare(prediction) == _bare(row.target)))


KIND = Text()
