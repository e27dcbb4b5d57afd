"""Caps that a larger scale lifts, and that a smaller one leaves as they are."""

from momha.options import DEFAULT_TOKENS


def lifted(setting, cap):
    return max(setting.scaled(cap), cap)


def token_budget(setting):
    """The usual one, lifted twice: both the rows and what is spent on each grow."""
    return lifted(setting, lifted(setting, DEFAULT_TOKENS))
