"""An export runs where a search could not: with nowhere to write, and on a system like Windows."""

import os
import sqlite3
import subprocess
import sys
import textwrap
from contextlib import closing
from pathlib import Path

import pytest
from shipping import folder_with, open_run
from support import ASK, harness, json_lines, stored_text, tickets

import momha

USES = """
import json, urllib.request
import momha

with momha.load("shipped", **OPTIONS) as harness:
    print(harness.run("case 1")["prediction"])
with momha.serve("shipped", port=0, wait=False, **OPTIONS) as server:
    print(json.load(urllib.request.urlopen(f"{server.url}/predict", b'"case 2"'))["prediction"])
momha.predict("shipped", "in.csv", "out.jsonl", **OPTIONS)
"""
NO_ACCOUNT = """
import pwd
def unknown(_):
    raise KeyError
pwd.getpwuid = unknown
"""
# The standard library is loaded first, as on Windows it has other branches of its own.
LIKE_WINDOWS = """
import asyncio, os, random, shutil, signal, socket, stat, subprocess, sys, tempfile, threading, uuid
for name in ("fcntl", "resource", "pwd", "grp", "termios", "pty", "tty"):
    sys.modules[name] = None
for name in ("fork", "register_at_fork", "killpg", "getpgid", "setsid", "getuid", "geteuid", "sched_getaffinity"):
    delattr(os, name)
for name in ("SIGKILL", "SIGHUP", "SIGCHLD", "SIGPROF", "SIGALRM", "SIGXCPU", "setitimer"):
    delattr(signal, name)
del socket.TCP_USER_TIMEOUT

def only_files(use):
    def using(descriptor, *more):
        assert not stat.S_ISSOCK(os.fstat(descriptor).st_mode), "a socket is no file on Windows"
        return use(descriptor, *more)
    return using

os.read, os.write = only_files(os.read), only_files(os.write)
"""


def python(*parts, **variables):
    environment = {name: value for name, value in (os.environ | variables).items() if value is not None}
    program = "\n".join(map(textwrap.dedent, parts))
    return subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True, timeout=120)


def command_like_windows(*arguments):
    return python(LIKE_WINDOWS, f"from momha.cli import main\nsys.argv[1:] = {arguments!r}\nmain()")


@pytest.fixture
def shipped(model):
    Path("in.csv").write_text("text\ncase 3\n")
    return folder_with(ASK, "shipped", model)


@pytest.mark.parametrize("lacking", ["a writable cache", "a home"])
def test_it_runs_with_nowhere_to_write(shipped, lacking):
    def state():
        return stored_text(shipped), shipped.stat().st_mtime_ns

    before, place = state(), None if lacking == "a home" else str(Path("in.csv/below").absolute())
    done = python(NO_ACCOUNT, "OPTIONS = {}", USES, HOME=place, XDG_CACHE_HOME=place, XDG_STATE_HOME=place)
    assert done.stdout.split() == ["login", "shipping"], done.stderr
    assert json_lines("out.jsonl")[0]["prediction"] == "billing" and state() == before


def test_it_runs_unconfined_without_what_windows_lacks(shipped):
    done = python(LIKE_WINDOWS, "OPTIONS = {'confined': False}", USES)
    assert done.stdout.split() == ["login", "shipping"], done.stderr
    assert json_lines("out.jsonl")[0]["prediction"] == "billing" and not list(Path().glob("out.jsonl.*"))


def test_the_commands_say_what_to_do_without_what_windows_lacks(shipped):
    assert "predict" in command_like_windows("--help").stdout
    refused = command_like_windows("predict", "shipped", "in.csv", "--out", "out.jsonl")
    assert refused.returncode == 2 and "--unconfined" in refused.stderr and "Traceback" not in refused.stderr
    done = command_like_windows("predict", "shipped", "in.csv", "--out", "out.jsonl", "--unconfined")
    assert done.returncode == 0 and json_lines("out.jsonl")[0]["prediction"] == "billing", done.stderr


def test_a_standalone_export_runs_without_what_windows_lacks(model, server):
    open_run(tickets(30), model, ASK, search_size=6, test_size=6)
    momha.export("run", "alone", id=1, standalone=True)
    use = f"""
    import alone, openai
    with alone.load(openai.OpenAI(base_url={server.url!r}, api_key="own")) as harness:
        print(harness.run("case 1")["prediction"])
    """
    done = python(LIKE_WINDOWS, "sys.modules['momha'] = None", use)
    assert done.stdout == "login\n", done.stderr


def test_a_sql_harness_runs_without_what_windows_lacks(model):
    with closing(sqlite3.connect("shop.sqlite")) as database:
        database.executescript("CREATE TABLE items (name); INSERT INTO items VALUES ('pen');")
    source = harness('return {"prediction": self.client.tool("query", sql="SELECT name FROM items")["rows"]}')
    tool = {"name": "query", "signature": "(sql, database=None)", "description": ""}
    about = {"tools": [tool], "details": {"database_input": None}, "resources": {"databases": "elsewhere"}}
    folder_with(source, "shipped", model, ["question", "schema"], "sql", **about)
    use = """
    import momha
    print(momha.load("shipped", confined=False, databases="shop.sqlite").run("What is there?")["prediction"])
    """
    done = python(LIKE_WINDOWS, use)
    assert done.stdout == "[['pen']]\n", done.stderr
