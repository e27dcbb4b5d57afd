"""Figures with their 95% intervals, as the cells of a Markdown table."""

import re


def table(header, rows):
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in (header, ["---"] * len(header), *rows))


def share(spread):
    low, high = spread.ends(0, 1)
    return f"{spread.value:.1%}" + ("" if low is None else f" ({100 * low:.0f} to {100 * high:.0f})")


def change(value, low, high, unit=100, digits=1):
    """By default in points."""
    form = f"+z,.{digits}f"
    return f"{unit * value:{form}}" + ("" if low is None else f" ({unit * low:{form}} to {unit * high:{form}})")


def gain(comparison):
    return change(comparison.accuracy.estimate, comparison.accuracy.low, comparison.accuracy.high)


def quoted(text):
    """A model's words stay text on the page."""
    return re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", " ".join(text.split()))


def short_name(model):
    return model.rpartition("/")[2]
