"""Free text: a short answer that must match, or anything at all under the user's own scorer."""

import re
from typing import Any

from momha.data.files import Record
from momha.data.task import Row, Task
from momha.kinds.base import Grade, GradingContext, Kind
from momha.kit.text import answer_key


class Text(Kind):
    """A prediction is right if it equals the answer."""

    closed = True

    def recognises(self, task: Task, records: list[Record], target: str | None) -> bool:
        """Take any task with a scorer of the user's."""
        return task.scorer is not None

    async def grade(self, prediction: Any, row: Row, context: GradingContext) -> Grade:
        """Compare but for letter case, spacing and a closing full stop. Containing the answer is not enough."""
        return Grade(float(prediction is not None and _bare(prediction) == _bare(row.target)))


def _bare(answer: object) -> str:
    return re.sub(r"(?<=\w)[.\u3002]$", "", answer_key(answer))


KIND = Text()
