"""A default search on a public data set and the default embedded model, from an empty call cache.

    MOMHA_DATA=<folder> .venv/bin/python benchmarks/searches.py symptom2disease|banking77 RUN

It opens the test split. It prints the run's summary, the wall time, and the peak of the memory that
all the run's processes hold together (Linux's proportional set size, sampled every second).
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

FILES = {
    "symptom2disease": ["train.jsonl", "--search", "val.jsonl", "--test", "test.jsonl"],
    "banking77": ["train.csv", "--test", "test.csv"],
}


def memory_kb(pid):
    total = 0
    with suppress(OSError, IndexError):
        total = int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0])
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            total += sum(map(memory_kb, children.read_text().split()))
    return total


def main(name, run):
    folder = Path(os.environ["MOMHA_DATA"], name)
    task = [part if part.startswith("--") else folder / part for part in FILES[name]]
    hub = os.environ.get("HF_HOME", Path.home() / ".cache/huggingface")
    with tempfile.TemporaryDirectory() as cache:
        began, peak = time.monotonic(), 0
        environment = {**os.environ, "XDG_CACHE_HOME": cache, "HF_HOME": hub}
        search = subprocess.Popen([sys.executable, "-m", "momha", "optimize", *task, "--out", run], env=environment)
        while search.poll() is None:
            peak = max(peak, memory_kb(search.pid))
            time.sleep(1)
    print(f"{time.monotonic() - began:.0f} s, {peak // 1024} MB")
    return search.returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
