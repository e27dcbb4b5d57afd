"""The papers' summary figures."""

import math
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from momha.evaluation.objectives import REFERENCE_TOKENS, hypervolume

SHARE = st.integers(0, 5).map(lambda fifths: fifths / 5)


@given(st.lists(st.tuples(SHARE, SHARE, st.integers(0, REFERENCE_TOKENS)), min_size=1, max_size=6))
def test_the_hypervolume_is_that_of_the_union_of_the_points_boxes(points):
    boxes = [(*shares, 1 - math.log1p(tokens) / math.log1p(REFERENCE_TOKENS)) for *shares, tokens in points]
    subsets = (subset for size in range(1, len(boxes) + 1) for subset in combinations(boxes, size))
    union = sum((-1) ** (len(subset) + 1) * math.prod(map(min, zip(*subset, strict=True))) for subset in subsets)
    assert hypervolume(points) == pytest.approx(union, abs=1e-9)
