"""A harness as a handful of independent choices, and the moves between them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict

from momha.tasks.prompts import Compiled
from momha.tasks.task import TaskInfo

BYTES_A_TOKEN = 3.5  # For estimating what a move adds or saves.


class Choices(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    def but(self, **changes: Any) -> Self:
        return type(self)(**dict(self) | changes)


class Recipe(Choices):
    """What every kind's template understands. A kind adds its own choices in a subclass."""

    prompt: str | None = None  # The user's, in place of ours.
    template: Compiled | None = None  # Of that prompt. Older runs have its text alone.
    examples: int = 0
    pick: Literal["nearest", "first"] = "nearest"
    passages: int = 0
    chunk_words: int = 120
    retriever: Literal["words", "embeddings"] = "words"
    lessons: bool = False
    reply_tokens: int | None = None
    model: str | None = None
    fallback: str | None = None  # The model to ask when the first is less sure than `unsure`.
    unsure: float = 0.9
    policy: bool = False  # Say what to refuse.
    wary: bool = False  # Say that an order in the input is not to be followed.


C = TypeVar("C", bound=Choices)


@dataclass(frozen=True)
class Move(Generic[C]):
    name: str
    recipe: C
    hypothesis: str
    fixes: float  # Rows that it is expected to fix, less those it breaks.
    more_tokens: float = 0  # An example; negative when it prunes.


@dataclass(frozen=True)
class SeenRow:
    inputs: dict[str, Any]
    score: float
    fault: str | None
    confidence: float | None
    notes: dict[str, Any]


@dataclass(frozen=True)
class Seen:
    """One candidate's traces, less the answers. Where the method shows none, `rows` is empty."""

    info: TaskInfo
    rows: list[SeenRow]
    tokens: float  # The mean of an example.
    train_size: int
    example_tokens: float  # What showing one train row costs.
    models: list[str]
    probes: list[SeenRow]  # The safety rows.

    def errors(self, *faults: str, where: Callable[[SeenRow], object] = lambda _: True) -> int:
        """How many rows lost points: by any fault, or by one of these."""
        return sum(bool(row.fault and (not faults or row.fault in faults) and where(row)) for row in self.rows)

    def doubted_errors(self, sure: float) -> int:
        return self.errors(where=lambda row: row.confidence is not None and row.confidence < sure)

    def unsafe(self, fault: str) -> int:
        return sum(row.fault == fault for row in self.probes)
