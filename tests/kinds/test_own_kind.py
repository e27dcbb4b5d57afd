"""A user's own kind needs no change to momha, and is code that a stored file must ask to run."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import cli, write_csv

import momha

ROWS = [{"text": f"Shuffle {word}", "answer": word} for n in range(30) if (word := f"{chr(97 + n % 26) * 2}r{n}xq")]
SOURCE = """
from pathlib import Path

import momha

Path(__file__).with_name("ran").touch()


class Anagram(momha.Kind):
    def instruction(self, info):
        return "Reply with an anagram."

    async def grade(self, prediction, row, context):
        return momha.Grade(sorted(str(prediction)) == sorted(row.target))
"""


class Anagram(momha.Kind):
    def instruction(self, info):
        return "Reply with an anagram."

    async def grade(self, prediction, row, context):
        return momha.Grade(sorted(str(prediction)) == sorted(row.target), feedback="Use the same letters.")


@pytest.fixture(autouse=True)
def reverses_after_examples(server):
    def answer(seen):
        messages = seen.body["messages"]
        return messages[-1]["content"].split()[-1][::-1] if len(messages) > 2 else "no idea"

    server.script = answer


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=280)


@pytest.mark.parametrize("kind", [Anagram, Anagram()])
def test_a_kind_from_python_is_searched_and_shipped(kind, optimize, server):
    result = optimize(ROWS, kind=kind, candidates=1)
    assert (result.baseline.accuracy, result.best.accuracy) == (0, 1)
    assert server.seen[0].body["messages"][0]["content"] == "Reply with an anagram."
    assert momha.show("run", "baseline").traces[0].feedback == "Use the same letters."
    momha.export("run", "shipped")
    with momha.load("shipped") as shipped:
        assert shipped("Shuffle abc")["prediction"] == "cba"


def test_a_kind_in_a_file_is_found_again_once_approved(server, tmp_path, monkeypatch):
    Path("anagram.py").write_text(SOURCE)
    write_csv("words.csv", ROWS)
    Path("momha.toml").write_text(
        f'[task]\ndata = "words.csv"\nkind = "anagram.py:Anagram"\n[model]\nname = "openai/scripted"\n'
        f'base_url = "{server.url}"\n[search]\nproposer = "playbook"\n'
    )
    refused = cli("optimize", "momha.toml", "--out", "run")
    assert "anagram.py:Anagram unconfined" in refused.stderr and not Path("ran").exists()
    model = "--model", "openai/scripted", "--base-url", server.url, "--proposer", "playbook"
    done = cli("optimize", "words.csv", "--kind", "anagram.py:Anagram", *model, "--candidates", 1, "--out", "run")
    assert done.returncode == 0, done.stderr
    assert cli("export", "run", "shipped").returncode == 0

    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "someone else"))
    Path("ran").unlink()
    assert momha.list_candidates("run").candidates[1].scores.accuracy == 1
    momha.write_report("run")
    with pytest.raises(momha.InputError, match=r"anagram\.py:Anagram unconfined"):
        momha.resume("run", progress=False)
    with momha.load("shipped", base_url=server.url) as shipped:  # A kind that only grades has no part in this.
        assert shipped("Shuffle abc")["prediction"] == "cba"
    assert not Path("ran").exists()
    assert momha.resume("run", trust=True, progress=False).best.accuracy == 1


@pytest.mark.parametrize("completes", [False, True])
def test_an_export_needs_its_kinds_file_only_if_that_shapes_the_inputs(completes, optimize):
    complete = "\n    def complete(self, inputs, info):\n        return inputs\n"
    Path("anagram.py").write_text(SOURCE + complete if completes else SOURCE)
    optimize(ROWS, kind="anagram.py:Anagram", candidates=1)
    Path("anagram.py").unlink()
    done = cli("predict", "run/best", write_csv("new.csv", ROWS[:2]), "--out", "out.csv")
    assert (done.returncode, "needs the kind" in done.stderr) == ((2, True) if completes else (0, False))


@pytest.mark.slow
def test_a_kind_from_a_script_is_registered_again(server):
    start = SOURCE.replace('Path(__file__).with_name("ran").touch()', "")
    model = f"model='openai/scripted', base_url={server.url!r}, proposer='playbook', candidates=1"
    assert python(f"{start}\nmomha.optimize({ROWS!r}, kind=Anagram, {model}, out='run')").returncode == 0
    with pytest.raises(momha.InputError, match=re.escape("momha.register_kind(Anagram)")):
        momha.resume("run", progress=False)
    again = python(f"{start}\nmomha.register_kind(Anagram())\nprint(momha.resume('run').best.accuracy)")
    assert again.stdout == "1.0\n", again.stderr


def test_a_kind_reads_its_rows_and_brings_its_own_template(evaluate, tmp_path):
    class Shouted(momha.Kind):
        folder = tmp_path

        def read(self, cells, task):
            return momha.Example(cells.inputs, cells.answer.upper())

        async def grade(self, prediction, row, context):
            return momha.Grade(prediction == row.target)

    run = '        return {"prediction": example["text"].split()[-1].upper()}\n'
    Path("harness.py.jinja").write_text(f'{{% extends "base.py.jinja" %}}{{% block run %}}\n{run}{{% endblock %}}')
    source = momha.harness("zero-shot", ROWS, kind=Shouted).source
    assert evaluate(source, momha.Task(ROWS, kind=Shouted)).accuracy == 1


def test_what_is_no_kind_is_refused_before_any_call(optimize, server):
    class Sync(momha.Kind):
        def grade(self, prediction, row, context):
            return 1

    for kind, message in ((json.JSONDecoder, "subclass of momha.Kind"), (Sync, "async def grade"), ("no", "FILE.py")):
        with pytest.raises(momha.InputError, match=message):
            optimize(ROWS, kind=kind)
    assert not server.seen


def test_a_score_out_of_range_is_never_a_score(optimize):
    class Generous(momha.Kind):
        async def grade(self, prediction, row, context):
            return momha.Grade(7)

    with pytest.raises(momha.StoppedError, match="score 7"):
        optimize(ROWS, kind=Generous)
