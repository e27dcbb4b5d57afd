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
count = len((here / "episodes").read_text().splitlines())
if script == "no start" or (script == "one bad start" and count == 1):
    sys.exit("no machine")
say(seconds=1 if script == "a second" else None)
for line in sys.stdin:
    if "finish" in (asked := json.loads(line)):
        tests = {"tests_output": "the answer is 42", "online": True}
        if script == "no verifier" or "wreck" in commands:
            say(cause="no-reward", error="its verifier gave no reward", **tests)
        elif "hang" in commands:
            say(cause="tests-timed-out", error="its verifier gave no reward", **tests)
        elif script == "one bad download" and count == 1:
            say(reward=0, tests_output="curl: (6) Could not resolve host: example.org", online=True)
        else:
            say(reward=float("solve" in commands), **tests)
        break
    commands.append(command := asked["command"])
    if command == "overload":
        say(cause="machine", error="timed out")
    elif command == "halt" or (script == "an outage" and count <= 3):
        say(cause="command", error="no daemon")
    else:
        say(output="x" * 90_000 if command == "flood" else "scripted output", exit_code=0)
