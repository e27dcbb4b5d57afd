"""Answers as text: one way of writing them, and the comparisons that need no algebra."""

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from fractions import Fraction

from momha.kit import final_answer, strip_reasoning
from momha.kit.maths import solution_answer
from momha.kit.values import TEXT, Unit, has_variable, on_24_hours, read_amounts, split_unit, units_agree

_DECIMAL = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+))(?:(?:[eE]|(?:\\times|\\cdot|[*x])10\^\{?)([-+]?\d{1,3})\}?)?")
_FRACTION = re.compile(r"[-+]?\d+/0*[1-9]\d*")
_IN_A_BASE = re.compile(r"(\w+?)_\{?(\d+)\}?")
_CLOCK = re.compile(r"0?(\d\d?)((?::\d\d)+)")
_REWRITES = [
    (r"\\\\", r"\\\\ "),  # So that a matrix's row break is not read as the start of a command.
    (r"(?<=\d)(?:,\\!\s*|\{,\}|\\,)(?=\d{3})", ""),
    (r"(?<!\\)\\[,;: ]|\\q?quad\b|~", " "),
    (r"(?<!\\)\$([^$]*)(?<!\\)\$", r"\1"),
    (r"(?<!\\)\\[!()\[\]]|\\(?:left|right|displaystyle)(?![a-zA-Z])|\\(?=\$)", ""),
    (r"\\[dt]frac", r"\\frac"),
    (r"[\u2212\u2013]", "-"),
    (r"\u066b", "."),
    (r"\u066c", ","),
    (r"\u00d7", r"\\times "),
    (r"\u00b0", r"^\\circ "),
    (r"\^\{?\\(?:text|mathrm)\{(st|nd|rd|th)\}\}?", r"\1"),
    (r"\u03c0|(?<![\\a-zA-Z])pi\b", r"\\pi "),
    (r"(?:\u221a|(?<!\\)sqrt)(?:\(([^()]*)\)|(\d+))", r"\\sqrt{\1\2}"),
    (r"\*\*", "^"),
    (r"\s+", " "),
    (r"^(-?\$?\d+) (\d+)/(\d+)(?![\d/.])", r"\1\\frac{\2}{\3}"),
    (r"\\(?:text|mbox) ?\{ ?,? ?(or|and) ?\}", r" \1 "),
    (r",? +(?:or|and) +|;", ", "),
]
_RAISED = re.compile("[\u207b\u2070\u00b9\u00b2\u00b3\u2074-\u2079]+")
_SHARE = re.compile("[\u00bc-\u00be\u2150-\u215e]")
_FIGURE = re.compile(r"(?<![\d.,])(?:[1-9]\d{0,2}(?: \d{3})+(?!\d)(?:[.,]\d+)?|\d+(?:[.,'\u2019]\d+)+)")
_GROUPED = re.compile(r"(^[^\d(\[{.,]*|= ?[-$]*)([1-9]\d{0,2}(?:(?:,\d{3})+(?![\d,])|(?: \d{3})+(?! ?\d)))")
_SEVERAL_VALUES = re.compile(r",|\\(?:pm|mp|cup|[lgn]eq?|in)(?![a-zA-Z])|[<>\u00b1]")
_PLACES, _DIGITS = 6, 4  # A decimal with so many places and significant digits may be a rounded value.
_FLOAT_DIGITS = 15


def written(value: str | float) -> str:
    """Return a value as text, and a float without an exponent."""
    return format(Decimal(repr(value)), "f") if isinstance(value, float) else str(value)


def wanted_answer(cell: str) -> str:
    """Return a cell's final answer. A solution may box a step on its way, so only the last boxing sentence counts."""
    boxing = [each for each in re.split(r"(?<=[\w$)\]])\.\$*\s+(?=[A-Z])|\n\n", cell) if re.search(r"\\f?box", each)]
    return (boxing and solution_answer(boxing[-1])) or solution_answer(cell) or cell.strip()


def given_answer(prediction: str) -> str:
    """Return the final answer in a prediction."""
    return final_answer(prediction) or strip_reasoning(prediction).strip()


def has_decimal_commas(answers: Iterable[str]) -> bool:
    """Return whether more numbers need a decimal comma than need a point or are lists. `1,234` is neither."""
    lead = 0
    for answer in answers:
        figures = [set(read_amounts(figure)) for figure in _FIGURE.findall(answer.replace("{,}", ","))]
        if {"."} in figures or "," in tidy(answer.replace(";", " "), ",."):
            lead -= 1
        elif {","} in figures:
            lead += 1
    return lead > 0


def tidy(answer: str, marks: str = "") -> str:
    """Return an answer in one notation.

    `marks` are the decimal marks to try, in order. Without them, a comma parts two values or groups thousands.
    """
    if answer.isascii() and answer.isdigit():
        return answer
    if "\\begin" not in answer:  # Outside a matrix, a new line starts another value.
        answer = answer.replace("\\\\", ", ")
    if marks:
        answer = answer.replace("{,}", ",")
    if not answer.isascii():
        answer = _in_ascii_figures(answer)
    for pattern, replacement in _REWRITES:
        answer = re.sub(pattern, replacement, answer)
    if marks:
        answer = _FIGURE.sub(lambda found: _with_point(found, marks), answer)
    answer = _GROUPED.sub(lambda found: found[1] + re.sub("[, ]", "", found[2]), answer.strip().removesuffix("."))
    return (
        answer.replace(" ", ", ") if re.fullmatch(r"-?[\d.]+(?: -?[\d.]+)+", answer) and " -" not in answer else answer
    )


def is_one_value(answer: str) -> bool:
    """Return whether an answer is one value, and not a list, a range or an inequality."""
    return not _SEVERAL_VALUES.search(answer)


def without_units(wanted: str, given: str) -> list[tuple[str, str]]:
    """Return pairs of bare values, of which one is equal if the answers are. There is none if the units disagree."""
    ours, theirs = ([split_unit(part) for part in answer.split(",")] for answer in (wanted, given))
    units = [{unit for _, unit in side} for side in (ours, theirs)]
    is_algebra = {any(has_variable(number) for number, _ in side) for side in (ours, theirs)}
    if units[0] == units[1] == {Unit()} or len(ours) != len(theirs) or len(is_algebra) > 1:  # As in 2m and m + m.
        return [(wanted.replace("$", ""), given.replace("$", ""))]
    if not all(units_agree(one[1], other[1]) for one, other in zip(ours, theirs, strict=True)):
        return []
    form = "({})" if min(map(len, units)) > 1 else "{}"  # In order, so that each keeps its own unit.

    def pair(converted: bool) -> tuple[str, str]:
        first, second = (", ".join(_scaled(*value, converted) for value in side) for side in (ours, theirs))
        return form.format(first), form.format(second)

    return list(dict.fromkeys([pair(False), pair(True)]))  # 50% is 50 and 0.5, and 4:30 pm is 4:30 and 16:30.


def plainly_equal(wanted: str, given: str) -> bool | None:
    """Return whether two answers are equal, or None where it takes algebra to tell."""
    first, second = _words(wanted), _words(given)
    if _unspaced(wanted) == _unspaced(given) or (first and first.casefold() == second.casefold()):
        return True
    if len(first) > 3 and second:  # As products of letters, anagrams would be equal.
        return False
    for pattern in (_IN_A_BASE, _CLOCK):  # math-verify drops a number's base, and takes a time for a ratio.
        if (one := pattern.fullmatch(wanted)) and (other := pattern.fullmatch(given)):
            return one.groups() == other.groups()
    exact, offered = _number(wanted), _number(given)
    if exact is None or offered is None:
        return None
    return exact == offered or _stands_for(_decimal(given), exact) or _stands_for(_decimal(wanted), offered)


def _in_ascii_figures(answer: str) -> str:
    def plain(text: str) -> str:
        return unicodedata.normalize("NFKC", text)

    answer = _RAISED.sub(lambda found: f"^{{{plain(found[0])}}}", answer)
    answer = _SHARE.sub(lambda found: "\\frac{" + plain(found[0]).replace("\u2044", "}{") + "}", answer)
    return re.sub(r"\d", lambda found: str(int(found[0])), plain(answer)).removesuffix("\u3002")


def _with_point(figure: re.Match[str], marks: str) -> str:
    if re.search(r"[(\[]|\\\{", figure.string[: figure.start()]):  # A pair, an interval or a set.
        return figure[0]
    readings = read_amounts(figure[0])
    return next((f"{readings[mark].number:f}" for mark in marks if mark in readings), figure[0])


def _scaled(number: str, unit: Unit, converted: bool) -> str:
    scale = unit.scale * (Decimal("0.01") if converted and unit.words[:1] == ("percent",) else 1)
    if scale == 1:
        return on_24_hours(number, unit) if converted else number
    decimal = _decimal(number)
    return f"({number}) \\cdot {Fraction(scale)}" if decimal is None else f"{decimal * scale:f}"


def _stands_for(decimal: Decimal | None, value: Fraction) -> bool:
    """Return whether a decimal is that value, but for the rounding of a long one or the noise of a float."""
    if decimal is None:
        return False
    _, digits, exponent = decimal.as_tuple()
    places, error = -int(exponent), abs(Fraction(decimal) - value)
    if places > 0 and len(digits) >= _FLOAT_DIGITS and error * 10 ** (_FLOAT_DIGITS - 1) <= abs(value):
        return True
    return places >= _PLACES and len(digits) >= _DIGITS and 2 * error * 10**places <= 1


def _unspaced(answer: str) -> str:
    return re.sub(r"(?<!\d) | (?!\d)", "", answer)


def _words(answer: str) -> str:
    """Return the words or the option's letter, if that is all. One small letter is a variable."""
    found = re.fullmatch(r"\(?([^\W\d_]+(?: [^\W\d_]+)*)\)?", TEXT.sub(r"\1", answer).strip())
    return found[1] if found and (len(found[1]) > 1 or found[1].isupper()) else ""


def _decimal(answer: str) -> Decimal | None:
    found = _DECIMAL.fullmatch(_unspaced(TEXT.sub(r"\1", answer).strip()))
    return Decimal(f"{found[1]}e{found[2] or 0}") if found else None


def _number(answer: str) -> Fraction | None:
    if (decimal := _decimal(answer)) is not None:
        return Fraction(decimal)
    answer = re.sub(r"^(-?)\\frac\{(-?\d+)\}\{(\d+)\}$", r"\1\2/\3", answer.strip())
    return Fraction(answer) if _FRACTION.fullmatch(answer) else None
