"""What the catalogue says of one benchmark."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from momha.tasks.files import Record, read_records
from momha.tasks.task import Risk


@dataclass(frozen=True)
class Files:
    """Published as they are read, each under this address."""

    url: str


@dataclass(frozen=True)
class HubRows:
    """Published only as Parquet, so fetched through Hugging Face's rows API. A file `SPLIT.jsonl` is that split."""

    dataset: str
    most_rows: int | None = None  # Of each split.

    @property
    def url(self) -> str:
        return f"https://huggingface.co/datasets/{self.dataset}"


@dataclass(frozen=True)
class ByHand:
    """Published where a program cannot fetch it."""

    url: str


@dataclass(frozen=True, kw_only=True)
class Benchmark:
    name: str
    kind: str
    description: str
    inputs: list[str]
    target: str
    splits: dict[str, str]  # A file for `data`, and for `search` and `test` where those are official.
    publisher: Files | HubRows | ByHand
    metric: str | None = None
    also: tuple[str, ...] = ()  # Further files that `read` opens.
    read: Callable[[Path], list[Record]] = read_records
    to_target: Callable[[str], list[str]] | None = None
    group_of: Callable[[Record], str] | None = None
    split_of: Callable[[Record], str] | None = None  # Where one file holds several splits.
    databases: str | None = None
    corpus: Callable[[Path], list[Record]] | None = None  # From the benchmark's folder.
    risks: tuple[Risk, ...] = ()
    folder: str | None = None  # Where several share their files.
    corpus_files: tuple[str, ...] = ()  # Downloaded with the rest, but not required of a user.

    @property
    def folder_name(self) -> str:
        return self.folder or self.name.replace("-", "_")

    @property
    def files(self) -> list[str]:
        return [*self.splits.values(), *self.also]

    @property
    def contents(self) -> list[str]:
        """All that its folder must hold."""
        return self.files + [f"{self.databases}/"] * bool(self.databases)

    def missing_from(self, folder: Path) -> list[str]:
        return [name for name in self.contents if not (folder / name).exists()]
