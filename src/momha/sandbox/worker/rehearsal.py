"""Python rewrites code as it warms up, and fills caches. Done here once, no example copies pages for it."""

import json
import socket
import sys
from typing import Any

from momha.sandbox.worker.channel import Channel
from momha.sandbox.worker.harness import LoadedHarness

_ROUNDS = 20
_SOURCE = """
class Harness:
    def __init__(self, client, config):
        self.client = client

    def run(self, example):
        return {"prediction": self.client.chat(example["text"]).text}
"""
_LEARN: dict[str, Any] = {"source": _SOURCE, "config": {}, "online": False, "seed": 0, "documents": 0}
_EXAMPLE: dict[str, Any] = {"example": {"text": "text"}, "seed": 0}
_ANSWER: dict[str, Any] = {"replies": [{"text": "text", "truncated": False, "confidence": None, "tool_calls": []}]}


def rehearse() -> None:
    streams = sys.stdout, sys.stderr
    host, worker = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with host, worker:
        harness = LoadedHarness(Channel(worker.fileno()))
        for step, messages in [(harness.learn, [_LEARN]), *[(harness.run, [_EXAMPLE, _ANSWER])] * _ROUNDS]:
            for message in messages:
                host.send(json.dumps(message).encode() + b"\n")
            step()
            for _ in messages:
                host.recv(1)
    sys.stdout, sys.stderr = streams
