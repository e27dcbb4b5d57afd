import random
from functools import cache
from math import comb
from pathlib import Path

import numpy as np
import pytest
import simulated
from hypothesis import given
from hypothesis import strategies as st
from support import Listed, harness

import momha
from momha.data.task import Row, TaskInfo
from momha.evaluation import statistics
from momha.evaluation.intervals import paired_interval
from momha.evaluation.objectives import Weights, frontier
from momha.evaluation.statistics import compare
from momha.evaluation.traces import Scores, Trace
from momha.kinds import metrics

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


def of(pair, **options):
    return compare(pair.old, pair.new, pair.rows, pair.info, **options)


def records(old, new):
    return of(simulated.Pair(simulated.task("fields", "extract"), 0).add(old, new)).accuracy


@pytest.mark.parametrize("fields", [4, 6, 10])
@pytest.mark.parametrize("first", [1, 3])
def test_rows_that_all_move_one_way_by_a_field_give_a_verdict(fields, first):
    """The `first` of the changed rows moves by more fields than the rest."""
    whole, moves = np.ones(42), np.array([first] + [1] * 41) / fields
    assert records(whole, whole - moves * (np.arange(42) < 16)).verdict == "worse"
    assert records(whole - moves * (np.arange(42) < 14), whole).verdict == "better"
    assert records(whole - moves * (np.arange(42) < 5), whole).verdict == "unproven"


def test_few_small_changes_do_not_rule_out_a_large_one():
    whole = np.ones(42)
    losses = [records(whole - 0.1 * (np.arange(42) < changed), whole).worst_loss for changed in (0, 1, 3)]
    assert losses[0] == pytest.approx(1 - 0.025 ** (1 / 42), rel=0.05)  # Clopper and Pearson's bound for none of 42.
    assert losses[0] > losses[1] > losses[2] > 0.01


@pytest.mark.parametrize(("mended", "broken", "verdict"), [(0, 16, "worse"), (14, 0, "better")])
def test_a_search_on_records_gives_that_verdict(optimize, mended, broken, verdict):
    chance = random.Random(0)

    def rows(moods):
        words = [["".join(chance.choices("bcdfghklmnprstaeiou", k=7)) for _ in range(6)] for _ in moods]
        return [
            {"text": " ".join([mood, *own]), "record": dict(zip("abcdef", own, strict=True))}
            for mood, own in zip(moods, words, strict=True)
        ]

    def slipping(mood):
        return harness(
            f"""
            mood, *words = example["text"].split()
            return {{"prediction": dict(zip("abcdef", ["no" if mood == "{mood}" else words[0], *words[1:]]))}}
            """
        )

    Path("own.py").write_text(slipping("old"))
    test = rows(["old"] * mended + ["new"] * broken + ["none"] * (42 - mended - broken))
    task = momha.Task(rows(["none"] * 3), search=rows(["old"] * 6), test=test, kind="extract", target="record")
    result = optimize(task, harness="own.py", proposer=Listed(slipping("new")))
    assert (result.best.id, result.best.examples, result.verdict["accuracy"]) == ("0001-listed", 42, verdict)


@pytest.mark.parametrize("case", ["unequal_groups", "macro_f1", "fields", "skewed_fields", "data_sets", "safety"])
def test_the_interval_covers_the_truth(case):
    missed = 0
    for pair in simulated.draws(getattr(simulated, case), 60, 100, 0):
        found = getattr(of(pair), pair.axis)
        missed += not found.low <= pair.truth <= found.high
    assert missed <= 5


def test_a_few_twins_cost_little_power():
    old, new = np.arange(200) >= 28, np.arange(200) < 188  # 28 rows are mended, and 12 broken.
    alone = of(simulated.Pair(simulated.task(), 0).add(old, new)).accuracy
    twins = [at // 5 if 50 <= at < 65 else None for at in range(200)]
    grouped = of(simulated.Pair(simulated.task(), 0).add(old, new, groups=twins)).accuracy
    assert (alone.verdict, grouped.verdict) == ("better", "better")
    assert grouped.high - grouped.low < 1.1 * (alone.high - alone.low)


@pytest.mark.parametrize(
    "metric", [metrics.mean_score, metrics.exact_share, metrics.balanced_accuracy, metrics.macro_f1]
)
@given(st.lists(st.tuples(*[st.sampled_from("abcd")] * 3), min_size=1, max_size=12))
def test_a_formula_for_swings_gives_what_changing_each_row_does(metric, rows):
    targets, *sides = zip(*rows, strict=True)
    old, new = (metrics.to_marks(np.equal(targets, given), targets, given) for given in sides)
    tried = [metric(np.where(np.arange(len(rows))[:, None] == at, new, old)) - metric(old) for at in range(len(rows))]
    assert metrics.swings(metric, old, new) == pytest.approx(tried)


def test_dollars_are_compared_where_they_count_and_are_known():
    pair = simulated.accuracy(np.random.default_rng(0), 30, 0)
    for trace in pair.new:
        trace.usd = 0.01
    assert of(pair).usd is None
    assert (of(pair, dollars=True).usd.verdict, of(pair, dollars=True).tokens.verdict) == ("worse", "unproven")
    pair.info.cost = "usd"
    assert of(pair).usd.estimate == pytest.approx(0.01)
    pair.old[0].usd = None
    assert of(pair).usd is None


@pytest.mark.parametrize(("rows", "size", "gain"), [(31, 1, 5 / 31), (40, 2, 0.3), (10, 2, None), (3, 1, None)])
def test_the_smallest_gain_that_rows_could_show(rows, size, gain):
    test = [Row(str(at), {}, "a", str(at // size)) for at in range(rows)]
    assert statistics.smallest_provable_gain(test) == pytest.approx(gain)


@pytest.mark.parametrize(("rows", "verdict"), [(5, "unproven"), (6, "worse")])
def test_a_steady_rise_in_cost_needs_six_rows(rows, verdict):
    pair = simulated.accuracy(np.random.default_rng(0), rows, 0)
    for trace in pair.new:
        trace.usd = 0.01
    assert of(pair, dollars=True).usd.verdict == verdict
