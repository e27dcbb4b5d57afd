"""Writes src/momha/kit/unit_names.py from Unicode's CLDR, as Babel has it.

pip install babel && python scripts/unit_names.py
"""

import re
import unicodedata
from collections import defaultdict
from pathlib import Path

from babel import Locale, localedata
from babel.core import get_cldr_version

UNIT_LANGUAGES = "en en_GB de fr es pt it nl pl ru tr ar hi zh ja ko"
UNITS = """
    radian degree hectare acre square-kilometer square-meter square-centimeter square-mile square-yard square-foot
    square-inch percent permille mole terabyte gigabyte megabyte kilobyte byte year month week day hour minute second
    millisecond ampere ohm volt kilocalorie kilojoule joule kilowatt-hour newton hertz kilometer meter decimeter
    centimeter millimeter micrometer nanometer mile yard foot inch tonne kilogram gram milligram microgram pound ounce
    kilowatt watt pascal kilopascal kilometer-per-hour meter-per-second mile-per-hour celsius fahrenheit kelvin
    cubic-meter cubic-centimeter cubic-foot cubic-inch liter milliliter gallon quart pint cup tablespoon teaspoon
"""
HEAD = f'''"""Names of units, powers of ten and months. Written by scripts/unit_names.py; do not edit.

From CLDR {get_cldr_version()}, copyright Unicode, Inc., under the Unicode License v3 (https://www.unicode.org/license.txt).
"""
# ruff: noqa: E501, RUF001
'''


def tidy(name):
    name = "".join(each for each in unicodedata.normalize("NFKC", name) if unicodedata.category(each) != "Cf")
    return " ".join(name.replace(".", "").replace("'", "").split())


def scales():
    """By exponent. English has the last word on a name, and otherwise a name keeps its first meaning."""
    found = {}
    for language in ["en", *sorted(each for each in localedata.locale_identifiers() if "_" not in each), "zh_Hant"]:
        formats = Locale.parse(language).compact_decimal_formats
        for forms in formats.get("long", {}).values():
            for size, form in forms.items():
                shape = re.fullmatch(r"(0+)\s?(\D+)", form.pattern)
                if shape and (name := tidy(shape[2]).casefold()) and (len(name) > 2 or not name.isascii()):
                    found.setdefault(name, len(size) - len(shape[1]))
    by_exponent = defaultdict(set)
    for name, exponent in found.items():
        by_exponent[exponent].add(name)
    return dict(sorted(by_exponent.items()))


def units():
    """A short Latin symbol, or an English name, has only its English meaning."""
    found, english = defaultdict(set), set()
    for language in UNIT_LANGUAGES.split():
        for key, widths in Locale.parse(language)._data["unit_patterns"].items():
            if (unit := key.partition("-")[2]) not in UNITS.split():
                continue
            forms = [each for width in ("long", "short") for each in widths.get(width, {}).items()]
            for pattern in (pattern for form, pattern in forms if form != "per"):
                shape = re.fullmatch(r"\{0\}(.+)", pattern) if isinstance(pattern, str) else None
                name = tidy(shape[1]) if shape else ""
                if language.startswith("en"):
                    english.add(name)
                elif name in english or (len(name) < 3 and name.isascii()):
                    continue
                found[f"degree-{unit}" if unit in ("celsius", "fahrenheit") else unit] |= {name} - {""}
    return found


def months():
    """By number. A name that stands for two months is left out."""
    found = defaultdict(set)
    for language in UNIT_LANGUAGES.split():
        for widths in Locale.parse(language).months.values():
            for number, name in [*widths["wide"].items(), *widths["abbreviated"].items()]:
                if not re.search(r"\d", name):
                    found[tidy(name).casefold()].add(number)
    return {number: {name for name in found if found[name] == {number}} for number in range(1, 13)}


def table(name, names):
    lines = (f"    {key!r}: {'|'.join(sorted(each))!r},\n".replace("'", '"') for key, each in names.items())
    return f"\n{name} = {{\n{''.join(lines)}}}\n"


target = Path(__file__).parents[1] / "src/momha/kit/unit_names.py"
target.write_text(
    HEAD + table("SCALES", scales()) + table("UNITS", units()) + table("MONTHS", months()), encoding="utf-8"
)
