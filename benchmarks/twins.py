"""Near twins: how many public data sets have, and what finding them costs.

    MOMHA_DATA=data .venv/bin/python benchmarks/twins.py count [GROUPS]
    .venv/bin/python benchmarks/twins.py time [ROWS] [SHAPE ...]

`count` also prints a seeded sample of each set's groups, to be read. `time` gives the processor time of reading and
splitting made-up rows. It runs on a release that finds no twins too, to compare with.
"""

import json
import os
import random
import string
import sys
import time
from collections import defaultdict
from pathlib import Path

import momha
from momha.tasks import benchmarks
from momha.tasks.prepare import prepare
from momha.tasks.rows import RowReader

CHANCE = random.Random(0)
WORDS = ["".join(CHANCE.choices(string.ascii_lowercase, k=CHANCE.randint(2, 9))) for _ in range(30_000)]
ZIPF = CHANCE.choices(WORDS, [1 / rank for rank in range(1, len(WORDS) + 1)], k=1_000_000)


def text(words):
    return " ".join(CHANCE.choices(ZIPF, k=words))


def edited(original):
    words = original.split()
    words[CHANCE.randrange(len(words))] = CHANCE.choice(WORDS)
    return " ".join(words)


def distinct(count, words=15):
    return [(text(words), CHANCE.randrange(20)) for _ in range(count)]


def recurring(count, messages, words, vary):
    originals = distinct(messages, words)
    return [(vary(original), label) for original, label in CHANCE.choices(originals, k=count)]


def one_template(count, slot):
    frame = text(30)
    return [(f"{frame} {slot()} case {number}", CHANCE.randrange(20)) for number in range(count)]


SHAPES = {
    "distinct": distinct,
    "template": lambda count: one_template(count, lambda: ""),
    "template-with-words": lambda count: one_template(count, lambda: " ".join(CHANCE.choices(WORDS[:60], k=4))),
    "huge-families": lambda count: recurring(count, 60, 15, lambda each: f"{each} [#{CHANCE.randrange(10**9)}]"),
    "huge-edited-families": lambda count: recurring(count, 60, 30, edited),
    "small-families": lambda count: recurring(count, count // 3, 30, edited),
    "long": lambda count: distinct(count, 300),
    "long-families": lambda count: recurring(count, count // 10, 300, edited),
}


def time_splitting(count, shapes):
    for shape in shapes:
        CHANCE.seed(shape)
        rows = [{"text": each, "label": f"queue {label}"} for each, label in SHAPES[shape](count)]
        task = momha.Task(rows, inputs="text", target="label", kind="classify")
        started = time.process_time()
        dataset = prepare(task)
        seconds, megabytes = time.process_time() - started, sum(len(row["text"]) for row in rows) / 1e6
        found = next((note for note in dataset.notes if note.startswith("Near twins")), "")
        print(f"{shape:22}{megabytes:5.0f} MB{seconds:7.1f} s  {found}", flush=True)


def receipts(folder):
    records = []
    for file in sorted((folder / "key").glob("*.json")):
        boxes = (folder / "box" / f"{file.stem}.csv").read_text().splitlines()
        lines = [box.split(",", 8)[8] for box in boxes if box]
        records.append({"text": "\n".join(lines), "record": json.loads(file.read_text())})
    return momha.Task(records, inputs="text", target="record", kind="extract")


def count_twins(sampled):
    from momha.tasks.twins import twins_of

    data = Path(os.environ["MOMHA_DATA"])
    tasks = {name: benchmarks.load(name, data) for name in ("banking77", "tweeteval-emotion")}
    for name, task in (tasks | {"sroie": receipts(data / "sroie")}).items():
        print(f"\n{name}", *(note for note in prepare(task).notes if "twin" in note), sep="\n  ")
        reader = RowReader(task)
        rows = reader.distinct([row for source in task.given_splits for row in reader.read(source)], name)
        families, groups = twins_of(rows, reader.kind, False), defaultdict(list)
        for row in sorted(rows, key=lambda row: row.id):
            if row.id in families:
                groups[families[row.id]].append(row)
        for number, group in enumerate(random.Random(1).sample(list(groups.values()), min(sampled, len(groups))), 1):
            for row in group:
                print(f"{number:4} {row.inputs['text']!r:.400} -> {row.target}")


if __name__ == "__main__":
    command, *given = sys.argv[1:]
    if command == "count":
        count_twins(int(given[0]) if given else 50)
    else:
        time_splitting(int(given[0]) if given else 200_000, given[1:] or SHAPES)
