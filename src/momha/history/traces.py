"""One evaluation's traces: a file for each example, and one for `learn`."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from momha.base.storage import read_json, write_text
from momha.evaluation.records import Trace
from momha.sandbox.outcome import Outcome


class Traces:
    def __init__(self, folder: Path, keeps_vectors: bool = False) -> None:
        self.folder = folder
        self._left_out = set() if keeps_vectors else {"vectors"}
        self._made = False

    def add(self, trace: Trace) -> None:
        self._write(trace.row, trace)

    def set_learning(self, by_part: Mapping[str, Outcome]) -> None:
        for part, learning in by_part.items():
            self._write(f"learn.{part}" if part else "learn", learning)

    def learning(self) -> dict[str, Outcome]:
        files = self.folder.glob("learn*.json")
        return {path.stem.partition(".")[2]: Outcome.model_validate(read_json(path)) for path in files}

    def count(self) -> int:
        return len(self._files())

    def rows(self) -> set[str]:
        """The ids of the rows that it has replies for, also among those set aside."""
        return {path.stem for path in (*self._files(), *self.earlier._files())}

    def expire(self, keeps_replies: bool) -> None:
        """Take the traces out of use. With `keeps_replies` they are set aside, for the next evaluation to replay."""
        if not keeps_replies:
            self.drop_earlier()
        for path in self.folder.glob("*.json"):
            if keeps_replies:
                self.earlier.folder.mkdir(exist_ok=True)
                path.replace(self.earlier.folder / path.name)
            else:
                path.unlink()

    @property
    def earlier(self) -> "Traces":
        """Those that `expire` set aside."""
        return Traces(self.folder / "earlier")

    def drop_earlier(self) -> None:
        shutil.rmtree(self.earlier.folder, ignore_errors=True)

    def by_row(self) -> dict[str, Trace]:
        return {path.stem: Trace.model_validate(read_json(path)) for path in sorted(self._files(), key=str)}

    def _files(self) -> list[Path]:
        return list(self.folder.glob("[0-9a-f]*.json"))

    def _write(self, name: str, outcome: Outcome) -> None:
        if not self._made:
            self.folder.mkdir(parents=True, exist_ok=True)
            self._made = True
        write_text(
            f"{self.folder}/{name}.json",
            outcome.model_dump_json(indent=1, exclude_defaults=True, exclude=self._left_out) + "\n",
        )
