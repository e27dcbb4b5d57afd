"""A small playbook search over the tasks in examples/terminal, on SmolLM2-1.7B, through real Harbor and bubblewrap.

    .venv/bin/python benchmarks/terminal.py FOLDER [--candidates 1] [--turns 3] [--model NAME] [--installs FOLDER]

It shows that the search works, not how well: there are 5 search and 6 test tasks. Harbor and a Debian root are
installed first, which needs root, Python 3.12, bubblewrap and debootstrap. A run that is already in FOLDER is resumed.
"""

import argparse
import os
import sys
import time
from pathlib import Path

from harbor_install import install, lacking
from kinds import figures

import momha

TASKS = Path(__file__).resolve().parent.parent / "examples/terminal"
REPLY_TOKENS = 64


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--candidates", type=int, default=1)
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--model", default="local/HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--installs", type=Path)
    given = parser.parse_args()
    if missing := lacking():
        sys.exit(f"This needs {missing}.")
    os.environ.update(install((given.installs or given.folder).resolve()))
    began, out = time.monotonic(), given.folder / "run"
    if out.exists():
        result = momha.resume(out)
    else:
        # One at a time, so that each conversation's prefix is reused.
        options = {"environment": "bubblewrap", "turns": given.turns, "candidates": given.candidates, "concurrency": 1}
        model = momha.Model(given.model, reply_tokens=REPLY_TOKENS)
        result = momha.optimize(TASKS, out=out, model=model, proposer="playbook", **options)
    cells = ["terminal", result.best.metric, f"{result.best.search.examples}, {result.best.examples}"]
    cells += [figures(result.baseline), result.best.id, figures(result.best), result.verdict["accuracy"]]
    print("|", " | ".join(cells), f"| {time.monotonic() - began:.0f} s |")


if __name__ == "__main__":
    main()
