"""How often racing stops a harness that is truly 10 points ahead, and how much it runs of one that is behind.

    .venv/bin/python benchmarks/wrong_stops.py [DRAWS [ROWS [CASE ...]]]

The cases are in tests/simulated.py. Run it with another release's Python to measure that release.
"""

import sys
from pathlib import Path
from statistics import fmean

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
import simulated

DRAWS, ROWS = map(int, [*sys.argv[1:3], *("1000", "100")[len(sys.argv[1:3]) :]])


def shares_run(case, draws, lead):
    pairs = simulated.draws(case, draws, ROWS, abs(lead))
    for seed, pair in enumerate(pairs):
        if lead < 0:
            pair.old, pair.new = pair.new, pair.old
        yield simulated.race(pair, seed) / len(pair.rows)


print("| Case | 10 points ahead: stopped | 10 behind: rows run | 20 behind: rows run |")
for case in [getattr(simulated, name) for name in sys.argv[3:]] or simulated.CASES:
    stopped = fmean(share < 1 for share in shares_run(case, DRAWS, 0.1))
    run = (f"{fmean(shares_run(case, DRAWS // 10, lead)):.0%}" for lead in (-0.1, -0.2))
    print(f"| {case.__name__} | {stopped:.1%} | {' | '.join(run)} |", flush=True)
