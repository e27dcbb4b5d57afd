"""A spreadsheet's number as its cell shows it."""

import math
import re
from decimal import ROUND_HALF_UP, Context, Decimal

_SPACING_OR_COLOUR = re.compile(r"[_*].|\[(?!\$)[^]]*\]")
_CURRENCY = re.compile(r"\[\$([^]-]*)[^]]*\]")
_TEXT = r'(?:"[^"]*"|\\.|[^"\\0#?@.,/E])*'
_PLAIN = re.compile(rf"({_TEXT})([#,]*[#0][#0,]*?)(?<!,)(?:\.(0*)(#*))?({_TEXT})")
_WIDE = Context(prec=400, rounding=ROUND_HALF_UP)
_MOST_PLACES = 30


def shown(number: float, code: str) -> str:
    """Zeros in front, decimals, thousands, percent and units. Under any other format, the number itself."""
    general = str(number) if isinstance(number, int) else f"{number:.15g}"  # Excel keeps 15 digits.
    if code == "General" or not math.isfinite(float(general)):
        return general
    section = _CURRENCY.sub(r'"\1"', _SPACING_OR_COLOUR.sub("", code[:255].partition(";")[0]))
    if not (found := _PLAIN.fullmatch(section)):
        return general
    before, whole, fixed, optional, after = found.groups("")
    is_percent = "%" in re.sub(r'"[^"]*"|\\.', "", before + after)
    places = min(len(fixed + optional), _MOST_PLACES)
    rounded = _WIDE.quantize(Decimal(general).scaleb(2 * is_percent), Decimal(1).scaleb(-places))
    digits, _, decimals = f"{rounded.copy_abs():f}".partition(".")
    digits = f"{int(digits):,}" if "," in whole else digits.zfill(whole.count("0"))
    decimals = decimals.rstrip("0").ljust(len(fixed), "0")
    before, after = (re.sub(r'["\\]', "", text) for text in (before, after))
    return f"{'-' * (rounded < 0)}{before}{digits}{'.' * bool(decimals)}{decimals}{after}"
