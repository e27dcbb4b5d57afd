"""Stands in for Harbor's Python. It runs no command. The file `script` beside it says how each episode goes."""

import json
import os
import sys
from pathlib import Path

here = Path(sys.argv[1])


def say(**message):
    print(json.dumps(message), flush=True)


job = json.loads(sys.stdin.readline())
if job["job"] == "check":
    say(version="scripted")
    sys.exit()
with (here / "episodes").open("a") as log:
    print(json.dumps(job | {"variables": list(os.environ)}), file=log)
script, commands = (here / "script").read_text(), []
if script == "no start" or (script == "one bad start" and len((here / "episodes").read_text().splitlines()) == 1):
    sys.exit("no machine")
say(ready=True)
for line in sys.stdin:
    if "finish" in (asked := json.loads(line)):
        if script == "no verifier" or "wreck" in commands:
            say(error="its verifier gave no reward")
        else:
            say(reward=float("solve" in commands), out_of_time=False)
        break
    commands.append(asked["command"])
    say(output="x" * 90_000 if asked["command"] == "flood" else "scripted output", exit_code=0)
