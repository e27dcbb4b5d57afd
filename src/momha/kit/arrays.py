"""Work on flat arrays that hold many runs of different lengths."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.integer[Any]]


def ranges(starts: Numbers, lengths: Numbers) -> NDArray[np.intp]:
    """Return the `arange` from each start, end to end."""
    places: NDArray[np.intp] = (starts - lengths.cumsum() + lengths).repeat(lengths)
    places += np.arange(len(places))
    return places


def run_bounds(*columns: Numbers) -> NDArray[np.intp]:
    """Return where each run of equal rows starts, and where the last one ends."""
    differs = np.zeros(len(columns[0]) + 1, np.bool_)
    differs[0] = differs[-1] = True
    for column in columns:
        differs[1:-1] |= column[1:] != column[:-1]
    return np.flatnonzero(differs)


def batches(sizes: Numbers, most: int) -> Iterator[slice]:
    """Yield slices of neighbours whose sizes add up to at most `most`. A larger one comes alone."""
    totals, start = np.cumsum(sizes), 0
    while start < len(totals):
        end = max(start + 1, int(totals.searchsorted(totals[start] - sizes[start] + most, "right")))
        yield slice(start, end)
        start = end


def tally(numbers: Numbers, size: int) -> NDArray[np.intp]:
    """Count as `bincount` does, without its copy of the whole input at eight bytes a number."""
    counts = np.zeros(size, np.intp)
    np.add.at(counts, numbers, 1)
    return counts
