"""Placeholder."""


def report() -> None:
    """Placeholder."""
