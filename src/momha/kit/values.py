"""Nulls, booleans and amounts as people write them, with the scale, currency and unit beside a number."""

import re
import unicodedata
from decimal import Decimal
from functools import cache
from string import ascii_lowercase
from typing import NamedTuple

from rapidfuzz.distance import Prefix

from momha.kit.text import UNSPACED, normalise

_LONGEST = 60
_NULLS = {"", "null", "n/a", "none", "-", "\u2013", "\u2014"}
_BOOLEANS = dict.fromkeys(("true", "yes", "y"), True) | dict.fromkeys(("false", "no", "n"), False)
_CODES = (
    "aed ars aud bgn brl cad chf clp cny cop czk dkk egp eur gbp hkd huf idr ils inr isk jpy kes krw mxn myr ngn nok "
    "nzd pen php pkr pln ron rub sar sek sgd thb try twd uah usd vnd zar"
)
_SPELLINGS = {
    "usd": "$ us$ dollar dollars",
    "eur": "\u20ac euro euros",
    "gbp": "\u00a3 pound pounds",
    "jpy": "\u00a5 \u5186 yen",
    "cny": "rmb \u5143 yuan",
    "inr": "\u20b9 rs rs.",
    "cad": "c$ ca$",
    "aud": "a$ au$",
    "nzd": "nz$",
    "hkd": "hk$",
    "sgd": "s$",
    "brl": "r$",
    "krw": "\u20a9",
    "rub": "\u20bd",
    "try": "\u20ba",
    "ils": "\u20aa",
    "pln": "z\u0142",
    "kr": "kr kr.",
}
CURRENCIES = {code: code for code in _CODES.split()}
CURRENCIES |= {spelling: code for code, spellings in _SPELLINGS.items() for spelling in spellings.split()}
_UNITS = CURRENCIES | {"%": "%"}
_UNIT = re.compile("|".join(map(re.escape, sorted(_UNITS, key=len, reverse=True))))
_SIGNED = re.compile(r"\((?P<bracketed>.+)\)|-(?P<led>.+)|(?P<trailed>.+)-|\+?(?P<plain>.+)")
_EXPONENT = re.compile(r"-?[0-9]([.,][0-9]+)?e[+-][0-9]{1,3}")  # As a spreadsheet writes it.
# A leading zero makes an identifier, so it is no number. Groups of two are Indian usage.
_NUMBERS = {
    mark: re.compile(rf"(0|[1-9]\d*|[1-9]\d{{0,2}}([{other} '\u2019])(\d{{2,3}}\2)*\d{{3}})?([{mark}]\d+)?")
    for mark, other in (".,", ",.")
}
# What CLDR lacks. A name with hyphens stands for several words.
_MORE_UNITS = {
    "hour": "h",
    "second": "s",
    "liter": "l",
    "milliliter": "cc",
    "pound": "lbs",
    "kilogram": "kilo|kilos|kgs|\u516c\u65a4",
    "kilometer": "\u5343\u7c73",
    "kilometer-per-hour": "kph|kmph",
    "calorie": "cal|calorie|calories",
    "kilobit": "Kb|kbit|kilobit|kilobits",
    "megabit": "Mb|Mbit|megabit|megabits",
    "gigabit": "Gb|Gbit|gigabit|gigabits",
    "square": "sq|square",
    "cubic": "cu|cubic",
    "per": "/|per",
    "cent": "cent|cents|\u00a2",
    "am": "am",
    "pm": "pm",
    "th": "st|nd|rd|th",
    "degree-celsius": "celsius",
    "degree-fahrenheit": "fahrenheit",
}
_MORE_SCALES = {
    12: "dozen|dozens",
    10**2: "hundred|hundreds|\u767e|\ubc31",
    10**3: "thousands|tsd|\u0442\u044b\u0441",
    10**5: "lakh|lakhs",
    10**6: "mio|mln|mn",
    10**7: "crore|crores",
    10**9: "billions|bn|mrd|mld",
}
_SHORT_SCALES = {"k": 10**3, "K": 10**3, "m": 10**6, "M": 10**6, "B": 10**9}
_CHANGES = re.compile(
    r"permille|tens|half|halves|(third|(four|fif|six|eigh|ten|hundred|thousand)th)s?|squared|cubed|factorial"
)
_BY_SIGN = f"{UNSPACED}\uac00-\ud7af\u00b0%/$\u00a2-\u00a5\u20a0-\u20bf"
_TOKEN = re.compile(rf"[{_BY_SIGN}]|\d+|[^\s\d{_BY_SIGN}-]+(?:-?\d(?!\d))?")
_LONGEST_NAME, _LONGEST_TAIL = 10, 120  # Tokens, and characters.
TEXT = re.compile(r"\\(?:text(?:bf|it|rm|normal)?|mbox|mathrm|mathbf)\s*\{([^{}]*)\}")
_MONEY = re.compile(r"([-+]?|\w ?= ?-?) ?([^\d\s\\(){}.,=+-]+\.?) ?(?=-?\.?\d|\\frac)")
_NUMBER_END = re.compile(r"(?:(?<=[\d})!])|(?<=\\pi))(?=\s*(?:\\(?:text|mbox|mathrm|mu|Omega)|[^\s!-#&-@\[-`{-~]))")
_WORDS = re.compile(r"[^\\{}()\[\]=+*^_<>!,|]+")
_VARIABLE = re.compile(r"\\[a-zA-Z]+|^\w ?=|\d[eE][-+]?\d|([^\W\d_])")
_YEAR_MONTH_DAY = re.compile(r"(\d{4}) ?[\u5e74\ub144] ?(\d\d?) ?[\u6708\uc6d4] ?(\d\d?) ?[\u65e5\uc77c]?((?: .*)?)")
_DAY_MONTH_YEAR = re.compile(r"(\d\d?)(?:\.|er|o)? (?:de )?([^\s\d.]+)\.? (?:de )?(\d{4})(?: ?[\u0433r]\.?)?((?: .*)?)")


class Amount(NamedTuple):
    """A number with its unit."""

    number: Decimal
    unit: str  # A currency's code, "%", or "" where none is stated.


def is_null(value: object) -> bool:
    """Return whether a value says that there is none."""
    if isinstance(value, str):
        return normalise(value) in _NULLS
    return value is None or value != value or value in ([], {})


def read_boolean(value: object) -> bool | None:
    """Return the boolean that a value spells, or None."""
    return _BOOLEANS.get(normalise(value)) if isinstance(value, str | bool) else None


def read_amounts(value: object) -> dict[str, Amount]:
    """Return what a value means with each decimal mark, "." or ",", that it can be read with.

    "1,234" has two meanings.
    """
    if isinstance(value, int | float) and not isinstance(value, bool):
        return dict.fromkeys(_NUMBERS, Amount(Decimal(str(value)), ""))
    if not isinstance(value, str) or len(value) > _LONGEST:
        return {}
    text = normalise(value).replace("\u2212", "-")
    if _EXPONENT.fullmatch(text):
        return dict.fromkeys(_NUMBERS, Amount(Decimal(text.replace(",", ".")), ""))
    signs = _UNIT.findall(text)
    if len(signs) == 2 and "$" in signs:  # As in "$5 CAD".
        signs.remove("$")
    units = {_UNITS[sign] for sign in signs}
    signed = _SIGNED.fullmatch(re.sub(r"(?<=\d)[.,]-$", "", _UNIT.sub(" ", text).strip()))  # "5,-" is a round sum.
    if not signed or len(units) > 1:
        return {}
    digits, minus = signed[str(signed.lastgroup)].strip(), "" if signed.lastgroup == "plain" else "-"
    return {
        mark: Amount(Decimal(minus + re.sub(rf"[^\d{mark}]", "", digits).replace(",", ".")), "".join(units))
        for mark, pattern in _NUMBERS.items()
        if digits and pattern.fullmatch(digits)
    }


class Unit(NamedTuple):
    """What the words beside a number say."""

    scale: int = 1
    currency: str = ""
    words: tuple[str, ...] = ()  # A unit that has a name here is in English, whatever it was in.

    def is_known(self) -> bool:
        """Return whether every word names a unit. Any other may change the number, or deny it."""
        return all(word in _names() for word in self.words)


def split_unit(answer: str) -> tuple[str, Unit]:
    """Return a value in plain text or LaTeX without the currency and words around it, and what those say."""
    text = re.sub(r"\\(?=[$%])", "", re.sub(r"\^\{?\\circ\}?", "\u00b0", answer)).strip()
    currency = ""
    if (money := _MONEY.match(text)) and (currency := _currency(money[2])):
        text = money[1] + text[money.end() :]
    for end in _NUMBER_END.finditer(text, max(len(text) - _LONGEST_TAIL, 0)):
        number, tail = text[: end.start()], text[end.start() :]
        if number.count("{") != number.count("}") or not re.search(r"\d|\\pi", number):
            continue
        if (letter := tail.strip()) in _SHORT_SCALES and (currency or (tail == letter != "m" and number[-1].isdigit())):
            return number, Unit(_SHORT_SCALES[letter], currency)
        if words := _words_after(number, tail):
            return number, _unit(words, currency)
    return text, Unit(1, currency)


def read_quantities(value: object) -> dict[str, tuple[Decimal, Unit]]:
    """Return what `read_amounts` does, but a scale or a unit may follow.

    Other words make it text, as does the A in 12A.
    """
    if amounts := read_amounts(value):
        return {mark: (each.number, _unit_of_amount(each.unit)) for mark, each in amounts.items()}
    if not isinstance(value, str) or len(value) > _LONGEST_TAIL or re.search(r"\d ?[AJNVW]$", value):
        return {}
    number, unit = split_unit(value.replace("\u2212", "-"))
    if not unit.is_known():
        return {}
    return {mark: (each.number * unit.scale, unit._replace(scale=1)) for mark, each in read_amounts(number).items()}


def known_unit(text: str) -> str:
    """Return the scale, currency and unit that a text starts with, as it writes them; "" if it starts with another
    word.
    """
    text = text.strip()
    for token in reversed(list(_TOKEN.finditer(text))[:_LONGEST_NAME]):
        start = text[: token.end()]
        meanings = [meaning for _, meaning in _named(_tokens(start))]
        is_word = token[0] in ("in", "am", "per", "/") and start != text  # As in "in all".
        if meanings and None not in meanings and not is_word:
            return start
    return ""


def units_agree(one: Unit, other: Unit) -> bool:
    """Return whether they say the same, or one says nothing.

    One may go on, as "cups of flour" does, but not as "km/h".
    """
    shorter, longer = sorted((one.words, other.words), key=len)
    rest = longer[len(shorter) :]
    if any(word.isdigit() or word in ("not", "zero") for word in rest) or (rest and _CHANGES.fullmatch(rest[0])):
        return False
    if not (one.currency or one.words) or not (other.currency or other.words):
        return True
    if one.currency and other.currency:
        if one.currency != other.currency:
            return False
    elif not shorter:
        return {one.currency, other.currency} == {"gbp", ""} and longer[:1] == ("pound",)
    if shorter not in ((), ("degree",)) and rest and (rest[-1] in _names() or rest[-1][-1].isdigit()):
        return False
    return all(map(_same_word, shorter, longer))


def on_24_hours(number: str, unit: Unit) -> str:
    """Return a time with am or pm as a 24-hour clock shows it, and any other number as it is."""
    time = re.fullmatch(r"(\d\d?)((?::\d\d)*)", number)
    if not time or unit.words not in (("am",), ("pm",)):
        return number
    hour = int(time[1]) % 12 + (12 if unit.words == ("pm",) else 0)
    return f"{hour}{time[2] or ':00'}"


def with_numbered_month(date: str) -> str:
    """Return a date such as `25. märz 2024` or `2024년 3월 25일` as `2024-3-25`, and any other text as it is."""
    if found := _YEAR_MONTH_DAY.fullmatch(date):
        return "{}-{}-{}{}".format(*found.groups())
    if (found := _DAY_MONTH_YEAR.fullmatch(date)) and (month := _months().get(found[2])):
        return f"{found[3]}-{month}-{found[1]}{found[4]}"
    return date


def has_variable(expression: str) -> bool:
    """Return whether an expression has a variable in it."""
    return any(_VARIABLE.findall(expression))


def _same_word(one: str, other: str) -> bool:
    """Return whether two words are one but for an ending, as of a plural."""
    stem = Prefix.similarity(one, other)
    short, long = sorted((one[stem:], other[stem:]), key=len)
    return one == other or (stem >= 3 and len(short) <= 1 and len(long) <= 3 and (short + long).isalpha())


def _words_after(number: str, tail: str) -> list[str]:
    """Return the tokens of what follows a number, unless that is more mathematics."""
    text = re.sub(r"\^\{?(-?\d)\}?", r"\1", TEXT.sub(r" \1", tail)).replace("\\cdot", " ")
    text = re.sub(r"\\mu *", "\u03bc", text).replace("\\Omega", "\u03a9")
    if not _WORDS.fullmatch(text) or not (tokens := _tokens(text)):
        return []
    named = _named(tokens)
    (first, meaning), last = named[0], named[-1]
    if tail.lstrip().startswith(("\\text", "\\mbox")) or re.search("[^\0-\x7f\u0370-\u03ff]|[%$]", first):
        return tokens  # Variables are Latin or Greek.
    if len(last[0]) == 1 and last[1] is None:  # As in "2 sin x".
        return []
    if text.startswith(" ") and len(first) > 2:
        return tokens
    if has_variable(number) or (len(text) == 1 and text not in "mgsLh"):
        return []
    is_symbol = text.startswith(" ") and len(first) == 2 and first not in ascii_lowercase  # Unlike "xy".
    return tokens if meaning or is_symbol else []


def _unit(tokens: list[str], currency: str) -> Unit:
    scale, words = 1, list[str]()
    for token, meaning in _named(tokens):
        if isinstance(meaning, int) and not words:
            scale *= meaning
        elif meaning in CURRENCIES.values() and not words and currency in ("", "usd", meaning):  # As in "$5 CAD".
            currency = str(meaning)
        elif isinstance(meaning, str):
            words += meaning.split("-")
        else:
            words.append(token if re.fullmatch("[mM][A-Z][a-z]?", token) else token.casefold())  # Milli is not mega.
    return Unit(scale, currency, tuple(words))


@cache
def _unit_of_amount(code: str) -> Unit:
    return Unit(words=("percent",)) if code == "%" else Unit(currency=code)


def _currency(sign: str) -> str:
    is_sign = len(sign) == 1 and unicodedata.category(sign) == "Sc"
    return CURRENCIES.get(sign.casefold(), sign if is_sign else "")


def _tokens(text: str) -> list[str]:
    return _TOKEN.findall(unicodedata.normalize("NFKC", text).replace(".", ""))


def _named(tokens: list[str]) -> list[tuple[str, str | int | None]]:
    """Return the longest names among the tokens, each with its unit or scale; and every other token, with None."""
    found, names, at = list[tuple[str, str | int | None]](), _names(), 0
    while at < len(tokens):
        for end in range(min(at + _LONGEST_NAME, len(tokens)), at, -1):
            name = " ".join(tokens[at:end])
            meaning = names.get(name) or (names.get(name.casefold()) if len(name) > 1 else None)
            if meaning:
                break
        found.append((name, meaning))
        at = end
    return found


@cache
def _names() -> dict[str, str | int]:
    """Return what each name stands for. Where it has two meanings, the later table's counts."""
    from momha.kit.unit_names import SCALES, UNITS

    scales = {10**exponent: names for exponent, names in SCALES.items()}
    english = {"minute": "min", "mile": "mile"}  # Elsewhere they are a thousand.
    currencies = [(code, name) for name, code in CURRENCIES.items()]
    tables = [*currencies, *UNITS.items(), *scales.items(), *_MORE_SCALES.items(), *_MORE_UNITS.items()]
    found: dict[str, str | int] = {}
    for meaning, names in [*tables, *english.items()]:
        for name in names.split("|"):
            found[key := " ".join(_tokens(name))] = meaning
            found.setdefault(key.casefold() if len(key) > 1 else key, meaning)
    return found


@cache
def _months() -> dict[str, int]:
    from momha.kit.unit_names import MONTHS

    return {name: number for number, names in MONTHS.items() for name in names.split("|")}
