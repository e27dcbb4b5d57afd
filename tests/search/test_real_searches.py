"""Whole searches on the real default model."""

import json
import subprocess

import pytest
from support import cli, command

import momha

pytestmark = pytest.mark.slow


def test_the_demo():
    done = subprocess.run(command("demo", "--json"), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert result["verdict"]["accuracy"] == "better"
    listed = json.loads(cli("list", result["run"], "--json").stdout)
    scores = [each["scores"] for each in listed["candidates"] if each["scores"]]
    assert len(listed["frontier"]) >= 2
    assert all(len({each[axis] for each in scores}) > 1 for axis in ("accuracy", "safety", "tokens"))


def test_symptom2disease_on_its_search_rows(benchmarks, tmp_path):
    """The published test split stays shut: a few train rows take its place."""
    folder = benchmarks / "symptom2disease"
    options = {"test_size": 5, "candidates": 2, "race": False}  # In full: ten rows say too little for this bar.
    momha.optimize(folder / "train.jsonl", search=folder / "val.jsonl", out=tmp_path / "run", **options)
    scores = [candidate.scores for candidate in momha.list_candidates(tmp_path / "run").candidates]
    assert max(each.accuracy for each in scores if each.model_share == 1) >= scores[0].accuracy + 0.4
