"""Times each command and Python entry point that no other script times, on a small and a large input.

    .venv/bin/python benchmarks/commands.py [--quick] [--processor] [JOB ...]

It prints a Markdown table, and fails if a command or an entry point is timed by no script. Each figure has an empty
call cache, and Python's are after the imports. The servers' replies say nothing about quality.
Run it on a quiet machine.
"""

import argparse
import asyncio
import csv
import inspect
import io
import json
import multiprocessing
import os
import random
import re
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import chdir, contextmanager, redirect_stderr
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

from serving import RETRIEVING
from speed import command, scripted_server, write_rows

import momha

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))
from scripted import ScriptedServer

SMALL, LARGE, QUICK = 300, 20_000, 60
QUERIES = ["top", "pareto", "show", "diff", "trace"]
# The commands, and the functions, that each of these times at both sizes.
ELSEWHERE = {
    "speed.py": (["optimize", "eval"], []),
    "history.py": (["list", *QUERIES], ["list_candidates", *QUERIES]),
    "serving.py": (["serve"], ["load", "predict"]),
}
LINE, PYTHON = 0, 1
FLAGS = {"models": "model"}
EXAMPLES = Path(__file__).resolve().with_name("refusal_examples.csv")
PASSAGES = """
from momha.kit import Index, chunk

class Harness:
    def __init__(self, client, config=None):
        self.client, self.passages = client, Index(chunk(config["corpus"], 120))

    def run(self, example):
        return {"prediction": self.client.chat(self.passages.nearest(example, 1)[0]["text"]).text}
"""


class Given:
    """The inputs of one size. Each is made when first needed, outside the timing."""

    def __init__(self, size, url, writer_url):
        self.size, self.writer_url, self.folder = size, writer_url, Path(tempfile.mkdtemp(dir=Path.cwd()))
        self.model = {"model": "openai/scripted", "base_url": url}
        self.running = {**self.model, "concurrency": 64}
        self.search = {**self.running, "proposer": "playbook", "candidates": 3, "out": self.folder / "finished"}
        self.harness, self.passages = self.folder / "retrieving.py", self.folder / "passages.py"
        self.harness.write_text(RETRIEVING)
        self.passages.write_text(PASSAGES)
        with chdir(self.folder):
            self.rows, self.documents, self.few = (write_rows(count).resolve() for count in (size, size + 1, 40))

    def opened(self):
        return self._made("opened", partial(self._open, self.rows))

    def submitted(self):
        def make(run):
            momha.submit(copy(self.opened(), run), self.harness, race=False, progress=False)

        return self._made("submitted", make)

    def finished(self):
        return self._made("finished", lambda _: momha.optimize(self.rows, **self.search, progress=False))

    def shipped(self, candidate):
        return self._made(f"shipped-{candidate}", partial(momha.export, self.submitted(), id=candidate))

    def with_corpus(self):
        run = self._made("corpus-run", partial(self._open, self.few, harness=self.passages, corpus=["A document."]))
        return self._made("with-corpus", partial(momha.export, run))

    def replies(self):
        with EXAMPLES.open(newline="") as source, open("replies.csv", "w", newline="") as file:
            _, *examples = csv.reader(source)
            rows = ([f"{n}. {request}", *rest] for n, (request, *rest) in zip(range(self.size), cycle(examples)))
            csv.writer(file).writerows([["request", "reply", "label"], *rows])
        return "replies.csv"

    def _open(self, rows, run, **options):
        momha.optimize(rows, proposer="none", out=run, progress=False, **self.running, **options)

    def _made(self, name, make):
        if not (path := self.folder / name).exists():
            make(path)
        return path


def copy(folder, to="copy"):
    return shutil.copytree(folder, to, symlinks=True)


def given_as(*arguments, **options):
    return list(arguments), options


def synth(given):
    writer = {**given.running, "base_url": given.writer_url}
    return given_as("Answer the question.", out="made.jsonl", count=given.size // 10, **writer)


def demo(given):
    candidates = {} if given.size == LARGE else {"candidates": 1}
    return given_as(out="run", proposer="playbook", **given.running, **candidates)


def transfer(given):
    return given_as(copy(given.finished()), models="openai/other", base_url=given.model["base_url"])


def predict(given):
    return given_as(given.shipped("baseline"), write_rows(given.size // 2), out="out.csv", concurrency=64)


class Job(NamedTuple):
    names: tuple  # The command's, and the function's.
    prepare: Callable | None = None  # Returns the arguments and the options.
    remark: str = ""


JOBS = [
    Job(("init", "init"), lambda given: given_as(given.rows)),
    Job(("doctor", "doctor"), lambda given: given_as(given.rows, proposer="playbook", **given.model)),
    Job(("harness", "harness"), lambda given: given_as("few-shot", given.rows)),
    Job(("synth", "synth"), synth, "writing a tenth as many rows"),
    Job(("judge-check", "judge_check"), lambda given: given_as(given.replies(), judge_model="embedded"), "embedded"),
    Job(("demo", "demo"), demo, "on its own rows: 1 candidate, or all"),
    Job(("eval", "evaluate"), lambda given: given_as(given.harness, given.rows, **given.running), "search split"),
    Job(("optimize", "optimize"), lambda given: given_as(given.rows, **given.search), "3 candidates"),
    Job(("resume", "resume"), lambda given: given_as(copy(given.finished())), "a finished run"),
    Job(("check", "check"), lambda given: given_as(given.harness, run=given.opened())),
    Job(("submit", "submit"), lambda given: given_as(copy(given.opened()), given.harness)),
    Job(("finish", "finish"), lambda given: given_as(copy(given.submitted()))),
    Job(("list", "list_candidates")),
    *(Job((name, name)) for name in QUERIES),
    Job(("transfer", "transfer"), transfer, "to one model"),
    Job(("report", "write_report"), lambda given: given_as(copy(given.finished())), "written again"),
    Job(("export", "export"), lambda given: given_as(given.finished(), "out")),
    Job(("export", "export"), lambda given: given_as(given.finished(), "out", standalone=True), "standalone"),
    Job(("refresh", "refresh"), lambda given: given_as(copy(given.with_corpus()), given.documents), "a document a row"),
    Job(("predict", "predict"), predict, "half as many rows on the command line"),
    Job(("serve", "serve"), lambda given: given_as(given.shipped(1), port=0, wait=False), "until it listens"),
    Job((None, "load")),
    Job((None, "aload"), lambda given: given_as(given.shipped(1))),
]


def as_writer(seen):
    """A new input for each request to write one, and an answer that the checker then gives too."""
    made = {"input": " ".join(f"{random.getrandbits(24):x}" for _ in range(12)), "answer": "yes"}
    return json.dumps(made) if seen.schema else "yes"


def serve_writer(urls):
    urls.put(ScriptedServer(as_writer).url)
    threading.Event().wait()


@contextmanager
def writing_server():
    urls = multiprocessing.SimpleQueue()
    server = multiprocessing.Process(target=serve_writer, args=(urls,), daemon=True)
    server.start()
    try:
        yield urls.get()
    finally:
        server.kill()
        server.join()


def script_for(name, form):
    return next((script for script, names in ELSEWHERE.items() if name in names[form]), None)


def check_all_are_timed():
    listed = command("--help")().stdout.decode().partition("Commands:")[2]
    commands = re.findall(r"^  (\S+)", listed, re.MULTILINE)
    functions = [name for name in dir(momha) if inspect.isfunction(getattr(momha, name))]
    untimed = [] if commands else ["the commands, which --help no longer lists"]
    for form, names, use in ((LINE, commands, '"{}"'), (PYTHON, functions, r"momha\.{}\b")):
        here = {job.names[form] for job in JOBS if job.prepare and not script_for(job.names[form], form)}
        for name in set(names) - here:
            script = script_for(name, form)
            if not (script and re.search(use.format(name), Path(__file__).with_name(script).read_text())):
                untimed.append(f"momha{' .'[form]}{name}")
    if untimed:
        sys.exit(f"No script times: {', '.join(sorted(untimed))}.")


def on_the_line(name, arguments, options):
    for option, value in options.items():
        arguments += [f"--{FLAGS.get(option, option).replace('_', '-')}", *([] if value is True else [value])]
    command(name, *arguments)()


def in_python(name, arguments, options):
    with redirect_stderr(io.StringIO()):
        outcome = getattr(momha, name)(*arguments, **options)
        outcome = asyncio.run(outcome) if inspect.iscoroutine(outcome) else outcome
    if hasattr(outcome, "close"):
        outcome.close()


def processor_time():
    """With that of the commands and the workers, but not of the examples' processes: nothing waits for those."""
    return sum(os.times()[:4])


def cell(job, form, given, clock):
    name = job.names[form]
    if name is None:
        return ""
    if script := script_for(name, form):
        return f"`{script}`"
    with chdir(tempfile.mkdtemp(dir=given.folder)):
        arguments, options = job.prepare(given)
        os.environ["XDG_CACHE_HOME"] = os.path.abspath("cache")
        began = clock()
        (on_the_line, in_python)[form](name, arguments, options)
        return f"{clock() - began:.2f} s"


def show_row(cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def measure(jobs, sizes, clock):
    with writing_server() as writer_url, scripted_server() as url:
        inputs = [Given(size, url, writer_url) for size in sizes]
        columns = [f"{form}, {size:,} rows" for form in ("Command line", "Python") for size in sizes]
        show_row(["Job", *columns])
        show_row(["---"] * (1 + len(columns)))
        for job in jobs:
            cells = [cell(job, form, given, clock) for form in (LINE, PYTHON) for given in inputs]
            title = f"`{job.names[LINE] or job.names[PYTHON]}`" + f", {job.remark}" * bool(job.remark)
            show_row([title, *cells])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("jobs", nargs="*", metavar="JOB", help="Only these commands or functions.")
    parser.add_argument("--quick", action="store_true", help="One very small input.")
    parser.add_argument("--processor", action="store_true", help="Processor time, in place of the clock's.")
    asked = parser.parse_args()
    if unknown := set(asked.jobs).difference(*(job.names for job in JOBS)):
        parser.error(f"no such job here: {', '.join(sorted(unknown))}")
    check_all_are_timed()
    jobs = [job for job in JOBS if not asked.jobs or set(job.names) & set(asked.jobs)]
    measure(jobs, [QUICK] if asked.quick else [SMALL, LARGE], processor_time if asked.processor else time.perf_counter)


if __name__ == "__main__":
    main()
