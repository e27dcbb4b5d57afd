"""The peak memory and the time of whole commands on a large corpus and on many labels. Linux only.

    .venv/bin/python benchmarks/memory.py [CASE ...] [--scale 0.1] [--python OTHER/.venv/bin/python]

At scale 1 the corpus has 200 MB, and there are 5,000 labels on 50,000 rows. `--python` measures another version.
"Together" is the peak of the summed proportional set sizes of all the command's processes, and "largest" the
highest resident set of any one. The data is made up and the model scripted, so no score says anything about quality.
"""

import argparse
import csv
import json
import os
import re
import sys
import tempfile
from contextlib import chdir
from itertools import pairwise
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))
from large import labelled_rows, measured, write_corpus
from scripted import Say, ScriptedServer

CASES = ["corpus", "labels", "multilabel", "entities", "judged", "one-file", "one-jsonl"]
LAYOUTS = {"corpus": "mixed", "judged": "mixed", "one-file": "huge", "one-jsonl": "jsonl"}
USAGE = 300, 5  # Tokens a call, whatever its size, so that the default budget lets the whole search run.


def from_passages(seen):
    """It misses a third of the answers, so that the search goes on."""
    passages, _, question = seen.query.rpartition("\n\n")
    found = re.search(rf"{re.escape(question)} is number (\d+)", passages)
    return found[1] if found and int(found[1]) % 3 else "unknown"


def like_last_example(seen):
    shown = [message["content"] for message in seen.body["messages"] if message["role"] == "assistant"]
    return shown[-1] if shown else "unknown"


def fitting(schema, text):
    """A value of the schema, which is `text` wherever that is allowed. As a judge it fails every reply."""
    if "enum" in schema:
        return text if text in schema["enum"] else schema["enum"][-1]
    if "properties" in schema:
        return {name: fitting(field, text) for name, field in schema["properties"].items()}
    return {"array": [], "boolean": True, "integer": 1, "number": 1}.get(str(schema.get("type")), text)


def write_task(case, scale):
    """The options of `momha optimize`, and the model's script."""
    options = []
    if case in LAYOUTS:
        rows, script = write_corpus(Path("corpus"), 200 * scale, LAYOUTS[case]), from_passages
        options = ["--corpus", "corpus", "--kind", "assist" if case == "judged" else "text"]
    else:
        rows, script = labelled_rows(int(50_000 * scale), int(5000 * scale)), like_last_example
    if case == "judged":
        options += ["--judge-model", "openai/judge"]
    elif case == "multilabel":
        pairs = pairwise(rows)
        rows = [{"text": f"{one['text']} {two['text']}", "labels": [one["label"], two["label"]]} for one, two in pairs]
    elif case == "entities":
        rows = [{"text": r["text"], "entities": [{"text": r["text"].split()[1], "type": r["label"]}]} for r in rows]
    Path("rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    with open("new.csv", "w", newline="") as file:
        name = next(iter(rows[0]))
        csv.writer(file).writerows([[name], *([f"{row[name]} again"] for row in rows[:100])])
    return options, script


def measure(case, scale, python, candidates):
    options, script = write_task(case, scale)
    if candidates is not None:
        options += ["--candidates", candidates]

    def answer(seen):
        server.seen.clear()
        server.answered.clear()
        text = script(seen)
        return Say(json.dumps(fitting(seen.schema, text)) if seen.schema else text, usage=USAGE)

    with ScriptedServer(answer) as server:
        there = ["--base-url", server.url]
        unconfined = f"import momha; momha.load('shipped', confined=False, base_url={server.url!r}).run('a query')"
        commands = {
            "optimize": [
                "rows.jsonl",
                *options,
                "--model",
                "openai/scripted",
                *there,
                "--proposer=playbook",
                "--out=run",
            ],
            "export": ["run", "shipped"],
            "predict": ["shipped", "new.csv", "--out", "predicted.csv", *there],
        }
        lines = {name: [python, "-m", "momha", name, *arguments] for name, arguments in commands.items()}
        lines["load, unconfined"] = [python, "-c", unconfined]
        if case in LAYOUTS:
            lines["refresh"] = [python, "-m", "momha", "refresh", "shipped", "corpus"]
        for name, line in lines.items():
            used = measured(line)
            figures = f"{used.together_mb:6,.0f} MB together, {used.largest_mb:6,.0f} MB largest, {used.seconds:6.1f} s"
            print(f"{case:11}{name:18}{figures}, {used.cpu_seconds:6.1f} s of CPU", flush=True)
            if used.status:
                sys.exit(used.output)
            if name == "optimize":
                show_candidates()


def show_candidates():
    """A harness that ran out of memory would make the figures look good."""
    for candidate in map(json.loads, Path("run/history/index.jsonl").read_text().splitlines()):
        scores = candidate["scores"] or candidate["partial"]
        ending = f"accuracy {scores['accuracy']:.2f}, {scores['failed']} failed" if scores else candidate["reason"]
        print(f"{'':13}{candidate['id']}: {ending}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", default=CASES[:2], help=", ".join(CASES))
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--python", type=os.path.abspath, default=sys.executable)
    parser.add_argument("--candidates", type=int, help="for a shorter search than the default")
    parser.add_argument("--keep", action="store_true", help="keep each case's folder")
    asked = parser.parse_args()
    if unknown := set(asked.cases) - set(CASES):
        parser.error(f"there is no case {min(unknown)}")
    for case in asked.cases:
        with tempfile.TemporaryDirectory() as scratch:
            folder = tempfile.mkdtemp(prefix=f"{case}-") if asked.keep else scratch
            homes = dict.fromkeys(("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"), folder)
            os.environ |= {**homes, "OPENAI_API_KEY": "scripted", "no_proxy": "127.0.0.1"}
            with chdir(folder):
                measure(case, asked.scale, asked.python, asked.candidates)
