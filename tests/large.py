"""Large made-up inputs, and the memory that a command takes with all its processes."""

import json
import os
import subprocess
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

MB = 2**20
_SYLLABLES = [
    start + vowel + end
    for end in ("", "n", "r", "s", "t", "l", "ng", "d", "ck", "m")
    for start in ("t", "", "s", "r", "c", "m", "d", "p", "l", "th", "b", "f", "w", "h", "g", "v", "st", "pr", "ch", "k")
    for vowel in ("e", "a", "i", "o", "u", "ou", "ea", "y")
]
_WIDE = ["café", "\u201cquoted\u201d", "it\u2019s", "привет", "東京の天気", "🙂"]


class Language:
    """Made-up words by Zipf's law, with a tail of two million that mostly occur once. The common ones are short."""

    def __init__(self, seed=0, size=2_000_000):
        self.random = np.random.default_rng(seed)
        ranks = np.arange(1, size + 1)
        self._shares = np.cumsum(1 / (ranks + 1.7) / (1 + ranks / 20_000) ** 0.7)
        spelling = np.random.default_rng(0)
        self._syllables = (len(_SYLLABLES) * spelling.random((size, 3), np.float32) ** 3).astype(np.int16)
        self._spelled = {}

    def word(self, rank):
        if rank not in self._spelled:
            length = 1 + (rank > 100) + (rank > 3000)
            self._spelled[rank] = "".join(_SYLLABLES[at] for at in self._syllables[rank, :length])
        return self._spelled[rank]

    def words(self, count):
        ranks = self._shares.searchsorted(self.random.random(count) * self._shares[-1])
        return list(map(self.word, ranks.tolist()))

    def text(self, size):
        """Sentences and paragraphs of `size` characters. One word in 300 is not ASCII."""
        words = self.words(size // 5 + 1)
        for at in self.random.integers(len(words), size=len(words) // 300):
            words[at] = _WIDE[at % len(_WIDE)]
        for at in self.random.integers(len(words), size=len(words) // 16):
            words[at] += "." if at % 5 else ".\n\n"
        return " ".join(words)[:size]


def write_corpus(folder, megabytes, layout="mixed", questions=400):
    """Returns questions whose answers are in it. `mixed` is a third each of small files, huge files and JSON Lines."""
    language, size = Language(), int(megabytes * MB * 0.96)
    folder.mkdir()
    rows = [{"question": " ".join(language.words(12)), "answer": str(10_000 + n)} for n in range(questions)]
    (folder / "facts.jsonl").write_text(
        "".join(json.dumps({"text": f"{row['question']} is number {row['answer']}."}) + "\n" for row in rows)
    )
    kinds = ["small", "huge", "huge", "jsonl", "small", "jsonl"] if layout == "mixed" else [layout]
    step = min(MB, size // 12)
    for n in range(size // step):
        text, kind = language.text(step), kinds[n % len(kinds)]
        if kind == "small":
            for at in range(0, step, 8000):
                (folder / f"page-{n}-{at}.md").write_text(text[at : at + 8000], "utf-8")
            continue
        if kind == "jsonl":
            records = ({"id": f"{n}-{at}", "text": text[at : at + 1500]} for at in range(0, step, 1500))
            text = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
        elif kind == "csv":
            text = "text\n" * (n == 0) + "".join(f'"{text[at : at + 1500]}"\n' for at in range(0, step, 1500))
        name = f"book-{n % len(kinds)}.txt" if kind == "huge" else f"records.{kind}"
        with (folder / name).open("a", encoding="utf-8") as file:
            file.write(text)
    return rows


def labelled_rows(count, labels):
    """Labels of unequal sizes, in families of 20. A text has a few words of its family and label among common ones."""
    language = Language(size=200_000)
    random = language.random
    of_family, of_label = random.integers(200, 5000, (labels // 20 + 1, 6)), random.integers(200, 30_000, (labels, 5))
    shares = 1 / (np.arange(labels) + labels / 10)
    chosen = [*range(labels), *random.choice(labels, count - labels, p=shares / shares.sum())]
    rows = []
    for label in random.permutation(chosen):
        family = of_family[label // 20]
        telling = [*random.choice(family, 2), *random.choice(of_label[label], random.integers(4))]
        words = [*map(language.word, map(int, telling)), *language.words(random.integers(5, 16))]
        name = f"{language.word(int(family[0]))}_{language.word(int(of_label[label, 0]))}_{label}"
        rows.append({"text": " ".join(random.permutation(words)), "label": name})
    return rows


@dataclass
class Usage:
    status: int
    output: str
    together_mb: float  # The peak of the processes' summed proportional sets.
    largest_mb: float  # The highest resident set of any one.
    seconds: float
    cpu_seconds: float


def measured(command, interval=0.05, **options):
    together = largest = 0
    began = time.monotonic()
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output, **options)
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            looked = time.process_time()
            family = _family(process.pid)
            together = max(together, sum(_kilobytes(pid, "smaps_rollup", "Pss:") for pid in family))
            largest = max(largest, *(_kilobytes(pid, "status", "VmHWM:") for pid in family))
            time.sleep(max(interval, 5 * (time.process_time() - looked)))
        process.returncode = os.waitstatus_to_exitcode(ended[1])
        output.seek(0)
        seconds = time.monotonic() - began, ended[2].ru_utime + ended[2].ru_stime
        return Usage(process.returncode, output.read(), together / 1024, largest / 1024, *seconds)


def _family(pid):
    found = [pid]
    for parent in found:
        with suppress(OSError):
            for children in Path(f"/proc/{parent}/task").glob("*/children"):
                found += map(int, children.read_text().split())
    return found


def _kilobytes(pid, file, name):
    try:
        return int(Path(f"/proc/{pid}/{file}").read_text().partition(name)[2].split()[0])
    except (OSError, IndexError):
        return 0
