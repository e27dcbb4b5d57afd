"""How often a table in a Windows code page is decoded rightly without --encoding.

    python benchmarks/code_pages.py DATA_DIR

The texts are the translated messages under /usr/share/locale, and Banking77's English ones from DATA_DIR.
"""

import csv
import gettext
import random
import sys
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

from momha.base.decoding import Decoder
from momha.errors import InputError

PAGES = {
    **dict.fromkeys(["de", "fr", "es", "pt_BR", "sv", "it", "nl", "da"], "cp1252"),
    **dict.fromkeys(["pl", "cs", "hu"], "cp1250"),
    **dict.fromkeys(["ru", "uk"], "cp1251"),
    "el": "cp1253",
    "tr": "cp1254",
    "he": "cp1255",
    "ar": "cp1256",
    "lt": "cp1257",
    "th": "cp874",
    "ja": "cp932",
    "zh_CN": "gbk",
    "ko": "cp949",
    "zh_TW": "cp950",
}
SIGNS = ["£5", "€5", "it\u2019s", "café", "“so”", "a \u2013 b", "naïve", "Müller", "20°C", "½ cup"]
TABLES_A_LANGUAGE = 10


def messages(language, page):
    found = []
    for file in sorted(Path("/usr/share/locale", language, "LC_MESSAGES").glob("[!i]*.mo")):
        with file.open("rb") as opened, suppress(ValueError, LookupError):  # Some have a broken header.
            found += gettext.GNUTranslations(opened)._catalog.values()
    fitting = (text for text in found if text.encode(page, "ignore").decode(page) == text)
    return [" ".join(text.split()) for text in fitting if 15 < len(text) < 200 and "%" not in text]


def tables(english, chance):
    for language, page in PAGES.items():
        own = messages(language, page)
        accented = [text for text in own if not text.isascii()]
        for _ in range(TABLES_A_LANGUAGE):
            yield "40 rows in the page's language", page, chance.sample(own, 40)
            rows = chance.sample(english, 100) + chance.sample(accented, 3)
            yield f"3 such rows among 100 English ones, {'cp1252' if page == 'cp1252' else 'other pages'}", page, rows
    for sign in SIGNS:
        for count in (40, 3000):
            yield "English with one sign or accent", "cp1252", [*chance.sample(english, count), f"I paid {sign} there"]


def main(data):
    with Path(data, "banking77/train.csv").open() as file:
        english = [row[0] for row in csv.reader(file) if row[0].isascii()]
    chance, outcomes = random.Random(3), {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for case, page, rows in tables(english, chance):
            text = "text;label\r\n" + "".join(f"{row};billing\r\n" for row in chance.sample(rows, len(rows)))
            path.write_bytes(text.encode(page))
            try:
                outcome = "right" if Decoder().read(path) == text else "wrong"
            except InputError:
                outcome = "refused"
            outcomes.setdefault(case, Counter())[outcome] += 1
    for case, counts in outcomes.items():
        print(f"{case}: {dict(counts)}")


if __name__ == "__main__":
    main(sys.argv[1])
