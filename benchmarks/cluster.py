"""What a Ray cluster adds to an example, and how much of the driver's processor an example takes.

    .venv/bin/python benchmarks/cluster.py [--rows 1500]

Two nodes and the driver share this machine, in a network namespace with only loopback. The model is scripted and
answers at once. Times run from the first scored example to the last, so starting does not count. It needs the extra
`ray`, Linux, `unshare` and `ip`. Run it on a quiet machine.
"""

import argparse
import os
import sys
import time
from pathlib import Path
from unittest.mock import patch

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))

import ray_nodes
from light_server import calls_so_far, light_server
from support import harness, tickets

import momha
from momha.report.progress import Progress

NODES = 100


def measure(url, rows, calls, at_once, ray):
    """Milliseconds an example: on the clock, of the driver's processor, and of its event loop's thread alone."""
    Path("harness.py").write_text(
        harness(f"""
            for call in range({calls}):
                self.client.chat(f"{time.time_ns()} {{call}} {{example['text']}}")
            return {{"prediction": "login"}}
        """)
    )
    marks, before = [], calls_so_far(url)

    def mark(*_):
        marks.append((time.perf_counter(), time.process_time(), time.thread_time()))

    options = {"model": "openai/x", "base_url": url, "concurrency": at_once, "max_tokens": 10**9, "progress": False}
    with patch.object(Progress, "advance", mark):
        result = momha.evaluate("harness.py", tickets(rows), split="all", ray=ray, **options)
    assert not result.failed and result.spent.calls == calls_so_far(url) - before == rows * calls
    return [1000 * (last - first) / (rows - 1) for first, last in zip(marks[0], marks[-1], strict=True)]


def compare(rows):
    with light_server(0) as url, ray_nodes.cluster() as add:
        for node in (add(), add()):
            node.ready()
        print("| Calls an example | At once | Where | Clock, ms | Driver's CPU, ms | Of that, its event loop |")
        print("|---|---|---|---|---|---|")
        found = {}
        for calls, at_once, count in ((1, 1, rows // 5), (1, 64, rows), (4, 64, rows // 3)):
            for where, ray in (("local", None), ("two nodes", ray_nodes.ADDRESS)):
                found[calls, at_once, where] = times = measure(url, count, calls, at_once, ray)
                print(f"| {calls} | {at_once} | {where} | {' | '.join(f'{each:.2f}' for each in times)} |", flush=True)
    added = found[1, 1, "two nodes"][0] - found[1, 1, "local"][0]
    _, process, loop = found[1, 64, "two nodes"]
    print(f"\nThe cluster adds {added:.1f} ms to an example of one call.")
    print(
        f"Extrapolated: one driver serves {1000 / process:.0f} to {1000 / loop:.0f} such examples a second (as Ray's "
        f"threads do or do not hold its loop up), or {1000 / process / NODES:.1f} to {1000 / loop / NODES:.1f} for "
        f"each of {NODES} nodes."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1500)
    rows = parser.parse_args().rows
    if ray_nodes.INSIDE in os.environ:
        return compare(rows)
    return (
        ray_nodes.obstacle()
        or ray_nodes.run_isolated([sys.executable, Path(__file__).resolve(), f"--rows={rows}"]).returncode
    )


if __name__ == "__main__":
    sys.exit(main())
