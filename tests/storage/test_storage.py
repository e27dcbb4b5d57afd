"""The history under writers at once, and results as a notebook shows them."""

import html
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from released import unpack
from support import constant

import momha
from momha.storage.run import Run
from momha.storage.transfers import read_transfers

HOSTILE = '<img src=x onerror="alert(1)">\x1b[2J'


@pytest.fixture
def run():
    unpack()
    return Run(Path("finished"))


def test_candidates_and_rounds_that_are_written_at_once_are_all_kept(run):
    history, before = run.history, len(run.history.candidates)

    def write(number):
        candidate = history.add(momha.Proposal(name="same", source=constant(number)), "listed")
        history.reject(candidate, "guard", f"reason {number}")
        return candidate.id

    with ThreadPoolExecutor(8) as threads:
        ids = list(threads.map(write, range(24)))
    read = Run(run.path).history
    assert len(read.candidates) == before + 24
    assert [(read.source(each), read.find(each).reason) for each in ids] == [
        (constant(number), f"reason {number}") for number in range(24)
    ]

    first, second = run.rounds.new("agent"), run.rounds.new("agent", "workspace-2")
    assert [each.workspace for each in run.rounds.running()] == ["workspace", "workspace-2"]
    run.rounds.save(second.model_copy(update={"status": "done"}))
    assert run.rounds.running() == [first]


def test_a_proposers_memo_is_its_own(run):
    memo = {"own": True, "prompt": 3, "round": "last", "file": None}
    added = run.history.add(momha.Proposal(name="mine", source=constant("login"), memo=memo), "listed")
    read = momha.show(run.path, added.id)
    assert (read.memo, read.own_code, read.prompt, read.round) == (memo, False, None, None)


def test_results_have_a_short_repr_and_rows_for_a_data_frame(run):
    result, listed = run.result(), momha.list_candidates("finished")
    shown, changed, traced = momha.show("finished"), momha.diff("finished", 0, "best"), momha.trace("finished", 0)
    waiting = momha.Waiting(run="run", workspace="run/workspace", baseline=listed.candidates[0], spent=result.spent)
    (transfer,) = read_transfers(run)
    for each in (result, listed, shown, changed, traced, waiting, transfer):
        assert len(repr(each)) < 200 and str(each) == repr(each) and html.escape(repr(each)) in each._repr_html_()
        assert not any(isinstance(value, dict) for row in each.to_rows() for value in row.values())
    assert f"best={result.best.id!r}, accuracy=1, baseline_accuracy=0.3333" in repr(result)

    by_role = {row["role"]: row for row in result.to_rows()}
    assert (by_role["baseline"]["accuracy"], by_role["best"]["accuracy"]) == (result.baseline.accuracy, 1)
    assert by_role["best"]["accuracy_change.low"] == result.best.versus_baseline.accuracy.low
    assert [(row["id"], row["reward"]) for row in listed.to_rows()] == [(c.id, c.reward) for c in listed.candidates]
    assert [(row["row"], row["change"], row["before.score"]) for row in changed.to_rows()] == [
        (row, "fixed", 0) for row in changed.fixed
    ]
    assert [(row["inputs.text"], row["prediction"]) for row in traced.to_rows()] == [
        (trace.inputs["text"], "billing") for trace in traced.traces
    ]
    assert [row["accuracy.value"] for row in transfer.to_rows()] == [cell.accuracy.value for cell in transfer.cells]


def test_a_notebooks_table_escapes_all_text_and_is_cut_short(run):
    traced = momha.trace("finished", 0)
    traced.id = HOSTILE
    traced.traces = [traced.traces[0].model_copy(update={"inputs": {HOSTILE: HOSTILE}})] * 60
    for count in (60, 1):
        del traced.traces[count:]
        page = traced._repr_html_()
        assert "<img" not in page and "\x1b" not in page and "&lt;img" in page
        assert ("The first 50 of 60 rows" in page) == (count == 60)
