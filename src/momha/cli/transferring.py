"""Placeholder."""


def transfer() -> None:
    """Placeholder."""
