"""The life of a loaded harness, or of a server."""

import weakref
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack
from typing import Any, Self, TypeVar

from momha.base.tasking import BackgroundLoop

T = TypeVar("T")


class Resident:
    """It runs on a loop of its own, until `close()`, or the end of a `with` block or of the program."""

    def _open(self, start: Callable[[AsyncExitStack], Coroutine[Any, Any, T]]) -> T:
        """`start` puts on the stack whatever has to be closed."""
        self._background, held = BackgroundLoop(), AsyncExitStack()
        self._finalizer = weakref.finalize(self, self._background.close, held.aclose)
        try:
            return self._background.run(start(held))
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._finalizer()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
