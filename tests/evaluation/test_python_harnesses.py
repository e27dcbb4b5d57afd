"""A function, a class or a loaded export as the harness."""

import functools
import json
import linecache
import re
import subprocess
import sys
import threading
from collections import Counter
from pathlib import Path
from random import random

import pytest
from shipping import folder_with
from support import ASK, tickets

import momha
from momha.kit import Index

LABELS = ("billing", "login", "shipping")
NUMBER = re.compile(r"case (\d+)", re.IGNORECASE)
RULES = {"skip": {"b", "a"}, "most": float("inf"), "parse": int}
LOCK = threading.Lock()


@functools.lru_cache
def number_in(text: str) -> int:
    return RULES["parse"](NUMBER.search(text)[1])


def by_number(text):
    assert random() < RULES["most"] and json.dumps(Counter(RULES["skip"]).total()) == "2"
    return LABELS[number_in(text) % 3]


def asks(client, example, config, examples):
    assert config["labels"] and "target" in examples[0]
    return {"prediction": client.chat(example["text"]).text, "confidence": 0.5}


class Base:
    def __init__(self, client, config=None):
        self.client = client


class Nearest(Base):
    def learn(self, examples):
        self.index = Index(examples)

    def run(self, example):
        assert self.index.nearest(example, 1)
        return {"prediction": self.client.chat(example["text"]).text}


def closure(labels):
    def answer(text, unused=1, **others):
        indented = """
        kept"""
        return labels[number_in(text) % len(indented.splitlines()[1][5:8])]

    return answer


@pytest.mark.parametrize("harness", [by_number, asks, Nearest, closure(list(LABELS))])
def test_a_function_or_a_class_is_scored(harness, model):
    evaluated = momha.evaluate(harness, tickets(30), model=model, progress=False)
    assert (evaluated.accuracy, evaluated.failed) == (1, 0)


def test_a_function_is_checked():
    assert momha.check(lambda text: "yes").gates == ["guard", "interface"]
    with pytest.raises(momha.RejectedError):
        momha.check(lambda text: eval(text))


def test_a_lambda_is_scored_and_the_result_shows_itself(model):
    evaluated = momha.evaluate(lambda text: LABELS[0], tickets(30), split="all", model=model, progress=False)
    rows = evaluated.to_rows()
    assert [row["prediction"] for row in rows] == ["billing"] * 30 and sum(row["score"] for row in rows) == 10
    assert {row["text"] for row in rows} == {row["text"] for row in tickets(30)}
    assert repr(evaluated).startswith("Evaluated(accuracy=0.3333") and len(repr(evaluated)) < 120
    assert evaluated._repr_html_().count("<tr>") == 31


def test_it_runs_confined(model):
    def writes(text):
        import io

        return io.open(text, "w").write("x")  # noqa: UP020

    rows = [{"text": str(Path(f"escaped{n}").absolute()), "label": LABELS[n % 3]} for n in range(30)]
    with pytest.raises(momha.RejectedError, match="PermissionError"):
        momha.evaluate(writes, momha.Task(rows, kind="classify"), model=model, progress=False)
    assert not list(Path().glob("escaped*"))


def locks(text):
    with LOCK:
        return text


def misnamed(ticket):
    return ticket


async def awaits(text):
    return text


def uses_own_module(text):
    return support.ASK


support = sys.modules["support"]


@pytest.mark.parametrize(
    ("harness", "said"),
    [
        (locks, "locks uses LOCK, which holds a lock.*Build it inside"),
        (misnamed, r"takes ticket, which is not an input.*\(text\)"),
        (awaits, "async.*with def"),
        (uses_own_module, "your module support.*from support import"),
        (eval("lambda text: text"), "not kept the source.*notebook cell or a .py file"),
        (functools.partial(by_number), "not a partial"),
        (Nearest(None), "the class itself"),
    ],
)
def test_what_cannot_be_written_as_source_is_refused_with_the_fix(harness, said, model, server):
    with pytest.raises(momha.InputError, match=said):
        momha.evaluate(harness, tickets(30), model=model, progress=False)
    assert server.seen == []


CELLS = [
    "import re\nfrom dataclasses import dataclass\nLABELS = ['billing', 'login', 'shipping']\n",
    "@dataclass\nclass Answer:\n    label: str\n",
    "def number(text):\n    return 0\n",
    "def number(text):\n    return int(re.findall('[0-9]+', text)[-1])\n",
    "class Mine:\n    def __init__(self, client, config=None):\n        pass\n"
    "    def run(self, example):\n        return {'prediction': Answer(LABELS[number(example['text']) % 3]).label}\n",
]


def test_a_class_from_notebook_cells_is_scored(model, monkeypatch):
    """As in IPython, the module has no file, and each cell is in `linecache` and in `In`."""
    notebook = type(sys)("notebook")
    notebook.In = CELLS
    monkeypatch.setitem(sys.modules, "notebook", notebook)
    for at, cell in enumerate(CELLS):
        monkeypatch.setitem(linecache.cache, f"<cell {at}>", (len(cell), None, cell.splitlines(True), f"<cell {at}>"))
        exec(compile(cell, f"<cell {at}>", "exec"), vars(notebook))
    assert momha.evaluate(notebook.Mine, tickets(30), model=model, progress=False).accuracy == 1


@pytest.mark.slow
def test_a_function_in_a_script_is_the_baseline_of_a_search(model):
    Path("script.py").write_text(
        "import momha\nPREFIX = 'Route this: '\n"
        "def route(client, text):\n    return client.chat(PREFIX + text).text\n"
        f"model = momha.Model({model.name!r}, base_url={model.base_url!r})\n"
        f"result = momha.optimize({tickets(30)!r}, harness=route, model=model, candidates=1, out='run')\n"
        "print(result.baseline.accuracy)\n"
    )
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, timeout=240)
    assert done.stdout == "1.0\n", done.stderr
    assert "PREFIX = 'Route this: '" in next(Path("run/history").glob("0000-*/harness.py")).read_text()


def test_a_loaded_export_is_scored_as_it_was_loaded(model, server):
    folder = folder_with(ASK, "shipped", model)
    with momha.load(folder, extra_body={"seed": 7}) as loaded:
        evaluated = momha.evaluate(loaded, tickets(6), progress=False)
    assert (evaluated.split, evaluated.accuracy) == ("all", 1)
    assert {seen.body["seed"] for seen in server.seen} == {7}
