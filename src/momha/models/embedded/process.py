"""Starts the llama.cpp server on first use and talks to it. Its crash is then not ours."""

import asyncio
import json
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from momha.base.errors import HarnessError, InputError, StoppedError
from momha.models.calls import TransientError
from momha.models.embedded.slots import Layout
from momha.models.transport import Transport


class ServerProcess:
    def __init__(self, weights: Path, layout: Layout) -> None:
        self._weights = weights
        self.layout = layout  # Of its next start.
        self._starting = asyncio.Lock()
        self._running: tuple[asyncio.subprocess.Process, Transport, Path] | None = None

    async def post(self, path: str, body: dict[str, Any]) -> dict[str, Any]:
        http = await self._connection()
        try:
            response = await http.post(path, body)
        except TransientError as error:
            raise TransientError(f"the embedded model stopped answering: {error}") from None
        answer: dict[str, Any] = json.loads(response.text)
        if response.ok:
            return answer
        error_type, message = answer["error"].get("type"), answer["error"].get("message")
        if response.status == 400:
            raise HarnessError("context" if "context" in error_type else "request", message)
        raise TransientError(f"the embedded model failed: {message}")

    def remove(self, states: list[str]) -> None:
        if self._running:
            for name in states:
                (self._running[2] / name).unlink(missing_ok=True)

    async def close(self) -> None:
        if self._running:
            (process, http, folder), self._running = self._running, None
            if process.returncode is None:
                process.kill()
            await process.communicate()
            await http.close()
            shutil.rmtree(folder, ignore_errors=True)

    async def _connection(self) -> Transport:
        async with self._starting:
            if self._running and self._running[0].returncode is None:
                return self._running[1]
            await self.close()
            return await self._start()

    async def _start(self) -> Transport:
        folder = Path(tempfile.mkdtemp(prefix="momha-llama-"))
        arguments = map(str, (self._weights, folder, self.layout.slots, self.layout.tokens))
        with (folder / "log").open("wb") as log:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "momha.models.embedded.server", *arguments),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=log,
                start_new_session=True,
            )
        http = Transport("http://localhost", {}, timeout=None, socket=str(folder / "llama.sock"))
        self._running = process, http, folder
        assert process.stdout is not None
        async for line in process.stdout:
            if line.startswith(b"ready"):
                return http
        reason = " ".join((folder / "log").read_text(errors="replace").split())[:400]
        owner = StoppedError if await process.wait() == -9 else InputError
        await self.close()
        raise owner(f"llama.cpp cannot load {self._weights}: {reason or 'out of memory?'}")
