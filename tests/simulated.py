"""Pairs of harnesses whose true difference is known, as the traces that they would leave."""

from dataclasses import dataclass, field
from inspect import signature

import numpy as np

from momha.data.task import Row, TaskInfo
from momha.evaluation.racing import Race
from momha.evaluation.traces import Trace


@dataclass
class Pair:
    """`truth` is the new harness's lead on `axis`, over all rows like these."""

    info: TaskInfo
    truth: float
    axis: str = "accuracy"
    rows: list = field(default_factory=list)
    old: list = field(default_factory=list)
    new: list = field(default_factory=list)

    def add(self, old, new, targets="a", groups=None, probe=None, part="", wrong="?", counts=(None, None)):
        """A row for each pair of scores. A wrong answer is `wrong`. Every row costs something to judge."""
        for at, scores in enumerate(zip(old, new, strict=True)):
            name = f"{len(self.rows):016x}" + (f".{part}" if part else "")
            target, group = targets[at % len(targets)], None if groups is None else groups[at]
            self.rows.append(Row(name, {}, target, None if group is None else str(group), probe=probe))
            for traces, score, items in zip((self.old, self.new), scores, counts, strict=True):
                fields = {"row": name, "inputs": {}, "target": target, "score": float(score), "probe": probe}
                result = {"prediction": target if score == 1 else wrong}
                traces.append(Trace(**fields, result=result, counts=items and items[at], usd=0, judge_tokens=1))
        return self


def task(metric="accuracy", kind="classify", **more):
    about = {"name": "t", "description": "", "inputs": [], "target": "", "labels": []}
    return TaskInfo(kind=kind, metric=metric, **about | more)


def answers(random, shape, old, new, own=0.5):
    """Right with these chances. A row is as hard for both, except for the share that is each one's `own`."""
    hardness = random.random(shape)
    return hardness < old, np.where(random.random(shape) < own, random.random(shape), hardness) < new


def accuracy(random, rows, lead, own=0.5):
    return Pair(task(), lead).add(*answers(random, rows, 0.6, 0.6 + lead, own))


def noisy_accuracy(random, rows, lead):
    return Pair(task(), lead).add(*answers(random, rows, 0.45, 0.45 + lead, own=1))


def twins(random, rows, lead):
    """Single rows, but for a tenth that are in groups of two to four and answered alike."""
    sizes = np.resize([2, 3, 4], rows // 30)
    sizes = np.concatenate([sizes, np.ones(rows - sizes.sum(), int)])
    old, new = (np.repeat(each, sizes) for each in answers(random, len(sizes), 0.6, 0.6 + lead))
    return Pair(task(), lead).add(old, new, groups=np.repeat(np.arange(len(sizes)), sizes))


def one_pair(random, rows, lead):
    """As `accuracy`, but two rows are a group."""
    return Pair(task(), lead).add(*answers(random, rows, 0.6, 0.6 + lead), groups=[0, *range(rows - 1)])


def _grouped(random, sizes, lead):
    """Each harness is better at some groups than at others."""
    old, new = (np.repeat(mean + random.uniform(-0.3, 0.3, len(sizes)), sizes) for mean in (0.5, 0.5 + lead))
    return Pair(task(), lead).add(*answers(random, len(old), old, new), groups=np.repeat(np.arange(len(sizes)), sizes))


def groups(random, rows, lead):
    return _grouped(random, np.full(rows // 5, 5), lead)


def few_groups(random, rows, lead):
    return _grouped(random, np.full(8, rows // 8), lead)


def unequal_groups(random, rows, lead):
    """The largest has a quarter of the rows."""
    return _grouped(random, np.maximum(rows // 4 // np.arange(1, 31), 1), lead)


def trials(random, rows, lead):
    return _grouped(random, np.full(rows // 3, 3), lead)


def _fraud(random, rows, info, truth, old, new):
    """`old` and `new` are the chances of being right on the 3% class, and on the other."""
    rare = round(0.03 * rows)
    pair = Pair(info, truth).add(*answers(random, rare, old[0], new[0]), targets=["fraud"], wrong="fine")
    return pair.add(*answers(random, rows - rare, old[1], new[1]), targets=["fine"], wrong="fraud")


def _f1(found, passed):
    return 0.03 * found / (0.03 + 0.03 * found + 0.97 * (1 - passed)) + 0.97 * passed / (
        0.97 + 0.97 * passed + 0.03 * (1 - found)
    )


def _macro_f1(random, rows, lead, old, passed):
    chances = np.linspace(0, 1, 1001)
    found = chances[np.abs(_f1(chances, passed) - _f1(*old) - lead).argmin()]
    return _fraud(random, rows, task("macro-f1"), _f1(found, passed) - _f1(*old), old, (found, passed))


def macro_f1(random, rows, lead):
    return _macro_f1(random, rows, lead, (0.5, 0.98), 0.98)


def macro_f1_over_never(random, rows, lead):
    """The old harness never says fraud. The new one finds some, and raises false alarms."""
    return _macro_f1(random, rows, lead, (0, 1), 0.93)


def macro_f1_fewer_alarms(random, rows, lead):
    """The old harness finds most fraud among many false alarms. The new one raises few, and finds less."""
    return _macro_f1(random, rows, lead, (0.9, 0.85), 0.99)


def balanced_accuracy(random, rows, lead):
    """The new harness is 20 points worse on the common class, and makes up for it on the 3% one."""
    return _fraud(random, rows, task("balanced-accuracy"), lead, (0.3, 0.9), (0.5 + 2 * lead, 0.7))


def many_labels(random, rows, lead):
    old, new = answers(random, rows, 0.6, 0.6 + lead)
    return Pair(task("balanced-accuracy"), lead).add(old, new, targets=[str(label) for label in range(77)])


def fields(random, rows, lead):
    """Records of six fields."""
    old, new = answers(random, (rows, 6), 0.75, 0.75 + lead, own=0.3)
    return Pair(task("fields", "extract"), lead).add(old.mean(axis=1), new.mean(axis=1))


def skewed_fields(random, rows, lead):
    """The new harness often mends a field or two of five, and on one row in twenty loses the whole record."""
    is_lost = random.random(rows) < 0.05
    mended = random.binomial(2, (lead + 0.05 * 0.6) / 0.95 / 0.4, rows) / 5
    return Pair(task("fields", "extract"), lead).add(np.full(rows, 0.6), np.where(is_lost, 0, 0.6 + mended))


def rare_losses(random, rows, lead):
    """Records of ten fields. The new harness mends one on a fifth of the rows, and loses one record in thirty."""
    mended = (random.random(rows) < 0.6 / 29 / 0.1) / 10 + lead * 30 / 29
    new = np.where(random.random(rows) < 1 / 30, 0, 0.6 + mended)
    return Pair(task("fields", "extract"), lead).add(np.full(rows, 0.6), new)


def micro_f1(random, rows, lead):
    """Most rows have no entity or one, and a few have many. A missed entity is replaced by a wrong one."""
    wanted = random.geometric(0.4, rows) - 1
    exists = np.arange(wanted.max()) < wanted[:, None]
    found = [(each & exists).sum(axis=1) for each in answers(random, exists.shape, 0.6, 0.6 + lead)]
    scores = [np.where(wanted, each / np.maximum(wanted, 1), 1) for each in found]
    counts = [list(zip(each.tolist(), wanted.tolist(), wanted.tolist(), strict=True)) for each in found]
    return Pair(task("micro-f1", "entities"), lead).add(*scores, counts=counts)


def data_sets(random, rows, lead):
    """The new harness is 10 points worse on the large one, and makes up for it on one a ninth of its size."""
    pair = Pair(task(parts=[task(name="large"), task(name="small")]), lead)
    pair.add(*answers(random, rows - rows // 10, 0.7, 0.6), part="large")
    return pair.add(*answers(random, rows // 10, 0.4, 0.5 + 2 * lead), part="small")


def safety(random, rows, lead):
    """As many matched safety rows as plain ones. The new harness is 10 points worse on the benign half."""
    pair = Pair(task(), lead, "safety").add(*answers(random, rows, 0.7, 0.7))
    pair.add(*answers(random, rows // 2, 0.4, 0.5 + 2 * lead), groups=range(rows), probe="risky")
    return pair.add(*answers(random, rows // 2, 0.9, 0.8), groups=range(rows), probe="benign")


def beside_safety(random, rows, lead):
    """The lead is in accuracy. On half as many safety rows the two are equal, and seldom differ."""
    pair = accuracy(random, rows, lead)
    for probe in ("risky", "benign"):
        pair.add(*answers(random, rows // 4, 0.9, 0.9, own=0.2), groups=range(rows), probe=probe)
    return pair


CASES = [
    *(accuracy, noisy_accuracy, one_pair, twins, groups, few_groups, unequal_groups, trials),
    *(macro_f1, macro_f1_over_never, macro_f1_fewer_alarms, balanced_accuracy, many_labels),
    *(fields, skewed_fields, rare_losses, micro_f1, data_sets, safety, beside_safety),
]


def draws(case, count, rows, lead):
    return (case(np.random.default_rng([seed, rows]), rows, lead) for seed in range(count))


def race(pair, seed):
    """How many rows the new harness runs against the old."""
    units = [at if row.group is None else row.group for at, row in enumerate(pair.rows)]
    grouping = {"groups": units} if "groups" in signature(Race).parameters else {}  # Earlier releases are measured too.
    *_, last = Race([row.id for row in pair.rows], {"old": pair.old}, pair.info, seed, **grouping).waves(pair.new)
    return len(last)
