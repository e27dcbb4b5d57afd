"""The worker's end of the wire: one JSON object a line, over an inherited socket."""

import io
import json
import os
from typing import Any


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):  # numpy's scalars and arrays
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} is not JSON; use str, numbers, lists and dicts")


class Channel:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._lines = open(descriptor, "rb", closefd=False)  # noqa: SIM115

    def send(self, kind: str, **fields: Any) -> None:
        line = json.dumps({"kind": kind, **fields}, ensure_ascii=False, default=_plain) + "\n"
        unsent = memoryview(line.encode(errors="replace"))
        while unsent:
            unsent = unsent[os.write(self.descriptor, unsent) :]

    def receive(self) -> Any:
        line = self._lines.readline()
        if not line:
            os._exit(0)  # The host has gone, or is done with us.
        return json.loads(line)


class Printed(io.TextIOBase):
    """Stands in for stdout and stderr, so that prints reach the trace and count against the limit."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def write(self, text: str) -> int:
        self._channel.send("print", text=text)
        return len(text)
