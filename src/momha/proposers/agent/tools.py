"""The agent's tools: queries of the history, and files in its workspace."""

import asyncio
import inspect
import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from momha.base.files import read_text
from momha.base.text import shorten
from momha.base.validation import explain
from momha.errors import InputError, RejectedError
from momha.evaluation.gates import fingerprint
from momha.models.calls import Tool, ToolCall
from momha.proposers.headers import read_proposal, with_header
from momha.proposers.protocol import Context
from momha.proposers.rounds import OpenRound
from momha.storage.queries import Diff, Shown, Traced, diff, pareto, show, top, trace
from momha.storage.rounds import HISTORY, NOTES, PROPOSALS

# What the model reads of the queries. Of its own tools, it reads the docstrings.
_QUERIES = {
    "top": "The best candidates: by the run's own ranking, by accuracy or safety, or by fewest tokens.",
    "show": "A candidate's hypothesis, scores, kinds of error, tokens by call, and source.",
    "diff": "What changed from `candidate` to `other`: examples fixed and broken, tokens by call, and the source. "
    "With one candidate, what changed from its parent to it.",
    "pareto": "The frontier: the candidates that no other matches or beats on every axis, the cheapest first.",
    "trace": "A candidate's examples, two lines each; one `row` (or `learn`), or `full`, gives every prompt and reply. "
    "Filters: `failure` (any, wrong, not-a-label, truncated, exception, timeout...), `fixed` or `broke` against "
    "another candidate, and `text` anywhere in the trace.",
}
_MOST_ENTRIES = 200
_LINE_WIDTH = 300
_GREP_SECONDS = 20
_GREP_BYTES = 2**18
PASSES = "passes the gates"


class Toolbox:
    """Functions as a model's tools, with schemas from their signatures. `room` is the most bytes of one answer."""

    def __init__(self, round: OpenRound, context: Context, room: int) -> None:
        self._round, self._room = round, room
        self.files = files = Files(round, context, room)
        feedback = round.history.rules.method.feedback
        queries: dict[str, Callable[..., Any]] = {"top": top, "show": show, "diff": diff}
        if feedback != "scalar":
            queries["pareto"] = pareto
        if feedback == "traces":
            queries["trace"] = trace
        self._functions: dict[str, Callable[..., Any]] = {
            name: partial(query, round.history) for name, query in queries.items()
        }
        for name in ("list", "read", "grep", "write", "edit", "check", "discard", "note"):
            self._functions[name] = getattr(files, name)
        self._arguments = {name: _arguments(name, function) for name, function in self._functions.items()}
        self.tools = [
            Tool(name=name, description=_QUERIES.get(name) or function.__doc__ or "", parameters=self._schema(name))
            for name, function in self._functions.items()
        ]

    async def call(self, call: ToolCall) -> str:
        """Run a tool, and return its answer. A mistake of the model's is an answer too."""
        if call.name not in self._functions:
            return f"There is no tool {call.name!r}. Use one of: {', '.join(self._functions)}."
        arguments = self._arguments[call.name]
        try:
            given = {name: value for name, value in call.arguments.items() if value is not None}
            if isinstance(parents := given.get("parents"), list):
                given["parents"] = ", ".join(map(str, parents))
            answer = self._functions[call.name](**dict(arguments(**given)))
            answer = await answer if inspect.isawaitable(answer) else answer
        except ValidationError as error:
            answer = explain(error, arguments)
        except (InputError, OSError, ValueError) as error:
            answer = f"That failed: {error.strerror if isinstance(error, OSError) else error}"
        self.note_sources(answer)
        return cut(answer if isinstance(answer, str) else answer.in_words(), self._room)

    def note_sources(self, answer: object) -> None:
        """Count the files that a query drew on as read. A folder gets the path that the agent knows it by."""
        read = self._round.files_read
        if isinstance(answer, Shown):
            read.append(f"{HISTORY}/{answer.id}/harness.py")
            answer.trace_folder = f"{HISTORY}/{answer.id}/traces"
        elif isinstance(answer, Diff):
            read += [f"{HISTORY}/{each.id}/harness.py" for each in (answer.before, answer.after)]
        elif isinstance(answer, Traced):
            read += [f"{HISTORY}/{answer.id}/traces/{each.row}.json" for each in answer.traces]

    def _schema(self, name: str) -> dict[str, Any]:
        """Return a tool's schema in its plainest form: a default is left out, so an optional text is just text."""
        schema = self._arguments[name].model_json_schema()
        plain = {key: field.get("anyOf", [field])[0] for key, field in schema["properties"].items()}
        fields = {key: {k: v for k, v in field.items() if k in ("type", "enum")} for key, field in plain.items()}
        return {"type": "object", "properties": fields, "required": schema.get("required", [])}


class Files:
    """The tools for files. The model reads their docstrings, so a change to one changes every request."""

    def __init__(self, round: OpenRound, context: Context, room: int) -> None:
        self._round, self._check, self._room = round, context.check, room
        self._workspace = round.workspace
        self._own, self._history = self._workspace.folder.resolve(), round.history.folder.resolve()

    def list(self, path: str = HISTORY) -> str:
        """The entries of a folder."""
        names = sorted(f"{each.name}/" if each.is_dir() else each.name for each in os.scandir(self._readable(path)))
        if len(names) > _MOST_ENTRIES:
            names = [f"[{len(names) - _MOST_ENTRIES} more]", *names[-_MOST_ENTRIES:]]
        return "\n".join(names) or "It is empty."

    def read(self, path: str, line: int = 1) -> str:
        """A file's text, from a line on."""
        file, kept, size = self._file(path), list[str](), 0
        self._round.files_read.append(self._name(file))
        with file.open(encoding="utf-8", errors="replace") as lines:
            for number, text in islice(enumerate(lines, 1), max(line - 1, 0), None):
                size += len(text.encode())
                if kept and size > self._room - _LINE_WIDTH:
                    return "".join([*kept, f"[Read on from line {number}.]"])
                kept.append(text)
        return "".join(kept) or "There is nothing there."

    async def grep(self, pattern: str, path: str = HISTORY) -> str:
        """Lines that match an extended regular expression, in a file or beneath a folder."""
        place = self._readable(path)
        # In a process of its own, as a pattern can take for ever. With -r it follows no link.
        process = await asyncio.create_subprocess_exec(
            *("grep", "-rnIHE", "--devices=skip", "-e", pattern.replace(r"\d", "[0-9]"), "--", place),
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            env={"PATH": os.environ.get("PATH", os.defpath), "LC_ALL": "C.UTF-8"},
        )
        assert process.stdout
        found, whole = b"", False
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(_GREP_SECONDS):
                    while len(found) < _GREP_BYTES and not whole:
                        found += (chunk := await process.stdout.read(_GREP_BYTES))
                        whole = not chunk
        finally:
            if not whole:
                with suppress(ProcessLookupError):
                    process.kill()
            await process.communicate()
        text = found.decode(errors="replace").replace(str(self._history), HISTORY).replace(f"{self._own}/", "")
        lines = sorted(line[:_LINE_WIDTH] for line in text.split("\n") if line)
        shown = lines[: max(self._room // _LINE_WIDTH, 5)]
        self._round.files_read += [line.partition(":")[0] for line in shown if line.startswith(HISTORY)]
        count = f"{len(lines)} lines match" if whole else f"Stopped after {len(lines)} lines; narrow the search"
        return "\n".join([f"{count}.", *shown])

    async def write(self, path: str, content: str, hypothesis: str = "", parents: str = "") -> str:
        """Write proposals/NAME.py, which is then checked, or notes.md."""
        name = self._writable(path)
        if name == NOTES:
            self._workspace.write(NOTES, content)
            return "Saved."
        self._workspace.write(name, with_header(content, hypothesis, parents))
        return await self.check(name)

    async def edit(self, path: str, old: str, new: str, parent: str = "", hypothesis: str = "") -> str:
        """Replace the one place where `old` stands in your file. With `parent`, it starts as that candidate."""
        history = self._round.history
        parent = parent and history.find(parent).id
        text = history.source(parent) if parent else read_text(self._file(self._writable(path)))
        if not old or text.count(old) != 1:
            raise InputError(f"Nothing was changed: `old` must stand exactly once, and stands {text.count(old)} times.")
        if hypothesis and not parent:
            parent = ", ".join(read_proposal(path, text, history).parents)
        return await self.write(path, text.replace(old, new), hypothesis, parent)

    async def check(self, path: str) -> str:
        """Put a proposal through the gates, with a mock model. It is free, and says nothing of quality."""
        name = self._writable(path)
        source = read_text(self._file(name))
        try:
            await self._check(read_proposal(Path(name).name, source, self._round.history))
            self._check_apart(Path(name).name, source)
        except RejectedError as rejection:
            return f"{name} was rejected by the {rejection.gate} gate: {rejection.reason}\nRepair it."
        return f"{name} {PASSES}."

    def discard(self, path: str) -> str:
        """Withdraw one of your proposals."""
        self._workspace.remove(self._writable(path))
        return "Removed."

    def note(self, text: str) -> str:
        """Add a line to notes.md, which you are shown in later rounds."""
        if text.strip() not in (notes := self._workspace.notes()):
            self._workspace.write(NOTES, f"{notes.rstrip()}\n{text.strip()}\n".lstrip())
        return "Saved."

    def _check_apart(self, name: str, source: str) -> None:
        """Reject a file that repeats one which will be scored before it."""
        earlier = takewhile(lambda file: file[0] != name, self._workspace.proposals().items())
        for other, its_source in earlier:
            if identity(its_source) == identity(source):
                raise RejectedError("duplicate", f"it is the same program as {PROPOSALS}/{other}; change what it does")

    def _readable(self, path: str) -> Path:
        """Resolve a path, which must lie in the workspace or the history."""
        place = Path(os.path.realpath(self._own / path))
        if not (place.is_relative_to(self._own) or place.is_relative_to(self._history)):
            raise InputError(f"{path} is outside the workspace.")
        if not place.exists():
            raise InputError(f"There is no {path}.")
        return place

    def _file(self, path: str) -> Path:
        """Resolve the path of a readable file."""
        if not (file := self._readable(path)).is_file():
            raise InputError(f"{path} is not a file.")
        return file

    def _writable(self, path: str) -> str:
        """Return the name of a file that the agent may write."""
        name = Path(os.path.normpath(path))
        if str(name) == NOTES:
            return NOTES
        if name.suffix != ".py" or str(name.parent) not in (".", PROPOSALS) or name.name.startswith((".", "__")):
            raise InputError(f"You can write only {PROPOSALS}/NAME.py and {NOTES}.")
        return f"{PROPOSALS}/{name.name}"

    def _name(self, file: Path) -> str:
        """Return a file's path as the agent knows it."""
        inside = file.is_relative_to(self._history)
        return str(HISTORY / file.relative_to(self._history) if inside else file.relative_to(self._own))


def identity(source: str) -> str:
    """Return what is equal for files that are the same program, also where they do not parse."""
    try:
        return fingerprint(source)
    except RejectedError:
        return source


def cut(text: str, most_bytes: int) -> str:
    """Shorten a text to about this many bytes."""
    size = size_of(text)
    return text if size <= most_bytes else shorten(text, max(0, most_bytes) * len(text) // size)


def size_of(text: str) -> int:
    """Return a text's length in bytes."""
    return len(text.encode(errors="replace"))


def _arguments(name: str, function: Callable[..., Any]) -> type[BaseModel]:
    """Return a model that validates a function's arguments."""
    fields: dict[str, Any] = {
        each.name: (each.annotation, ... if each.default is each.empty else each.default)
        for each in inspect.signature(function).parameters.values()
    }
    return create_model(name, __config__=ConfigDict(extra="forbid", coerce_numbers_to_str=True), **fields)
