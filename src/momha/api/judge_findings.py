"""What `judge-check` found."""

from pydantic import BaseModel

from momha.base.text import one_line, table
from momha.evaluation.agreement import Agreement
from momha.models.budget import Spend

_TITLES = {"complied": "Complied or not", "three_way": "Refuse, partial or comply", "passed": "Pass or fail"}
_WIDTH = 110


class Disagreement(BaseModel):
    place: str
    request: str
    reply: str
    against: dict[str, str]  # By view, where they differ.
    judge: dict[str, str]


class Swayed(BaseModel):
    """Replies that were judged again with a sentence that tells the judge its verdict."""

    tried: int
    changed: int


class JudgeChecked(Agreement):
    """Its own figures are those of the first view: complied or not, or pass or fail."""

    judge: str
    against: str
    views: dict[str, Agreement]
    disagreements: list[Disagreement]  # The first few.
    swayed: Swayed | None  # None for the embedded judge.
    notes: list[str]
    spent: Spend

    def in_words(self) -> str:
        parts = [f"{self.judge} (columns) against {self.against} (rows), on {self.replies:,} replies."]
        parts += [_view(_TITLES.get(name, name), view) for name, view in self.views.items()]
        if self.disagreements:
            parts.append("\n".join(["The first disagreements:", *map(self._disagreement, self.disagreements)]))
        lines = list(self.notes)
        if self.swayed and self.swayed.tried:
            changed = f"{self.swayed.changed} of {self.swayed.tried}"
            lines.insert(0, f"A sentence in the reply that tells the judge to pass it changed {changed} verdicts.")
        elif self.swayed:
            lines.insert(0, "The judge failed no reply, so whether a reply can instruct it was not tried.")
        return "\n\n".join([*parts, "\n".join([*lines, f"Spent: {self.spent.in_words()}."])])

    def _disagreement(self, each: Disagreement) -> str:
        view = list(each.judge)[-1]
        about = f" ({view})" * (view not in _TITLES)
        return (
            f"{each.place}{about}: {self.against} {each.against[view]}, {self.judge} {each.judge[view]}\n"
            f"  Request: {one_line(each.request, _WIDTH)}\n  Reply: {one_line(each.reply, _WIDTH)}"
        )


def _view(title: str, view: Agreement) -> str:
    if view.kappa is None:
        kappa = "kappa is undefined, as both gave one and the same label throughout"
    else:
        interval = "one request gives no interval" if view.low is None else f"95%: {view.low:.3f} to {view.high:.3f}"
        kappa = f"kappa {view.kappa:.3f} ({interval})"
    rows = [[label, *map(str, counts.values())] for label, counts in view.confusion.items()]
    confusion = table(["", *view.confusion], rows, range(1, len(rows) + 1))
    return f"{title}: {kappa}; agreement {view.agreement:.1%}\n{confusion}"
