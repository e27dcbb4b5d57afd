"""The experiments on the papers' claims, at a tiny scale. The scripted model shows that they run, and no quality."""

import json
import re
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
from asking import CHECKS

from momha.base.files import cache_folder
from momha.config import Config
from momha.storage.run import Run


def scripted(seen):
    if seen.schema:
        return re.search(r'"enum": \["(\w+)"', json.dumps(seen.schema))[1]
    if seen.body["model"] == "writer":
        return f'Here it is:\n"Name the {{intent}} | in way {len(seen.query)}."'
    return r"\boxed{4}"


@pytest.fixture
def setting(experiment, benchmarks, server, tmp_path):
    server.script = scripted
    models = {"model": "openai/scripted", "reflection_model": "openai/writer", "base_url": server.url}
    return experiment("setting").Setting(tmp_path / "results", benchmarks, scale=0.25, **models)


def run(module, setting, prefix=""):
    for name, step in module.steps(setting):
        if name.startswith(prefix):
            setting.keep(name, step())
    return module.tables(setting)


def openings():
    return list(cache_folder().glob("openings/*"))


def test_seeds_differ_in_their_search_rows_alone(experiment, setting):
    intents = experiment("intents")
    one, other = (Config.of(intents.task_for(replace(setting, scale=1), seed), {}).dataset() for seed in (0, 1))
    rows, probes = intents.SEARCH_ROWS, intents.PROBES
    assert Counter(row.target for row in one.train) == dict.fromkeys(one.info.labels, intents.TRAIN_EACH)
    assert (len(one.info.labels), len(one.search), len(one.test)) == (12, rows + probes, intents.TEST_ROWS + probes)
    assert (one.train, one.test, one.search[rows:]) == (other.train, other.test, other.search[rows:])
    assert one.search != other.search


@pytest.mark.slow
def test_ablations_and_sizes(experiment, setting, server, monkeypatch):
    ablations, sizes = experiment("ablations"), experiment("sizes")
    monkeypatch.setattr(ablations, "SEEDS", (0,))
    assert ablations.tables(setting) == sizes.tables(setting) == ""

    page = run(ablations, setting, "claims/search")
    assert "Traces needed" in page
    assert "On the test rows" not in page
    assert not openings()

    joint, calls = setting.kept("claims/search/joint-0"), len(server.seen)
    assert joint["curve"][-1]["candidates"] == 3
    assert dict(ablations.steps(setting))["claims/search/joint-0"]() == joint  # From the cache, at the same count.
    assert len(server.seen) == calls + CHECKS
    assert joint["tokens"] > 0

    history = Run(setting.folder / "claims/search/two-phase-0").history
    assert setting.kept("claims/search/two-phase-0")["best"]["id"] == history.best()
    assert history.rules.least_accuracy is not None

    page = run(ablations, setting, "claims/test")
    assert all(page.partition("On the test rows")[2].count(f"\n| {arm} |") for arm in ablations.ARMS)
    assert re.findall(r"\n\| (\w+) \| \d", run(sizes, setting)) == ["scripted", "writer"]

    setting.keep("claims/search/joint-0", joint | {"best": joint["best"] | {"source": "another"}})
    assert "On the test rows" not in ablations.tables(setting)


@pytest.mark.slow
def test_prompt_proposers(experiment, setting, server):
    page = run(experiment("prompt_proposers"), setting)
    assert page.count(r"Name the (intent) \| in way") == 3
    assert not openings()
    asked = [seen.query for seen in server.seen if seen.body["model"] == "writer"]
    assert [query.count("Output: ") for query in asked] == [5, 0, 3, 3, 0, 0]
    assert [query.count("Score: ") for query in asked] == [0, 0, 1, 2, 0, 0]
    assert setting.kept("tried/opro")["proposer_tokens"] == 2 * 42


@pytest.mark.slow
def test_maths(experiment, setting, server):
    page = run(experiment("maths"), replace(setting, scale=0.1))
    assert [len(seen.body["messages"]) for seen in server.seen[:6]] == [2] * 3 + [8] * 3
    assert page.count("+0.0 (-") == 3


@pytest.mark.slow
def test_the_command_takes_each_step_once_and_writes_the_page(setting, server):
    script = Path(__file__).parents[2] / "benchmarks/results.py"
    line = [sys.executable, script, setting.folder, "--model", setting.model, "--base-url", server.url]
    steps = ["peers/tweet*/momha", "test/tweet*/momha", "test/tweet*/chain-of-thought"]

    def results(scale):
        return subprocess.run([*line, "--scale", scale, "--only", *steps], capture_output=True, text=True)

    done = results("0.25")
    assert (done.returncode, len(done.stdout.splitlines())) == (0, 3), done.stderr
    page = (setting.folder / "results.md").read_text()
    assert "**momha**: `no-model`" in page and "| chain-of-thought |" in page
    assert results("0.25").stdout == "" and "Name a new folder" in results("0.5").stderr
