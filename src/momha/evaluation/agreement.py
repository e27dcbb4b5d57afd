"""How far two raters agree: Cohen's kappa, with an interval clustered by request."""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np
from pydantic import BaseModel

from momha.evaluation.bootstrap import outer_ends, resample
from momha.evaluation.exact import TAIL, Floats


class Agreement(BaseModel):
    """Kappa is None when both raters give one and the same label throughout; the ends also with one request."""

    replies: int
    kappa: float | None
    low: float | None = None
    high: float | None = None
    agreement: float
    confusion: dict[str, dict[str, int]]  # By the first rater's label, and then the second's.


def cohens_kappa(pairs: Iterable[Sequence[Hashable]]) -> float | None:
    listed = list(pairs)
    labels = list(dict.fromkeys(label for pair in listed for label in pair))
    return float(_kappa(_tables(listed, labels, [0] * len(listed))[0])) if len(labels) > 1 else None


def agreement_of(pairs: Sequence[tuple[str, str]], labels: Sequence[str], groups: Sequence[Hashable]) -> Agreement:
    by_group, kappa = _tables(pairs, labels, groups), cohens_kappa(pairs)
    table = by_group.sum(axis=0)
    found = Agreement(
        replies=len(pairs),
        kappa=kappa,
        agreement=np.trace(table) / len(pairs),
        confusion={
            label: dict(zip(labels, map(int, row), strict=True)) for label, row in zip(labels, table, strict=True)
        },
    )
    if kappa is not None and len(by_group) > 1:
        low, high = _interval(by_group)
        found.low, found.high = min(low, kappa), max(high, kappa)
    return found


def _tables(pairs: Sequence[Sequence[Hashable]], labels: Sequence[Hashable], groups: Sequence[Hashable]) -> Floats:
    places = {group: at for at, group in enumerate(dict.fromkeys(groups))}
    tables = np.zeros((len(places), len(labels), len(labels)))
    for (first, second), group in zip(pairs, groups, strict=True):
        tables[places[group], labels.index(first), labels.index(second)] += 1
    return tables


def _kappa(tables: Floats) -> Floats:
    shares = tables / tables.sum(axis=(-2, -1), keepdims=True)
    chance = (shares.sum(axis=-1) * shares.sum(axis=-2)).sum(axis=-1)
    return np.asarray((np.trace(shares, axis1=-2, axis2=-1) - chance) / (1 - chance))


def _interval(by_group: Floats) -> tuple[float, float]:
    """The unseen group is of the mean size, and all disagreement or all agreement. So 10 of 10 is no certainty."""
    groups, labels, _ = by_group.shape
    agreeing = np.eye(labels).ravel()
    bad, good = (cells / cells.sum() * by_group.sum() / groups for cells in (1 - agreeing, agreeing))
    draws = resample(by_group.reshape(groups, -1), bad, good, lambda sums: _kappa(sums.reshape(-1, labels, labels)))
    return outer_ends(*draws, TAIL)
