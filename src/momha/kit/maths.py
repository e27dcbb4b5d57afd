"""For maths: reading a final answer, and finding solved problems."""

import math
import re
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from importlib import import_module
from typing import Any

from momha.kit.chunking import chunk
from momha.kit.parsing import strip_reasoning
from momha.kit.text import Example, as_text, words

_NUMBER = r"-?(?:\d+(?:,\d{3})*(?:\.\d+)?|\.\d+)(?:/\d+)?"
_BOX = re.compile(r"\\(?:boxed|fbox)(?![a-zA-Z])\s*(?:\{|([^\s${}]+))")
_BRACE = re.compile(r"\\.|[{}]")
_OR_ELSE = re.compile(rf"(?:[\s$,(]|\\[)\]]){{0,6}}or (?:maybe |perhaps )?\$?({_NUMBER})")
_HASHES = re.compile(r"(?<!#)#### *([-$\\.\d][^\n#]*)")
_STATED = re.compile(r"\banswer(?: is\b[*:]*|\**:\**)\s*(?:(?:\$\$|\\\[)\s*)?([^\n]+?)(?=\.\s|\n|$)", re.IGNORECASE)
_SENTENCE_END = re.compile(r"\.\s+|\n")
_PROSE = re.compile(r"(?<![\\\w{])[^\W\d_]{2,} [^\W\d_]{2,}|^[A-Z][a-z]+ ")
_VALUE = re.compile(rf"\$(?! )([^$]+)(?<! )\$(?!\d)|\\\((.{{1,400}}?)\\\)|({_NUMBER})")
_DECIMAL_COMMA = re.compile(r"^-?[\d.]+(?:,|\{,\})(?!\d{3}(?!\d))\d+(?![\d,])")  # Or two values.
_LATEX_TOKEN = re.compile(r"(\\[a-zA-Z]+|[\^_](?:\{[^{}]{1,12}\}|\w)|[=<>!+|])")
_LONGEST_SOLUTION, _SOLUTION_END, _PASSAGE_WORDS = 2000, 400, 200
_TOP_LEVEL = 5
_SATURATION, _LENGTH_WEIGHT = 1.5, 0.75


def final_answer(reply: str, guess: bool = False) -> str:
    """What a reply boxes or calls its answer, with rivals joined by commas; else "", or with `guess` its last value."""
    reply = strip_reasoning(reply)
    if _BOX.search(reply):
        return _joined(_boxes(reply))
    if hashed := [found for found in _HASHES.findall(reply) if not re.match(r"\d+\. \w", found)]:  # Not a heading.
        return _joined(hashed)
    if stated := _STATED.findall(reply):
        *earlier, last = stated
        rivals = [each for each in earlier if re.fullmatch(_NUMBER, _unwrapped(each))]
        return _joined([*rivals, _last_value(last) if guess else last])
    return _last_value(reply) if guess else ""


def plain_value(text: str) -> str:
    """The one value that a text boxes, puts after `####` or consists of; "" if there is any doubt."""
    if _BOX.search(text):
        found = {_unwrapped(box) for box in _boxes(text)}
    elif hashed := _HASHES.findall(text):
        found = {_unwrapped(each) for each in hashed if _is_bare(each)} if text.endswith(hashed[-1]) else set()
    else:
        found = {_unwrapped(text)} if _is_bare(text) else set()
    value = found.pop() if len(found) == 1 else ""
    return "" if _DECIMAL_COMMA.search(value) else value


def _is_bare(text: str) -> bool:
    """Whether it has a digit or a LaTeX command, and no word, name, further line or calculation."""
    rest = re.sub(r"\\[a-zA-Z]+|^[a-zA-Z] ?=", "0", _unwrapped(text))
    return bool(re.search(r"\d", rest)) and not re.search(r'[a-zA-Z]{2}|[^\W\da-zA-Z_]|[\n:="#]', rest)


def _boxes(text: str) -> Iterator[str]:
    end = 0
    while box := _BOX.search(text, end):
        if box[1]:
            end = box.end()
            yield box[1]
        elif (closing := _closing_brace(text, box.end())) is not None:
            end = closing + 1
            yield text[box.end() : closing]
        else:
            return
        if rival := _OR_ELSE.match(text, end):
            yield rival[1]


def _closing_brace(text: str, start: int) -> int | None:
    depth = 1
    for brace in _BRACE.finditer(text, start):
        depth += (brace[0] == "{") - (brace[0] == "}")
        if not depth:
            return brace.start()
    return None


def _last_value(text: str) -> str:
    sentences = [each for each in _SENTENCE_END.split(text) if re.search(r"\w", each)] or [""]
    last = sentences[-1].strip()
    if not _PROSE.search(last):
        return _unwrapped(last)
    values = ["".join(found) for found in _VALUE.findall(last.rpartition("= ")[2])]
    return _joined(values) if values or len(sentences) > 1 else _unwrapped(last)


def _unwrapped(answer: str) -> str:
    return re.sub(r"(?<!\\)(?:\$|\\[()\[\]])", "", answer).strip().rstrip(".* ").lstrip("* ")


def _joined(answers: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(filter(None, map(_unwrapped, answers))))


def as_solution(target: object) -> str:
    """A train row's target as a model should write it, with the final answer in a box."""
    text = re.sub(r"<<[^<>]*>>", "", str(target))  # Calculator marks.
    if _BOX.search(text):
        return text
    answer = final_answer(text)
    working = _HASHES.sub("", text).strip() if answer else ""
    return f"{working}\nThe answer is $\\boxed{{{answer or _unwrapped(text)}}}$.".lstrip()


def solved_problems(items: Iterable[Example]) -> list[dict[str, Any]]:
    """Train rows or documents as dicts of `problem`, `solution` ("" for plain text) and `difficulty` (0 to 1)."""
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
    return [{"problem": str(problem), "solution": solution, "difficulty": min(difficulty, 1)}]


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
        """The best items that share a token with the query, each with its `score` relative to the first."""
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
