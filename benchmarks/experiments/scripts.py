"""The benchmarks that are scripts of their own. A step keeps what its script printed."""

import os
import shlex
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

from experiments.setting import LARGE

_BENCHMARKS = Path(__file__).parents[1]
# `{run}` is the step's own folder. Those under `timed/` need a quiet machine.
SCRIPTS = {
    "searches/demo": "-m momha demo --out {run}",
    "searches/cost": "cost.py {run}",
    "searches/safety": "safety.py mental {run}",
    "searches/submitted": "submitted.py {run}",
    "searches/agent": f"-m momha demo --proposer agent,none --proposer-model {LARGE} --per-round 1 --candidates 3 "
    "--out {run}",
    "searches/kinds": "kinds.py {run}",
    "searches/terminal": "terminal.py {run}",
    "checks/judge": "refusal_judge.py",
    "checks/racing": "racing.py",
    "checks/false-gains": "false_gains.py",
    "checks/installs": "installs.py {python}",
    "timed/throughput": "throughput.py {folder}/peers-env",
    **{
        f"timed/{name}": f"{name}.py"
        for name in ("embedded", "speed", "commands", "scoring", "serving", "report", "cluster", "history")
    },
}


def steps(setting):
    for name in SCRIPTS:
        yield name, partial(_run, setting, name)


def _run(setting, name):
    run = setting.folder / name
    run.parent.mkdir(parents=True, exist_ok=True)
    line = [part.format(run=run, folder=setting.folder, python=sys.executable) for part in shlex.split(SCRIPTS[name])]
    if line[0] == "-m" and (run / "run.json").exists():
        line = ["-m", "momha", "resume", run]
    began, environment = time.monotonic(), {**os.environ, "MOMHA_DATA": str(setting.data)}
    done = subprocess.run(
        [sys.executable, *line], cwd=_BENCHMARKS, env=environment, stdout=subprocess.PIPE, text=True, check=True
    )
    return {"output": done.stdout, "seconds": round(time.monotonic() - began)}


def tables(setting):
    done = {name: found for name in SCRIPTS if (found := setting.kept(name))}
    return "\n\n".join(f"`{name}`, {each['seconds']} s:\n\n```\n{each['output']}```" for name, each in done.items())
