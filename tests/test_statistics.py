import random
from functools import cache
from math import comb

import pytest
from hypothesis import given
from hypothesis import strategies as st

from momha.evaluation.exact import paired_interval
from momha.evaluation.objectives import Weights, frontier
from momha.evaluation.records import Scores, Trace
from momha.evaluation.statistics import compare
from momha.tasks.task import Row, TaskInfo

interval = cache(paired_interval)


def scores(accuracy, tokens, safety=None):
    rest = {"examples": 1, "metric": "accuracy", "calls": 1, "usd": 0, "model_share": 1, "failed": 0, "failures": {}}
    return Scores(accuracy=accuracy, tokens=tokens, safety=safety, **rest)


def compared(old, new, metric="accuracy", group=lambda at: None, targets=None):
    rows = [Row(str(at), {}, targets[at] if targets else "ab"[at % 2], group(at)) for at in range(len(old))]
    info = TaskInfo(name="", kind="classify", description="", inputs=[], target="", labels=["a", "b"], metric=metric)

    def traces(marks):
        return [
            Trace(row=r.id, inputs={}, target=r.target, score=m, usd=0, result={"prediction": r.target if m else "?"})
            for r, m in zip(rows, marks, strict=True)
        ]

    return compare(traces(old), traces(new), rows, info)


@pytest.mark.parametrize(("win", "loss"), [(0.02, 0.02), (0.25, 0.25), (0.5, 0.5), (0.1, 0), (0.4, 0.1), (0.05, 0.7)])
def test_each_end_of_the_exact_interval_errs_at_most_once_in_forty(win, loss, total=20):
    too_high = too_low = 0
    for wins in range(total + 1):
        for losses in range(total + 1 - wins):
            ways = comb(total, wins) * comb(total - wins, losses)
            chance = ways * win**wins * loss**losses * (1 - win - loss) ** (total - wins - losses)
            low, high = interval(wins, losses, total)
            too_high += chance * (low > win - loss)
            too_low += chance * (high < win - loss)
    assert max(too_high, too_low) <= 0.025


def test_the_exact_interval_is_no_wider_than_it_must_be():
    low, high = interval(60, 30, 200)
    assert (low, high) == (pytest.approx(0.06, abs=0.006), pytest.approx(0.24, abs=0.006))


@pytest.mark.parametrize("metric", ["accuracy", "macro-f1", "balanced-accuracy"])
def test_verdicts(metric):
    assert compared([0] * 20 + [1] * 20, [1] * 40, metric).accuracy.verdict == "better"
    assert compared([1] * 40, [0] * 20 + [1] * 20, metric).accuracy.verdict == "worse"
    assert compared([0] * 4 + [1] * 36, [1] * 40, metric).accuracy.verdict == "unproven"
    same = compared([1] * 40, [1] * 40, metric)
    assert same.verdicts() == dict.fromkeys(["accuracy", "safety", "tokens"], "unproven")
    assert same.accuracy.worst_loss > 0.05


def test_a_gain_inside_two_groups_proves_nothing():
    assert compared([0] * 20 + [1] * 20, [1] * 40, group=lambda at: str(at // 10)).accuracy.verdict == "unproven"


def test_the_reward():
    assert Weights().reward(scores(0.8, 1000)) == pytest.approx(0.79)
    assert Weights().reward(scores(0.8, 1000, safety=0.5)) == pytest.approx(1.29)
    assert Weights().rank(scores(0.79, 0)) > Weights().rank(scores(0.8, 1000))


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4), st.integers(0, 2)), min_size=1))
def test_the_frontier_is_exactly_the_undominated(points):
    def beats(a, b):
        return a != b and a[0] >= b[0] and a[1] <= b[1] and a[2] >= b[2]

    expected = {str(points.index(point)) for point in points if not any(beats(other, point) for other in points)}
    assert set(frontier({str(at): scores(*point) for at, point in enumerate(points)})) == expected


@pytest.mark.parametrize(("sizes", "trials"), [([120, 2, 2, 2], 40), ([3] * 30, 40)])
def test_rare_labels_do_not_fake_a_gain_in_a_balanced_metric(sizes, trials):
    """The first label gains what the others lose, so the true difference is zero."""
    chance = random.Random(0)
    targets = [str(label) for label, size in enumerate(sizes) for _ in range(size)]
    loss = 0.6 / (len(sizes) - 1)
    missed = 0
    for _ in range(trials):
        old = [chance.random() < (0.4 if target == "0" else 0.9) for target in targets]
        new = [
            target == "0" or (was and chance.random() > loss / 0.9) for target, was in zip(targets, old, strict=True)
        ]
        difference = compared(old, new, "balanced-accuracy", targets=targets).accuracy
        missed += not difference.low <= 0 <= difference.high
    assert missed <= 2
