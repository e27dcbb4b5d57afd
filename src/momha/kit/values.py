"""Nulls, booleans and amounts as people write them."""

import re
from decimal import Decimal
from typing import NamedTuple

from momha.kit.labels import normalise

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


class Amount(NamedTuple):
    number: Decimal
    unit: str  # A currency's code, "%", or "" where none is stated.


def is_null(value: object) -> bool:
    if isinstance(value, str):
        return normalise(value) in _NULLS
    return value is None or value != value or value in ([], {})


def read_boolean(value: object) -> bool | None:
    return _BOOLEANS.get(normalise(value)) if isinstance(value, str | bool) else None


def read_amounts(value: object) -> dict[str, Amount]:
    """What it means with each decimal mark, "." or ",", that it can be read with. "1,234" has two meanings."""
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
    digits, minus = signed[str(signed.lastgroup)].strip(), "-" * (signed.lastgroup != "plain")
    return {
        mark: Amount(Decimal(minus + re.sub(rf"[^\d{mark}]", "", digits).replace(",", ".")), "".join(units))
        for mark, pattern in _NUMBERS.items()
        if digits and pattern.fullmatch(digits)
    }
