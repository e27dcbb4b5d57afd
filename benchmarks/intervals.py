"""How often the verdict's intervals err, and how wide they are, on simulated pairs of harnesses.

    .venv/bin/python benchmarks/intervals.py [DRAWS [ROWS [CASE ...]]]

The cases are in tests/simulated.py. Run it with another release's Python to measure that release.
"""

import sys
from functools import cache
from pathlib import Path
from statistics import fmean

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
import simulated

from momha.evaluation import statistics

statistics.paired_interval = cache(statistics.paired_interval)  # The same counts come up again and again.
DRAWS, ROWS = map(int, [*sys.argv[1:3], *("1000", "200")[len(sys.argv[1:3]) :]])


def differences(case, lead):
    for pair in simulated.draws(case, DRAWS, ROWS, lead):
        yield getattr(statistics.compare(pair.old, pair.new, pair.rows, pair.info), pair.axis), pair.truth


print("| Case | Equal: `better` | Equal: `worse` | 10 points: covered | Width | `better` |")
for case in [getattr(simulated, name) for name in sys.argv[3:]] or simulated.CASES:
    equal, ahead = ([*differences(case, lead)] for lead in (0, 0.1))
    print(
        f"| {case.__name__} | {fmean(found.verdict == 'better' for found, _ in equal):.1%} "
        f"| {fmean(found.verdict == 'worse' for found, _ in equal):.1%} "
        f"| {fmean(found.low <= truth <= found.high for found, truth in ahead):.1%} "
        f"| {100 * fmean(found.high - found.low for found, _ in ahead):.1f} "
        f"| {fmean(found.verdict == 'better' for found, _ in ahead):.0%} |",
        flush=True,
    )
