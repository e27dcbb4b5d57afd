"""Progress on stderr: a live panel on a terminal, plain lines anywhere else."""

import time
from statistics import fmean
from typing import Self

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from momha.base.text import plain
from momha.evaluation.traces import Scores, Trace
from momha.models.budget import Spend

_SECONDS_BETWEEN_LINES = 30


class Progress:
    """Shows a command's evaluations as they run, with the spend and the time left."""

    def __init__(self, shown: bool) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        self._console.quiet = not shown
        self._animated = shown and self._console.is_terminal
        self._title = ""
        self._spent = Spend()
        self._total = self._after = self._done = self._tokens = self._done_in_all = 0
        self._marks: dict[str, list[float]] = {"right": [], "safety": []}
        self._seconds_before = self._began = self._last_line = 0.0
        self._live = Live(console=self._console, get_renderable=self._panel, transient=True, refresh_per_second=4)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def say(self, text: str, style: str = "") -> None:
        """Print a line, made safe for the terminal."""
        self._console.print(plain(text), style=style, soft_wrap=not self._animated)

    def begin(self, title: str, hypothesis: str, examples: int, examples_after: int) -> None:
        """Announce an evaluation of this many examples, with `examples_after` still to come in later ones."""
        self._title, self._total, self._after = title, examples, examples_after
        self._done = self._tokens = 0
        self._marks = {name: [] for name in self._marks}
        self._began = self._last_line = time.monotonic()
        self.say(f"{title}: {hypothesis}" if hypothesis else title, "bold" if not hypothesis else "")
        if self._animated:
            self._live.start()

    def advance(self, trace: Trace, spent: Spend) -> None:
        """Count one finished example."""
        self._done += 1
        self._done_in_all += 1
        self._marks["safety" if trace.probe else "right"].append(trace.score)
        self._tokens += trace.tokens
        self._spent = spent
        if not self._animated and time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            self.say(f"  {self._so_far()} | {self._spent_and_time_left()}")

    def end(self, scores: Scores, is_new_best: bool) -> None:
        """Print an evaluation's scores."""
        mark, style = (" (best so far)", "green") if is_new_best else ("", "")
        self.say(f"  {scores.in_words()}{mark} | {self._spent_and_time_left()}", style)
        self._seconds_before += time.monotonic() - self._began
        self._began = time.monotonic()

    def _so_far(self) -> str:
        shares = (f"{name} {f'{fmean(marks):.0%}' if marks else 'n/a'}" for name, marks in self._marks.items())
        return f"{self._done}/{self._total}: {', '.join(shares)}, tokens {self._tokens / max(self._done, 1):.0f}"

    def _spent_and_time_left(self) -> str:
        spent = f"spent {self._spent.in_words()}"
        examples_left = self._total - self._done + self._after
        if not (self._done_in_all and examples_left):
            return spent
        left = round((self._seconds_before + time.monotonic() - self._began) / self._done_in_all * examples_left)
        return f"{spent} | about {left // 60}:{left % 60:02} left"

    def _panel(self) -> Group:
        bar = ProgressBar(total=max(self._total, 1), completed=self._done, width=40)
        return Group(Text(plain(f"{self._title}  {self._so_far()}")), bar, Text(f"\n{self._spent_and_time_left()}"))
