"""Scoring a fixed harness on held-out rows, and keeping its traces for the paired intervals."""

from collections import Counter

import momha
from experiments.scaling import token_budget
from momha.base.files import read_jsonl, write_jsonl, write_text
from momha.evaluation.traces import Trace


def score(setting, step, source, task, model, split="test"):
    folder = setting.folder / step
    folder.mkdir(parents=True, exist_ok=True)
    write_text(folder / "harness.py", source)
    budget = token_budget(setting)
    found = momha.evaluate(folder / "harness.py", task, split=split, model=model, max_tokens=budget, progress=False)
    figures = found.model_dump(include={"examples", "accuracy", "safety", "tokens", "failed"})
    return figures | {"source": source} | keep_traces(folder, found.traces)


def keep_traces(folder, traces):
    write_jsonl(folder / "traces.jsonl", (trace.model_dump(exclude_defaults=True) for trace in traces))
    return {
        "faults": Counter(trace.fault for trace in traces if trace.fault and not trace.probe),
        "all_tokens": sum(trace.tokens for trace in traces),  # Cached or not, and with the probes'.
    }


def traces_of(setting, step, rows):
    """In the order of `rows`."""
    by_row = {each["row"]: Trace.model_validate(each) for each in read_jsonl(setting.folder / step / "traces.jsonl")}
    return [by_row[row.id] for row in rows]
