"""The `momha` command. Commands import the library only when they run, so that `--help` is quick."""

import gc
import io
import json
import re
import shlex
import sys

import typer

from momha.base.errors import ColumnsError, MomhaError, StoppedError
from momha.base.text import plain
from momha.cli import (
    caching,
    judging,
    preparing,
    reading,
    reporting,
    running,
    shipping,
    submitting,
    synthesising,
    transferring,
)
from momha.cli.output import INTERRUPTED

_OBJECTS_A_COLLECTION = 50_000  # Imports make many objects and little garbage.
_WITH_SECRET = re.compile(r"://.*[@?]")  # An address with a password or a query.

app = typer.Typer(
    help="Search for the best program around a frozen model, and prove it on held-out data.",
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("demo")(running.demo)
app.command("optimize")(running.optimize)
app.command("resume")(running.resume)
app.command("eval")(running.evaluate)
app.command("list")(reading.list_candidates)
app.command("top")(reading.top)
app.command("pareto")(reading.pareto)
app.command("show")(reading.show)
app.command("diff")(reading.diff)
app.command("trace")(reading.trace)
app.command("check")(submitting.check)
app.command("submit")(submitting.submit)
app.command("finish")(submitting.finish)
app.command("harness")(running.write_harness)
app.command("refresh")(running.refresh)
app.command("transfer")(transferring.transfer)
app.command("report")(reporting.report)
app.command("export")(shipping.export)
app.command("predict")(shipping.predict)
app.command("serve")(shipping.serve)
app.command("init")(preparing.init)
app.command("doctor")(preparing.doctor)
app.command("synth")(synthesising.synth)
app.command("judge-check")(judging.judge_check)
app.command("cache")(caching.cache)


def main() -> None:
    gc.set_threshold(_OBJECTS_A_COLLECTION)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = app(sys.argv[1:] or ["--help"], prog_name="momha", standalone_mode=False)
    except typer.TyperException as error:
        status = _fail(error.format_message(), 2)
    except ColumnsError as error:
        status = _ask_for_columns(error)
    except MomhaError as error:
        status = _fail(str(error), error.status)
    except OSError as error:
        status = _fail(f"This machine failed: {error}.", StoppedError.status)
    else:
        if status == INTERRUPTED:
            again = "Give the command again, or `momha resume RUN` if it has made a run"
            _fail(f"Interrupted. What was paid for is kept. {again}.", status)
    gc.freeze()  # Or Python looks through every object once more as it ends.
    sys.exit(status)


def _ask_for_columns(error: ColumnsError) -> int:
    """Print the user's own command with the likeliest columns, unless it may hold a key."""
    given = sys.argv[1:]
    found: dict[str, object] = {"inputs": error.inputs, "target": error.target}
    if any(word.startswith("--header") or _WITH_SECRET.search(word) for word in given):
        return _fail(str(error), error.status, found)
    command = shlex.join(["momha", *given, *error.options])
    message = f"{error.reason}\nName the columns. With the likeliest:\n  {command}\n{error.in_python}"
    return _fail(message, error.status, {**found, "command": command})


def _fail(message: str, status: int, more: dict[str, object] | None = None) -> int:
    print(f"momha: {plain(message)}", file=sys.stderr)
    if "--json" in sys.argv:
        print(json.dumps({"error": message, "status": status, **(more or {})}))
    return status
