"""How many calls one model's server takes at once: fewer after a 429, more again while calls succeed."""

import asyncio
import random
import time
from collections import deque

_FIRST_PAUSE = 0.5
_LONGEST_PAUSE = 30.0
# A lone 429 may have nothing to do with our load. This many in a row do.
_RUN = 3
# The first step up takes about 20 successes, which bounds the calls lost to probing. Later steps come faster.
_LEAST_GROWTH, _SPEED_UP, _MOST_GROWTH = 1 / 30, 1 / 1000, 1 / 4
_FLOOR_GROWTH = 1 / 100


def backoff(first: float, failures: int) -> float:
    return min(first * 2.0 ** min(failures, 30), _LONGEST_PAUSE) * random.uniform(0.75, 1)


class Throttle:
    def __init__(self, most: int) -> None:
        self.successes = 0
        self.pauses = 0  # Since the last success.
        self._most = most
        self._limit = float(most)
        self._floor = max(1.0, most / 2)  # As far as lone 429s can push the limit.
        self._growth = _LEAST_GROWTH
        self._active = 0
        self._refusals = 0  # In a row.
        self._quiet_until = 0.0
        self._waiting: deque[asyncio.Future[None]] = deque()

    async def enter(self, stop: asyncio.Future[Exception]) -> None:
        """Take a place, to be given back with `leave`; or raise what `stop` holds, once it is set."""
        if not self._waiting and self._has_room():
            self._active += 1
            return
        turn = asyncio.get_running_loop().create_future()
        self._waiting.append(turn)
        try:
            await asyncio.wait([turn, stop], return_when=asyncio.FIRST_COMPLETED)
            if stop.done():
                raise stop.result()
        except BaseException:
            if turn.done():
                self.leave()
            else:
                self._waiting.remove(turn)
            raise

    def leave(self) -> None:
        self._active -= 1
        self._admit()

    def succeeded(self) -> None:
        if self.pauses >= _RUN:  # That was an outage or a spent minute, which says little about the right level.
            self._growth = _MOST_GROWTH
        self.successes += 1
        self.pauses = self._refusals = 0
        self._growth = min(self._growth + _SPEED_UP, _MOST_GROWTH)
        self._limit = min(self._limit + self._growth, self._most)
        self._floor = min(self._floor + _FLOOR_GROWTH, max(1, self._most / 2))

    def refused(self, retry_after: float | None) -> None:
        """A 429, told before `leave`. The other calls in flight are what the server has been willing to take."""
        others = self._active - 1
        self._refusals += 1
        self._growth = _LEAST_GROWTH
        if self._refusals >= _RUN:
            self._floor = max(1, min(self._floor, others))
        self._limit = max(self._floor, min(self._limit - 1, others))
        if not others and self._floor < 2:  # Even one call is too many, so all of them wait.
            pause = max(retry_after or 0, backoff(_FIRST_PAUSE, self.pauses))
            self.pauses += 1
            self._quiet_until = time.monotonic() + pause
            asyncio.get_running_loop().call_later(pause, self._end_pause, self._quiet_until)

    def _end_pause(self, until: float) -> None:
        if until == self._quiet_until:
            self._quiet_until = 0.0
            self._admit()

    def _has_room(self) -> bool:
        return self._active + 1 <= self._limit and not self._quiet_until

    def _admit(self) -> None:
        while self._waiting and self._has_room():
            self._active += 1
            self._waiting.popleft().set_result(None)
