"""Times this version beside another, in turns, against a scripted server that answers at once.

    .venv/bin/python benchmarks/releases.py OTHER_PYTHON [--demo]

OTHER_PYTHON has the other version installed. Compile both first, and run it on a quiet machine.
"""

import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from light_server import light_server
from speed import HARNESS

TURNS = 3


def write_rows(path, count):
    chance = random.Random(count)
    words = ["".join(chance.choices("abcdefghijklmnop", k=6)) for _ in range(3000)]
    rows = (f"{' '.join(chance.choices(words, k=15))},label{n % 20}\n" for n in range(count))
    path.write_text("text,label\n" + "".join(rows))


def seconds(python, arguments, folder):
    places = {"XDG_CACHE_HOME": str(folder / "cache"), "XDG_STATE_HOME": str(folder / "state")}
    environment = {"HF_HOME": str(Path.home() / ".cache/huggingface"), **os.environ, **places, "no_proxy": "127.0.0.1"}
    began = time.perf_counter()
    subprocess.run([python, "-m", "momha", *arguments], cwd=folder, env=environment, check=True, capture_output=True)
    return time.perf_counter() - began


def main(other, with_demo):
    with tempfile.TemporaryDirectory() as top, light_server(0) as url:
        data, model = Path(top), ["--model", "openai/scripted", "--base-url", url]
        (data / "ask.py").write_text(HARNESS)
        jobs = {"--help": ["--help"]}
        for count in (1000, 10_000):
            write_rows(rows := data / f"{count}.csv", count)
            jobs[f"eval, {count:,} rows"] = jobs[f"eval, {count:,} rows, cached"] = [
                *("eval", str(data / "ask.py"), str(rows), "--split", "all", *model)
            ]
        jobs["optimize, 1,000 rows"] = [
            "optimize",
            str(data / "1000.csv"),
            "--no-race",
            "--candidates",
            "2",
            "--proposer",
            "playbook",
            "--out",
            "run",
            *model,
        ]
        jobs["list"] = ["list", "run"]
        if with_demo:
            jobs = {"demo": ["demo"]}
        times = {name: {other: [], sys.executable: []} for name in jobs}
        for turn in range(1 if with_demo else TURNS):
            for python in (other, sys.executable)[:: -1 if turn % 2 else 1]:
                folder = Path(tempfile.mkdtemp(dir=top))
                for name, arguments in jobs.items():
                    times[name][python].append(seconds(python, arguments, folder))
    print("| Command | Other | This |\n|---|---|---|")
    for name, both in times.items():
        print(f"| {name} | {' | '.join(f'{statistics.median(each):.2f} s' for each in both.values())} |")


if __name__ == "__main__":
    main(os.path.abspath(sys.argv[1]), "--demo" in sys.argv)
