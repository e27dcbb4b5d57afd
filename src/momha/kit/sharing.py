"""Within one `learn`, an Index and a Classifier on the same texts share their TF-IDF fit."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")

_LATEST: ContextVar[dict[tuple[str, ...], Any]] = ContextVar("latest_fit")


@contextmanager
def sharing_fits() -> Iterator[None]:
    """Share fits within this block. Nothing is kept beyond it, or seen by another thread."""
    token = _LATEST.set({})
    try:
        yield
    finally:
        _LATEST.reset(token)


def shared_fit(fit: Callable[[tuple[str, ...]], T], texts: tuple[str, ...]) -> T:
    """Return `fit(texts)`, or the latest result if that was for the same texts."""
    latest: dict[tuple[str, ...], T] = _LATEST.get({})
    if texts not in latest:
        latest.clear()  # A fit is large, and online learning makes many.
        latest[texts] = fit(texts)
    return latest[texts]
