"""Running coroutines: several at once, and from code that is not async."""

import asyncio
import gc
import os
import sys
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from concurrent.futures import Future
from typing import Any, TypeVar

from momha.errors import InputError

T = TypeVar("T")
_CLEAN_UP_SECONDS = 10
_OBJECTS_A_COLLECTION = 50_000


async def gather(jobs: Iterable[Awaitable[T]]) -> list[T]:
    """Run jobs at once, as `asyncio.gather` does, but the first failure cancels the others and waits for them."""
    tasks = [asyncio.ensure_future(job) for job in jobs]
    try:
        return await asyncio.gather(*tasks)
    except BaseException:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        raise


class BackgroundLoop:
    """An event loop on its own thread, so that blocking calls also work in a notebook's loop."""

    def __init__(self) -> None:
        self._process = os.getpid()
        # Windows' usual loop cannot watch a socket, as the wire to a harness needs.
        self._loop = asyncio.SelectorEventLoop() if sys.platform == "win32" else asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._serve, name="momha", daemon=True)
        self._thread.start()

    def run(self, job: Coroutine[Any, Any, T]) -> T:
        """Run a job on the loop, and wait for its result."""
        future = self._submit(job)
        try:
            return future.result()
        finally:
            future.cancel()  # Reaches the job when Ctrl-C ended the wait.

    async def arun(self, job: Coroutine[Any, Any, T]) -> T:
        """Run a job on the loop, from another event loop."""
        return await asyncio.wrap_future(self._submit(job))

    def close(self, after: Callable[[], Awaitable[object]] | None = None) -> None:
        """Run `after`, wait briefly for other jobs, and stop the loop."""
        if os.getpid() != self._process:
            return
        asyncio.run_coroutine_threadsafe(self._wind_down(after), self._loop)
        if threading.current_thread() is not self._thread:  # A finalizer can run on any thread.
            self._thread.join()

    def _submit(self, job: Coroutine[Any, Any, T]) -> Future[T]:
        if os.getpid() != self._process:  # The loop's thread did not come along, so this would hang.
            job.close()
            raise InputError("A loaded harness does not survive a fork. Load it in each worker process.")
        return asyncio.run_coroutine_threadsafe(job, self._loop)

    def _serve(self) -> None:
        self._loop.run_forever()
        self._loop.close()

    async def _wind_down(self, last_job: Callable[[], Awaitable[object]] | None) -> None:
        try:
            if last_job:
                await last_job()
            if others := asyncio.all_tasks() - {asyncio.current_task()}:
                await asyncio.wait(others, timeout=_CLEAN_UP_SECONDS)
            await self._loop.shutdown_asyncgens()
        finally:
            self._loop.call_soon(self._loop.stop)


def run_blocking(job: Coroutine[Any, Any, T]) -> T:
    """Run a job to its end from code that is not async.

    Garbage is collected rarely meanwhile: traces are many objects, and that would take a sixth of the time.
    """
    loop, usual = BackgroundLoop(), gc.get_threshold()
    is_first = 0 < usual[0] < _OBJECTS_A_COLLECTION
    if is_first:
        gc.set_threshold(_OBJECTS_A_COLLECTION)
    try:
        return loop.run(job)
    finally:
        if is_first:
            gc.set_threshold(*usual)
        loop.close()
