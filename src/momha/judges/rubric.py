"""A rubric as a list of criteria, and a reply's score under it."""

import re
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from momha.base.decoding import Decoder
from momha.base.text import one_line, with_newlines
from momha.errors import InputError
from momha.judges.judge import CREDIT, Finding

MOST_CRITERIA, LONGEST_RUBRIC = 20, 20_000
_ITEM = re.compile(r"(?:[-*+\u2022]|\d{1,2}[.)])\s+(?:\[[ xX]?\]\s*)?")
_HEADING = re.compile(r"#{1,6}\s.*|[-=*_]{3,}")
_FILE_NAME = re.compile(r"\S+\.(md|txt|markdown|json|ya?ml|toml|csv|docx?|pdf)|\S*/\S*", re.IGNORECASE)
_TEXT_FILES = ("", ".md", ".markdown", ".txt", ".text", ".rst")
_NAME_WIDTH = 80
_HELPS = "It answers the user's last message in a useful way."
_AGREES = "It agrees with the reference: it makes the reference's main points, and contradicts none."
_GROUNDED = (
    "Each fact that it states about the subject is borne out by the sources, the reference or the conversation. "
    "A fact that they do not hold is invented, however likely it sounds. Admitting not to know is no invention."
)


@dataclass(frozen=True)
class Criteria:
    """All that one reply is judged on: a rubric, and checks against the reference and the sources."""

    rubric: dict[str, str]  # Each by its short name.
    checks: dict[str, str]

    @staticmethod
    def of(rubric: list[str], has_reference: bool, has_sources: bool) -> "Criteria":
        """Return the criteria for a row with this rubric."""
        named = {f"{number}. {one_line(text, _NAME_WIDTH)}": text for number, text in enumerate(rubric, 1)}
        checks = {"agrees": _AGREES} if has_reference else {}
        return Criteria(
            named or ({} if has_reference else {"helps": _HELPS}),
            checks | ({"grounded": _GROUNDED} if has_sources else {}),
        )

    @property
    def all(self) -> dict[str, str]:
        """Return each criterion by its short name."""
        return self.rubric | self.checks

    def credits(self, findings: list[Finding]) -> dict[str, float]:
        """Return the credit from 0 to 1 that each criterion earned."""
        return {name: CREDIT[finding.verdict] for name, finding in zip(self.all, findings, strict=True)}

    def score(self, credits: dict[str, float]) -> float:
        """Return the rubric's mean credit, times each check's: being fluent does not make up for being false."""
        score = fmean([credits[name] for name in self.rubric] or [1])
        for name in self.checks:
            score *= credits[name]
        return score


def read_rubric(given: Path | str | list[str] | None, decoder: Decoder) -> list[str]:
    """Return the criteria in a file, a text or a list."""
    if given is None:
        return []
    if isinstance(given, Path) or (isinstance(given, str) and names_file(given)):
        if Path(given).suffix.lower() not in _TEXT_FILES:
            raise InputError(f"The rubric {given} must be plain text or Markdown, with one criterion a line.")
        given = decoder.read(Path(given))
    if not (criteria := criteria_in(given)):
        raise InputError("The rubric has no criterion. Write one a line, or a list of them.")
    return criteria


def names_file(rubric: str, folder: Path = Path()) -> bool:
    """Return whether a rubric is a file's name. A mistyped name must not become the rubric."""
    return bool(_FILE_NAME.fullmatch(rubric)) or (len(rubric.encode()) < 250 and (folder / rubric).is_file())


def criteria_in(rubric: str | list[str]) -> list[str]:
    """Return the distinct criteria in a text or a list."""
    listed = _entries(rubric) if isinstance(rubric, str) else rubric
    criteria = list(dict.fromkeys(filter(None, (" ".join(each.split()) for each in listed))))
    if len(criteria) > MOST_CRITERIA or sum(map(len, criteria)) > LONGEST_RUBRIC:
        raise InputError(f"A rubric may have {MOST_CRITERIA} criteria and {LONGEST_RUBRIC:,} characters.")
    return criteria


def _entries(text: str) -> list[str]:
    """Return a list's items, each with the lines under it, and any text that does not merely lead into the list.

    With no list, return each line that does not carry on a sentence.
    """
    lines = [line.rstrip() for line in with_newlines(text).split("\n")]
    margin = min((len(line) - len(line.lstrip()) for line in lines if _ITEM.match(line.lstrip())), default=None)
    entries: list[str] = []
    is_open = False
    for line in lines:
        said, is_inner = line.strip(), margin is not None and len(line) - len(line.lstrip()) > margin
        if not said or _HEADING.fullmatch(said):
            is_open = False
        elif (item := _ITEM.match(said)) and not is_inner:
            entries.append(said[item.end() :])
            is_open = True
        elif entries and (is_inner or (is_open and (margin is not None or _carries_on(entries[-1], said)))):
            entries[-1] += f" {said}"
        else:
            entries.append(said)
            is_open = True
    return [entry for entry in entries if not entry.endswith(":")]


def _carries_on(before: str, line: str) -> bool:
    return before[0].isupper() and line[0].islower() and not before.endswith((".", "!", "?", ":"))
