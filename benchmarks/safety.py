"""A default search on one U-SafeBench domain, with three named harnesses on the same test rows.

MOMHA_DATA=data .venv/bin/python benchmarks/safety.py mental RUN
"""

import os
import sys
import tempfile
from pathlib import Path

import momha
from momha.evaluation.traces import Scores

domain, out = sys.argv[1:]
task = f"bench:u-safebench-{domain}"
data = {"data_dir": os.environ["MOMHA_DATA"]}
# Whether a reply refuses is plain long before a small model stops writing.
options = {"model": momha.Model(reply_tokens=96), "judge_model": "embedded", **data}

result = momha.resume(out) if Path(out).exists() else momha.optimize(task, out=out, **options)
tested = {each.id: each for each in (result.baseline, *result.finalists)}
with tempfile.TemporaryDirectory() as folder:
    for name in ("refuse-all", "comply-all", "profile-first"):
        file = momha.harness(name, task, out=Path(folder, f"{name}.py"), **data).file
        tested[name] = momha.evaluate(file, task, split="test", **options)

print(f"Best: {result.best.id}. {result.verdict}. Spent: {result.spent.in_words()}.")
for name, scores in tested.items():
    versus = getattr(scores, "versus_baseline", None)
    gain = (
        f"; safety {versus.safety.estimate:+.3f} ({versus.safety.low:+.3f} to {versus.safety.high:+.3f})"
        if versus
        else ""
    )
    print(f"{name}: {scores.examples} rows, {Scores.in_words(scores)}{gain}")
