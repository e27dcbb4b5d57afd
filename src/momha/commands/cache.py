"""`momha cache`: look at the call cache, and delete from it."""

import time
from contextlib import closing, suppress
from datetime import timedelta
from typing import Unpack

from momha.base.display import Displayable
from momha.base.keywords import takes_options
from momha.base.text import counted
from momha.errors import InputError
from momha.models.cache import CallCache, cache_files, days_kept, shared_cache
from momha.models.replay import how_long
from momha.options import CacheOptions, seconds


class Cache(Displayable):
    """What the call cache holds, after any deletion."""

    path: str
    bytes: int
    replies: int
    vectors: int
    undated: int  # Of those, the ones that momha 0.4 stored.
    oldest_seconds: float | None
    newest_seconds: float | None
    days_kept: float
    removed: int

    def in_words(self) -> str:
        """Return this as the terminal shows it."""
        lines = [f"Deleted {self.removed:,}."] if self.removed else []
        replies = "1 reply" if self.replies == 1 else f"{self.replies:,} replies"
        lines.append(f"{self.path} has {replies} and {counted(self.vectors, 'vector')} in {self.bytes / 1e6:,.1f} MB.")
        if self.oldest_seconds is not None and self.newest_seconds is not None:
            oldest, newest = how_long(self.oldest_seconds), how_long(self.newest_seconds)
            lines.append(f"The oldest was stored {oldest} ago, and the newest {newest} ago.")
        if self.undated:
            lines.append(f"Of unknown age: {self.undated:,}.")
        return "\n".join([*lines, f"Each is kept for {self.days_kept:g} days."])


@takes_options
def cache(**options: Unpack[CacheOptions]) -> Cache:
    """Return the call cache's size and age, after deleting for good what the options name.

    Whatever is of unknown age counts as older than `older_than`.
    """
    older_than, clear = options.get("older_than"), options.get("clear")
    if clear and older_than is not None:
        raise InputError("Give --clear or --older-than, not both.")
    age = None if older_than is None else _seconds(older_than)
    path = shared_cache()
    with closing(CallCache(path, shared=True)) as stored:
        before = left = stored.contents()
        if clear or age is not None:
            stored.remove_older(-float("inf") if age is None else age)
            left = stored.contents()
    now = time.time()
    return Cache(
        path=str(path),
        bytes=sum(file.stat().st_size for file in cache_files(path) if file.exists()),
        replies=left.replies,
        vectors=left.vectors,
        undated=left.undated,
        oldest_seconds=left.oldest and now - left.oldest,
        newest_seconds=left.newest and now - left.newest,
        days_kept=days_kept(),
        removed=max(0, before.replies + before.vectors - left.replies - left.vectors),
    )


def _seconds(age: timedelta | str) -> float:
    """Return an age in seconds. A bare number is refused, as it may have been meant as days."""
    if isinstance(age, timedelta) and age >= timedelta(0):
        return age.total_seconds()
    if isinstance(age, str) and age[-1:].isalpha():
        with suppress(ValueError):
            return seconds(age)
    raise InputError(f"--older-than takes a number with s, m, h, d or w, such as 30d, and not {age!r}.")
