"""Does the job: a search, or a program's predictions.

A peer's script has `SEED`, a program as JSON; `search()`, which returns the `program` that the peer picks; and
`predictions(program, rows)`.
"""

import json
import socket
import sys
from importlib import import_module
from pathlib import Path

from client import ADDRESS, JOB, exhausted


def searched(peer):
    try:
        return peer.search()
    except Exception:
        if not exhausted():
            raise
        return {"program": peer.SEED}  # The budget ended before anything else was scored.


def main():
    with socket.socket(fileno=int(sys.argv[1])) as channel, socket.create_server(ADDRESS, backlog=256) as listener:
        socket.send_fds(channel, [b"."], [listener.fileno()])
    peer = import_module(JOB["script"])
    result = peer.predictions(JOB["program"], JOB["rows"]) if "rows" in JOB else searched(peer) | {"seed": peer.SEED}
    Path("result.json").write_text(json.dumps(result))


if __name__ == "__main__":
    main()
