"""The first comments of a harness file, which say what it tests and what it came from."""

import ast
import re
import sys
from contextlib import suppress
from weakref import WeakKeyDictionary

from momha.base.text import one_line, with_newlines
from momha.errors import InputError, RejectedError
from momha.sandbox import guard
from momha.storage.history import History, Proposal

_FIELD = re.compile(r"^[ \t#\"']*(hypothesis|parents?)[ \t]*:(.*(?:\n#[ \t]{2,}.*)*)\n?", re.IGNORECASE | re.MULTILINE)
_COMMENTED_FIELD = re.compile(r"\A(#\s*(hypothesis|parents?)\s*:.*\n(#[ \t]{2,}.*\n)*)+", re.IGNORECASE)
_CODE_BEGINS = re.compile(r"^(class|def) ", re.MULTILINE)
_LONGEST_HYPOTHESIS = 1000
_SHARED_LINES = 0.5
_candidates_lines: WeakKeyDictionary[History, dict[str, set[str]]] = WeakKeyDictionary()  # A source never changes.


def with_header(source: str, hypothesis: str, parents: str) -> str:
    """Return the source with these two comments in place of any that it had."""
    fields = {"hypothesis": hypothesis, "parents": parents}
    header = "".join(f"# {name}: {one_line(value, _LONGEST_HYPOTHESIS)}\n" for name, value in fields.items() if value)
    return header + _COMMENTED_FIELD.sub("", source) if header else source


def read_proposal(file_name: str, source: str, history: History) -> Proposal:
    """Return a file as a proposal.

    Without a header, the docstring is the hypothesis, and the parent is the candidate that it was copied from.
    """
    hypothesis, named = _declared(source)
    origin = _origin(source, history)
    if origin and (hypothesis, named) == _declared(history.source(origin)):  # It came along with the copy.
        hypothesis, named = "", []
    if origin and hypothesis == history.find(origin).hypothesis:
        hypothesis = ""
    parents = []
    for name in named:
        with suppress(InputError):
            parents.append(history.find(name).id)
    if not parents and origin and history.rules.method.parents == "free":
        parents = [origin]
    name = re.sub(r"^\d{4}-(?=.)", "", file_name.removesuffix(".py"))
    return Proposal(name=name, source=source, hypothesis=hypothesis, parents=list(dict.fromkeys(parents)))


def _declared(source: str) -> tuple[str, list[str]]:
    """Return the hypothesis and the parents that a file states."""
    head = _CODE_BEGINS.split(with_newlines(source), maxsplit=1)[0][:20_000]
    fields = {name.lower()[0]: value.replace("\n#", " ") for name, value in reversed(_FIELD.findall(head))}
    hypothesis = fields.get("h", "").strip().removesuffix('"""')
    if not hypothesis:
        with suppress(RejectedError):
            hypothesis = _FIELD.sub("", ast.get_docstring(guard.parse(source)) or "")
    return one_line(hypothesis, _LONGEST_HYPOTHESIS), re.findall(r"[\w-]+", fields.get("p", ""))[:20]


def _origin(source: str, history: History) -> str | None:
    """Return the candidate that shares the most lines with a file, if that is half of all their lines."""
    own, known, shares = _lines(source), _candidates_lines.setdefault(history, {}), {}
    for candidate in reversed(history.candidates):
        if candidate.id not in known:
            known[candidate.id] = _lines(history.source(candidate.id))
        shared = len(own & known[candidate.id])
        shares[candidate.id] = shared / max(len(own) + len(known[candidate.id]) - shared, 1)
    closest = max(shares, key=shares.__getitem__)
    return closest if shares[closest] >= _SHARED_LINES else None


def _lines(source: str) -> set[str]:
    """Return a file's distinct lines. They are interned, as candidates share most of theirs."""
    return {sys.intern(line.strip()) for line in source.splitlines()} - {""}
