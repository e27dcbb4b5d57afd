"""Calls a second of momha and its peers, in one run against one scripted server: 50 ms, 64 at once.

    .venv/bin/python benchmarks/peers.py FOLDER [--rows 1000] [--repeats 3]

The peers are installed in FOLDER, at the versions in peers_constraints.txt. Everything then runs with an emptied
environment and a scratch home, in a network namespace with only loopback. It needs Linux, `unshare` and `ip`.

Each trial is a new process with empty caches, which first scores 20 other rows. The time is that of the one call that
reads and scores the rows, so imports do not count; the last column has the whole process. momha's call opens a run,
starts and tests the sandbox, checks the harness, and writes every trace. Run it on a quiet machine.
"""

import argparse
import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import venv
from pathlib import Path

from light_server import ceiling, light_server
from peers_entrants import AT_ONCE, ENTRANTS
from speed import write_rows

HERE = Path(__file__).resolve().parent
LATENCY = 0.05
PEERS = ["dspy", "gepa", "inspect-ai", "litellm", "openai"]  # GEPA calls models through litellm.
PATH = "/usr/sbin:/usr/bin:/sbin:/bin"


def install(folder):
    if not (folder / "bin/python").exists():
        venv.create(folder, with_pip=True)
    pinned = ["--constraint", HERE / "peers_constraints.txt"]
    subprocess.run([folder / "bin/python", "-m", "pip", "install", "--quiet", *pinned, *PEERS], check=True)


def trial(name, folder, url, rows):
    python = sys.executable if name.startswith("momha") else folder / "bin/python"
    with tempfile.TemporaryDirectory() as home:
        environment = {"HOME": home, "PATH": PATH, "OPENAI_API_KEY": "scripted", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
        line, began = [python, HERE / "peers_entrants.py", name, url, *rows], time.perf_counter()
        done = subprocess.run(line, env=environment, cwd=home, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{name} failed:\n{done.stderr[-3000:]}")
        return json.loads(Path(home, "result.json").read_text()) | {"process": time.perf_counter() - began}


def compare(folder, count, repeats):
    rows = [write_rows(size).resolve() for size in (20, count)]
    with light_server(0) as url:
        print(f"The server alone, with no delay: {asyncio.run(ceiling(url, 10 * count, AT_ONCE)):,.0f} calls/s")
    with light_server(LATENCY) as url:
        most = asyncio.run(ceiling(url, count, AT_ONCE))
        print(f"Its ceiling at 50 ms: {most:,.0f} calls/s (the limit is {AT_ONCE / LATENCY:,.0f})", flush=True)
        # In turns, so that a busy moment does not fall on one entrant.
        rounds = [{name: trial(name, folder, url, rows) for name in ENTRANTS} for _ in range(repeats)]
    rates = {name: [count / each[name]["seconds"] for each in rounds] for name in ENTRANTS}
    print(f"{count:,} rows, median of {repeats}, without imports")
    print(f"{'':<26}{'calls/s':>8}{'range':>12}{'x DSPy':>8}{'calls':>8}{'process s':>11}")
    for name, own in rates.items():
        calls, process = (statistics.median(each[name][key] for each in rounds) for key in ("calls", "process"))
        rate, spread = statistics.median(own), f"{min(own):.0f}-{max(own):.0f}"
        ratio = rate / statistics.median(rates["dspy.Evaluate"])
        print(f"{name:<26}{rate:8.0f}{spread:>12}{ratio:8.2f}{calls:8.0f}{process:11.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=lambda name: Path(name).resolve())
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.inside:
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        return compare(given.folder, given.rows, given.repeats)
    install(given.folder)
    isolated = ["unshare", "--net", *["--map-root-user"] * (os.geteuid() != 0)]
    again = [HERE / "peers.py", given.folder, f"--rows={given.rows}", f"--repeats={given.repeats}", "--inside"]
    with tempfile.TemporaryDirectory() as home:
        return subprocess.call([*isolated, sys.executable, *again], env={"HOME": home, "PATH": PATH}, cwd=home)


if __name__ == "__main__":
    sys.exit(main())
