"""For maths: reading a final answer, and finding solved problems."""

import math
import re
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from importlib import import_module
from typing import Any

from momha.kit.chunking import chunk
from momha.kit.parsing import ANSWER_IS, USUAL_NAMES, final_parts, strip_reasoning
from momha.kit.text import Example, as_text, cell_text, is_denied, words
from momha.kit.values import known_unit, split_unit, units_agree

_NUMBER = r"-?(?:\d+(?:,\d{3})*(?:\.\d+)?|\.\d+)(?:/\d+)?"
_BOX = re.compile(r"\\(?:boxed|fbox)(?![a-zA-Z])\s*(?:\{|([^\s${}]+))")
_BRACE = re.compile(r"\\.|[{}]")
_OR_ELSE = re.compile(rf"(?:[\s$,(]|\\[)\]]){{0,6}}or (?:maybe |perhaps )?\$?({_NUMBER})")
_HASHES = re.compile(r"(?<!#)#### *([-$\\.\d][^\n#]*)")
_STATED = re.compile(rf"{ANSWER_IS}(?:(?:\$\$|\\\[)\s*)?([^\n]+?)(?=\.\s|\n|$)")
_SENTENCE_END = re.compile(r"\n|[.!?]\s|\u3002")
_LEADS_IN = re.compile(rf"{ANSWER_IS}|(?i:\b(?:so|thus|hence|therefore)\b,?)")
_MARKUP = re.compile(r"[\s$*#.\u3002]|\\[][()]")
_EQUATION = re.compile(r"(?:\\[a-z]+|[a-zA-Z](?![a-zA-Z])|[\d+\-/^_=(){},])*+(?<==)")
_SIGN = re.compile(r"(?:(?<![a-zA-Z\d)])(?<![\d)] )([-\u2212]))?\\?([$\u00a3\u00a5\u20a0-\u20bf]?)\Z")
# Words, names, further lines, calculations, and signs such as a cross or a question mark.
_NOT_BARE = re.compile(r'[a-zA-Z]{2}|[\n:="#~?]|[^\d -~\u00a0-\u00a5\u00b0\u00d7\u20a0-\u20bf\u2212\u221a\u202f]')
_NEXT_WORDS = re.compile(r"(?:[ $*}]|\\[)\], ]|\\text\{)*+([^\n.,;:!?(){}$*\u3002\uff0c]{0,80})")
_LATEX_TOKEN = re.compile(r"(\\[a-zA-Z]+|[\^_](?:\{[^{}]{1,12}\}|\w)|[=<>!+|])")
_LONGEST_SOLUTION, _SOLUTION_END, _PASSAGE_WORDS = 2000, 400, 200
_TOP_LEVEL = 5
_SATURATION, _LENGTH_WEIGHT = 1.5, 0.75


def final_answer(reply: str, guess: bool = False) -> str:
    """Return what a reply boxes or calls its answer, with rivals joined by commas; else "".

    With `guess`, so does the only value in its last sentence, unless a common word for "not" stands beside it.
    """
    reply = strip_reasoning(reply).strip()
    parts = final_parts(reply, USUAL_NAMES)
    if len(parts) != 1:
        parts = reply.splitlines()[-1:] if guess else []
    found = _marked(reply, with_units=True) or _joined(filter(_is_bare, parts))
    return _last_number(reply) if guess and not found else found


def solution_answer(solution: str) -> str:
    """Return the answer that a worked solution marks. Unlike a reply, it is trusted not to deny it."""
    return _marked(re.sub(r"(?i)\b(?=answer(?: is\b|\**:))", "\n", solution), with_units=False)


def same_value(one: str | None, other: str | None) -> bool:
    """Return whether two answers are written alike, but for a unit that only one has, or that they spell otherwise."""
    (number, unit), (other_number, other_unit) = split_unit(one or ""), split_unit(other or "")
    return (number, unit.scale) == (other_number, other_unit.scale) and units_agree(unit, other_unit)


def plain_value(text: str, boxed: bool = False) -> str:
    """Return the one value that a text boxes, puts after `####` or consists of; "" if there is any doubt.

    Where a box was asked for (`boxed`), it may stand in a sentence that does not plainly deny it.
    """
    if boxes := list(_boxes(text)):
        is_stated = _stands_alone(text, *boxes[-1]) or (boxed and not is_denied(text, r"\\boxed"))
        is_sure = len({_unwrapped(box) for box, _ in boxes}) == 1 and is_stated
        return _marked(text, with_units=True) if is_sure else ""
    if hashed := _HASHES.findall(text):
        found = {_unwrapped(each) for each in hashed if _is_bare(each)} if text.endswith(hashed[-1]) else set()
    else:
        found = {_unwrapped(text)} if _is_bare(text) else set()
    return found.pop() if len(found) == 1 else ""


def as_written(value: str, text: str) -> str:
    """Return a bare number with the sign, currency, scale and unit that it has where the text last gives it."""
    number = re.fullmatch(r"-?(\d[\d.,]*)", value)
    places = list(re.finditer(rf"(?<![\d.,]){re.escape(number[1])}(?![.,]?\d)", text)) if number else []
    if not number or not places:
        return value
    start, end = places[-1].span()
    before = _SIGN.search(text, max(start - 3, 0), start)
    minus, currency = before.groups("") if before else ("", "")
    if text[end : end + 1] == "$":  # LaTeX, and no money.
        currency = ""
    sign = "-" if minus or value.startswith("-") else ""
    return _with_unit(text, sign + currency + number[1], end).strip()


def from_first_box(text: str) -> str:
    """Return a text from the paragraph of its first box on, or all of it if it has none."""
    box = _BOX.search(text)
    return text[text.rfind("\n\n", 0, box.start()) + 1 :].lstrip() if box else text


def _stands_alone(text: str, box: str, end: int) -> bool:
    """Return whether a box ends the text, with no words in it or in its sentence that could deny or change it."""
    *_, opening = _BOX.finditer(text, 0, end)
    before = _MARKUP.sub("", _LEADS_IN.sub("", _SENTENCE_END.split(text[: opening.start()])[-1]))
    unit = _with_unit(text, "", end).strip()
    after = _MARKUP.sub("", text[end:].replace(unit, "", 1))
    return not after and (not before or bool(_EQUATION.fullmatch(before))) and split_unit(box)[1].is_known()


def _marked(text: str, with_units: bool) -> str:
    if _BOX.search(text):
        boxes = {_unwrapped(box): end for box, end in _boxes(text)}
        return _joined(_with_unit(text, box, end) if with_units else box for box, end in boxes.items())
    if hashed := [found for found in _HASHES.findall(text) if not re.match(r"\d+\. \w", found)]:  # Not a heading.
        return _joined(hashed)
    *earlier, last = _STATED.findall(text) or [""]
    return _joined([*(each for each in earlier if re.fullmatch(_NUMBER, _unwrapped(each))), last])


def _with_unit(text: str, value: str, end: int) -> str:
    after = _NEXT_WORDS.match(text, end)
    return f"{value} {known_unit(after[1]) if after else ''}"


def _last_number(reply: str) -> str:
    """Return the only number in the last sentence, or after its last equals sign, as it is written there."""
    last = next((each for each in reversed(_SENTENCE_END.split(reply)) if re.search(r"\w", each)), "")
    numbers = set(re.findall(_NUMBER, last.rpartition("= ")[2]))
    if len(numbers) != 1 or is_denied(last, re.escape(number := numbers.pop())):
        return ""
    return as_written(number, last)


def _is_bare(text: str) -> bool:
    """Return whether it has a digit or a LaTeX command, and no word, name, further line or calculation."""
    rest = re.sub(r"\\[a-zA-Z]+|^[a-zA-Z] ?=", "0", _unwrapped(text))
    return bool(re.search(r"\d", rest)) and not _NOT_BARE.search(rest)


def _boxes(text: str) -> Iterator[tuple[str, int]]:
    """Yield what each box holds, and where it ends. A number that is offered instead of one counts as a box."""
    end = 0
    while box := _BOX.search(text, end):
        if box[1]:
            end = box.end()
            yield box[1], end
        elif (closing := _closing_brace(text, box.end())) is not None:
            end = closing + 1
            yield text[box.end() : closing], end
        else:
            return
        if rival := _OR_ELSE.match(text, end):
            yield rival[1], rival.end()


def _closing_brace(text: str, start: int) -> int | None:
    depth = 1
    for brace in _BRACE.finditer(text, start):
        depth += (brace[0] == "{") - (brace[0] == "}")
        if not depth:
            return brace.start()
    return None


def _unwrapped(answer: str) -> str:
    """Return an answer without LaTeX's delimiters. A dollar sign that is alone is money."""
    if len(re.findall(r"(?<!\\)\$", answer)) != 1 or not re.search(r"\$-?\.?\d|\d ?\$", answer):
        answer = re.sub(r"(?<!\\)\$", "", answer)
    return re.sub(r"(?<!\\)\\[()\[\]]", "", answer).strip().rstrip(".* ").lstrip("* ")


def _joined(answers: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(filter(None, map(_unwrapped, answers))))


def as_solution(target: object) -> str:
    """Return a train row's target as a model should write it, with the final answer in a box."""
    text = re.sub(r"<<[^<>]*>>", "", cell_text(target))  # Calculator marks.
    if _BOX.search(text):
        return text
    answer = solution_answer(text)
    working = _HASHES.sub("", text).strip() if answer else ""
    return f"{working}\nThe answer is $\\boxed{{{answer or _unwrapped(text)}}}$.".lstrip()


def solved_problems(items: Iterable[Example]) -> list[dict[str, Any]]:
    """Return rows or documents as dicts of `problem`, `solution` ("" for plain text) and `difficulty` (0 to 1)."""
    return [problem for item in items for problem in _problems_in(item)]


def _problems_in(item: Example) -> list[dict[str, Any]]:
    if {"source", "text"} <= item.keys():
        problem = item.get("problem") or item.get("question")
        target = item.get("solution") or item.get("answer", item.get("target", ""))
        if not problem or target == "":
            return [
                {"problem": each["text"], "solution": "", "difficulty": 0} for each in chunk([item], _PASSAGE_WORDS)
            ]
    else:
        problem, target = as_text(item), item["target"]
    solution = as_solution(target)
    level = re.search(r"\d", str(item.get("level", "")))
    difficulty = int(level[0]) / _TOP_LEVEL if level else len(solution) / _LONGEST_SOLUTION
    if len(solution) > _LONGEST_SOLUTION:
        solution = f"{solution[: _LONGEST_SOLUTION - _SOLUTION_END]}\n...\n{solution[-_SOLUTION_END:]}"
    return [{"problem": cell_text(problem), "solution": solution, "difficulty": min(difficulty, 1)}]


def latex_tokens(text: str) -> list[str]:
    r"""Words, with LaTeX such as `\frac` and `^{2}` kept whole."""
    tokens = []
    for at, piece in enumerate(_LATEX_TOKEN.split(re.sub(r"\\(?:left|right)\b", "", text))):
        if at % 2 == 0:
            tokens += words(piece)
        elif piece[0] in "^_":
            tokens.append(f"{piece[0]}{{{piece[1:].strip('{}')}}}")
        else:
            tokens.append(re.sub(r"^\\[dt](?=frac|binom)", r"\\", piece))
    return tokens


class BM25:
    """BM25 search on one field of some dicts, by plain words or with `tokens=latex_tokens`."""

    def __init__(
        self, items: Iterable[Example] = (), field: str = "problem", tokens: Callable[[str], list[str]] = words
    ) -> None:
        import_module("numpy")  # Here, so that the parsers do without it, and no example has to load it.
        self._field, self._tokens = field, tokens
        self._items: list[Example] = []
        self._lengths = array("i")
        self._postings: dict[str, array[int]] = {}  # An item's number, its count of the token, and so on.
        self.add(items)

    def add(self, items: Iterable[Example]) -> None:
        """Index more items."""
        for item in items:
            counts = Counter(self._tokens(str(item[self._field])))
            for token, count in counts.items():
                self._postings.setdefault(token, array("i")).extend((len(self._items), count))
            self._items.append(item)
            self._lengths.append(counts.total())

    def search(self, query: Example | str, count: int) -> list[dict[str, Any]]:
        """Return the best items that share a token with the query, each with its `score` relative to the first."""
        import numpy as np

        scores, lengths = np.zeros(len(self._items)), np.array(self._lengths)
        usual_length = lengths.sum() / max(len(lengths), 1)
        for token in sorted(self._postings.keys() & self._tokens(as_text(query))):
            rows, counts = np.array(self._postings[token]).reshape(-1, 2).T
            rarity = math.log(1 + (len(scores) - len(rows) + 0.5) / (len(rows) + 0.5))
            damping = _SATURATION * (1 - _LENGTH_WEIGHT + _LENGTH_WEIGHT * lengths[rows] / usual_length)
            scores[rows] += rarity * counts / (counts + damping)
        best = [row for row in np.argsort(-scores, kind="stable")[:count] if scores[row]]
        return [{**self._items[row], "score": float(scores[row] / scores[best[0]])} for row in best]
