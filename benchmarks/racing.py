"""What racing costs in true accuracy, on simulated searches whose candidates lie close together.

    .venv/bin/python benchmarks/racing.py

Each search has 30 candidates of equal cost and 100 rows. A candidate's skill is a step from the best so far, and a
row's difficulty is the same for all. The first line has the thresholds in use.
"""

import numpy as np

from momha.evaluation import racing

SEARCHES, CANDIDATES, ROWS = 400, 30, 100
STEP, WORSE_BY, OWN_NOISE = 0.15, 0.1, 0.6  # In units of the rows' spread in difficulty.


def search(seed, races):
    random = np.random.default_rng(seed)
    difficulty, unseen = random.normal(size=ROWS), np.random.default_rng(0).normal(size=20_000)
    best_skill, best_marks, rows = 0.3, None, 0
    for _ in range(CANDIDATES):
        skill = best_skill + random.normal(-WORSE_BY, STEP) * (best_marks is not None)
        marks = (skill + OWN_NOISE * random.normal(size=ROWS) > difficulty).astype(float)
        looks = racing.looks(ROWS) if races and best_marks is not None else ()
        leads = ((size, racing.gap_of((marks - best_marks)[:size], ROWS, 1)) for size in looks)
        size = next((size for size, gap in leads if racing.Lead(gap, racing.Gap(), racing.Gap(), 1).is_beaten), ROWS)
        rows += size
        if size == ROWS and (best_marks is None or marks.mean() > best_marks.mean()):
            best_skill, best_marks = skill, marks
    return rows, np.mean(best_skill > unseen * np.hypot(1, OWN_NOISE))


full = np.array([search(seed, False) for seed in range(SEARCHES)])
chosen = racing.Z, racing.TOLERANCE
for racing.Z, racing.TOLERANCE in dict.fromkeys([chosen, (1.64, 0.02), (1.64, 0.03), (2, 0.03), (1.28, 0.02)]):
    raced = np.array([search(seed, True) for seed in range(SEARCHES)])
    lost = 100 * (full[:, 1] - raced[:, 1])
    print(
        f"z {racing.Z}, tolerance {racing.TOLERANCE}: {full[:, 0].sum() / raced[:, 0].sum():.2f} times fewer rows, "
        f"{lost.mean():.2f} +- {lost.std() / SEARCHES**0.5:.2f} points lost"
    )
