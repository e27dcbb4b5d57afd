"""A cell, or a prediction, as a set of labels."""

from collections import Counter
from typing import Any

from momha.base.errors import InputError
from momha.kit import normalise
from momha.tasks.kinds.list_cells import as_items
from momha.tasks.structured import decoded

SEPARATORS = ";|,"
_FEWEST_JOINED = 0.1


def label_set(value: Any, known: list[str]) -> list[str]:
    """A text that is wholly one known label is not cut."""
    if isinstance(value, str) and normalise(value) in map(normalise, known):
        return [value]
    items = [" ".join(item.split()) for item in as_items(value, SEPARATORS, "the labels") if item]
    if not items and decoded(value) != []:
        raise InputError("the labels are blank; write [] for none")
    return items


def target_set(cell: Any, given_labels: list[str]) -> list[str]:
    """Sorted, so that equal sets are equal lists."""
    items = label_set(cell, given_labels)
    if len(items) > 2 and set(items) <= {"0", "1", "0.0", "1.0", "True", "False"}:
        raise InputError("the answer is a flag for each label; list the names of those that apply")
    spelling = {normalise(label): label for label in given_labels or items}
    if unknown := [item for item in items if normalise(item) not in spelling]:
        raise InputError(f"the label {unknown[0]!r:.80} is not among the given labels")
    return sorted({spelling[normalise(item)] for item in items})


def mostly_repeat(uses: Counter[str]) -> bool:
    return 2 * sum(count for count in uses.values() if count > 1) > uses.total()


def are_sets(cells: list[Any], given_labels: list[str]) -> bool:
    """Lists are. A separator may be part of a label's name, so text is only if the same parts stand alone too."""
    filled = [decoded(cell) for cell in cells if cell not in (None, "") and cell == cell]
    try:
        found = [frozenset(map(normalise, label_set(cell, given_labels))) for cell in filled]
    except InputError:
        return False
    if 2 * sum(isinstance(cell, list) for cell in cells) > len(filled):
        return True
    if 2 * sum(isinstance(cell, list) for cell in filled) > len(filled):
        # As text, a list of numbers may be one label's name, such as the range [0, 10].
        if any(isinstance(item, str) for cell in filled if isinstance(cell, list) for item in cell):
            return True
        return len(set(map(len, found))) > 1 or len(set(found)) > len(frozenset().union(*found))
    joined = [labels for labels in found if len(labels) > 1]
    alone = {label for labels in found if len(labels) == 1 for label in labels}
    recombined = {labels for labels in joined if labels <= alone}
    uses = Counter(label for labels in found for label in labels)
    return len(recombined) > 1 and len(joined) >= _FEWEST_JOINED * len(found) and mostly_repeat(uses)
