"""What racing saves, and costs in true accuracy, on simulated searches whose candidates lie close together.

    .venv/bin/python benchmarks/racing.py [SEARCHES [ROWS]]

Each search has 30 candidates of equal cost. A candidate's skill is a step from the best so far, and a row's difficulty
is the same for all. Run it with another release's Python to measure that release.
"""

import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
import simulated

SEARCHES, ROWS = map(int, [*sys.argv[1:3], *("200", "100")[len(sys.argv[1:3]) :]])
CANDIDATES = 30
STEP, WORSE_BY, OWN_NOISE = 0.15, 0.1, 0.6  # In units of the rows' spread in difficulty.


def search(seed, races):
    random = np.random.default_rng(seed)
    difficulty, unseen = random.normal(size=ROWS), np.random.default_rng(0).normal(size=20_000)
    best_skill, best_marks, rows = 0.3, None, 0
    for _ in range(CANDIDATES):
        skill = best_skill + random.normal(-WORSE_BY, STEP) * (best_marks is not None)
        marks = skill + OWN_NOISE * random.normal(size=ROWS) > difficulty
        size = ROWS
        if races and best_marks is not None:
            size = simulated.race(simulated.Pair(simulated.task(), 0).add(best_marks, marks), seed)
        rows += size
        if size == ROWS and (best_marks is None or marks.mean() > best_marks.mean()):
            best_skill, best_marks = skill, marks
    return rows, np.mean(best_skill > unseen * np.hypot(1, OWN_NOISE))


full, raced = (np.array([search(seed, races) for seed in range(SEARCHES)]) for races in (False, True))
lost = 100 * (full[:, 1] - raced[:, 1])
print(
    f"{full[:, 0].sum() / raced[:, 0].sum():.2f} times fewer rows, "
    f"{lost.mean():.2f} +- {lost.std() / SEARCHES**0.5:.2f} points lost"
)
