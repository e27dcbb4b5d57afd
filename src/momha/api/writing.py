"""`momha.harness`: one of the papers' harnesses, or a usual one to compare with, as a file."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel

from momha.api.project import TaskLike, resolve
from momha.base.storage import PathLike, writing
from momha.tasks.kinds.writing import named_harness


class Written(BaseModel):
    name: str
    source: str
    file: str | None

    def in_words(self) -> str:
        return f"Wrote {self.file}." if self.file else self.source.rstrip()


def harness(name: str, task: TaskLike, *, out: PathLike | None = None, **options: Any) -> Written:
    """The source of a named harness for this task. `options` are the task's, and `prompt`."""
    job = resolve(task, options)
    dataset = job.dataset()
    source = named_harness(name, dataset.info, job.template(dataset))
    if out is not None:
        with writing(out), Path(out).open("x", encoding="utf-8") as file:
            file.write(source)
    return Written(name=name, source=source, file=None if out is None else str(out))
