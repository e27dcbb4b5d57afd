"""All that it takes to run a harness on a task, short of a model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from momha.base.documents import Documents
from momha.evaluation.grading import Grader, Workshop
from momha.sandbox.outcome import Program, Sandbox
from momha.tasks.task import Row, TaskInfo

_SAMPLED_CHARACTERS = 2**18


@dataclass(frozen=True)
class Stage:
    sandbox: Sandbox
    workshop: Workshop
    info: TaskInfo
    train: list[Row]
    corpus: Sequence[dict[str, Any]]
    models: list[str]
    concurrency: int
    seed: int

    @property
    def grader(self) -> Grader:
        return Grader(self.info, self.workshop)

    def parts(self, rows: list[Row]) -> Iterator[tuple[Self, list[Row]]]:
        """A stage for each data set that these rows are from, with its share of them."""
        for part in self.info.each_part():
            if own := self.info.rows_of(part, rows):
                yield replace(self, info=part, train=self.info.rows_of(part, self.train)), own

    def with_less_corpus(self) -> Self:
        """For checks, as indexing a large corpus takes a while. Itself, if its corpus is small."""
        whole = Documents.of(self.corpus)
        start = whole.start(_SAMPLED_CHARACTERS)
        return self if start is whole else replace(self, corpus=start)

    def program(self, source: str, train: list[Row]) -> Program:
        config = self.info.harness_config(self.models, self.corpus)
        return Program(source, config, [row.example() for row in train], self.seed, self.info.online)
