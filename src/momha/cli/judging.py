"""Placeholder."""


def judge_check() -> None:
    """Placeholder."""
