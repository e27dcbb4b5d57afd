"""Every figure of docs/results.md, written to FOLDER/results.md. Stop it at any time; the same command carries on.

    MOMHA_DATA=data .venv/bin/python benchmarks/results.py FOLDER [--only 'peers/spider/*' ...] [--list]

A finished step is skipped, and one that was cut short starts again from the call cache. Copies of the command can
share a folder. To repeat the experiments at full strength, in a new folder:

    ... --model openai/NAME --reflection-model openai/NAME --proposer playbook,agent --scale 10

The peers need Linux and bubblewrap. A step that fails is named at the end, and the others go on.
"""

import argparse
import os
import sys
import time
import traceback
from fnmatch import fnmatch
from pathlib import Path

from experiments import ablations, comparison, maths, peers, prompt_proposers, scripts, sizes
from experiments.setting import Setting
from filelock import FileLock, Timeout

from momha.base.files import write_text

SECTIONS = {
    "Against the peers": comparison,
    "The papers' claims": ablations,
    "Retrieval for maths": maths,
    "Transfer": sizes,
    "Other comparisons": prompt_proposers,
    "Scripts": scripts,
}
_DECIDE_FIGURES = ("model", "reflection_model", "proposer", "scale")


def all_steps(setting):
    """Every search of the comparison comes before any of its tests."""
    steps = [step for module in (peers, *SECTIONS.values()) for step in module.steps(setting)]
    return sorted(steps, key=lambda step: not step[0].startswith("peers/"))


def take(setting, name, function):
    lock = setting.folder / f"{name}.lock"
    lock.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(lock, blocking=False):
        if setting.kept(name) is None:
            print(name, end=" ", flush=True)
            began = time.monotonic()
            setting.keep(name, function())
            print(f"{time.monotonic() - began:.0f} s", flush=True)


def check_same(setting):
    now = {name: getattr(setting, name) for name in _DECIDE_FIGURES}
    if (before := setting.kept("setting")) not in (None, now):
        sys.exit(f"{setting.folder} holds results for {before}. Name a new folder.")
    setting.keep("setting", now)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    whole_path = lambda name: Path(name).resolve()  # noqa: E731
    parser.add_argument("folder", type=whole_path)
    parser.add_argument("--data", type=whole_path, default=os.environ.get("MOMHA_DATA"), help="default: $MOMHA_DATA")
    parser.add_argument("--model", default=Setting.model, help="the model that every system works around")
    parser.add_argument("--reflection-model", default=Setting.reflection_model, help="the model that writes proposals")
    parser.add_argument("--base-url", help="of those two, if they are not local")
    parser.add_argument("--proposer", default=Setting.proposer, help="momha's")
    parser.add_argument("--scale", type=float, default=Setting.scale, help="of rows, budgets, replies and proposals")
    parser.add_argument("--only", nargs="+", default=["*"], metavar="PATTERN", help="steps to take, in this order")
    parser.add_argument("--list", action="store_true", help="name the steps, and take none")
    given = vars(parser.parse_args())
    patterns, only_list, setting = given.pop("only"), given.pop("list"), Setting(**given)
    if not setting.data:
        parser.error("name the benchmarks' folder with --data or MOMHA_DATA")
    known = all_steps(setting)
    if idle := [pattern for pattern in patterns if not any(fnmatch(name, pattern) for name, _ in known)]:
        parser.error(f"no step matches {idle[0]}; --list names them")
    steps = {name: function for pattern in patterns for name, function in known if fnmatch(name, pattern)}
    if only_list:
        return print("\n".join(name + " (done)" * bool(setting.kept(name)) for name in steps))
    check_same(setting)
    failed = []
    for name, function in steps.items():
        try:
            take(setting, name, function)
        except Timeout:
            print(f"{name} is with another copy of this command")
        except Exception:  # noqa: BLE001 (hours of other steps do not depend on this one)
            traceback.print_exc()
            failed.append(name)
    sections = (f"## {title}\n\n{text}\n\n" for title, module in SECTIONS.items() if (text := module.tables(setting)))
    write_text(setting.folder / "results.md", "".join(sections))
    return f"Failed: {', '.join(failed)}" if failed else None


if __name__ == "__main__":
    sys.exit(main())
