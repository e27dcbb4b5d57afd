"""The worker's end of the wire: one JSON object a line, over an inherited socket."""

import io
import json
import os
from itertools import islice
from typing import Any

from momha.base.json_lines import all_decoded


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):  # numpy's scalars and arrays
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} is not JSON; use str, numbers, lists and dicts")


_CHUNK = 2**16
_encode = json.JSONEncoder(ensure_ascii=False, default=_plain).encode
_decode = json.JSONDecoder().raw_decode


class Channel:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor

    def send(self, kind: str, **fields: Any) -> None:
        self.write((_encode({"kind": kind, **fields}) + "\n").encode("utf-8", "replace"))

    def write(self, unsent: bytes) -> None:
        while unsent:
            unsent = unsent[os.write(self.descriptor, unsent) :]

    def receive(self) -> Any:
        """The host says one thing, and then waits for us."""
        chunks = []
        while chunk := os.read(self.descriptor, _CHUNK):
            chunks.append(chunk)
            if chunk.endswith(b"\n"):
                return _decode(b"".join(chunks).decode())[0]
        os._exit(0)  # The host has gone, or is done with us.

    def receive_job(self) -> Any:
        """What to learn: one line, and then one for each document of its corpus."""
        with open(self.descriptor, "rb", _CHUNK, closefd=False) as lines:
            if not (line := lines.readline()):
                os._exit(0)
            job = json.loads(line)
            if job["documents"]:
                job["config"]["corpus"] = list(all_decoded(islice(lines, job["documents"])))
        return job


class Printed(io.TextIOBase):
    """Stands in for stdout and stderr, so that prints reach the trace and count against the limit."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def write(self, text: str) -> int:
        self._channel.send("print", text=text)
        return len(text)
