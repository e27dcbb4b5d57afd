"""Functions as a model's tools: schemas from their signatures, and every mistake as a reply to read."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from momha.base.errors import InputError
from momha.base.options import explain
from momha.history.workspace import HISTORY
from momha.models.calls import Tool, ToolCall
from momha.proposers.agent.files import Files
from momha.proposers.agent.window import cut
from momha.proposers.rounds import Turn
from momha.queries.comparison import Diff, diff
from momha.queries.detail import Shown, show
from momha.queries.listing import pareto, top
from momha.queries.tracing import Traced, trace


class Toolbox:
    def __init__(self, turn: Turn, room: int) -> None:
        self._turn, self._room = turn, room
        self.files = files = Files(turn, room)
        feedback = turn.history.rules.method.feedback
        queries: list[Callable[..., Any]] = [top, show, diff]
        queries += [pareto] * (feedback != "scalar")
        queries += [trace] * (feedback == "traces")
        own: list[Callable[..., Any]] = [files.list, files.read, files.grep, files.write, files.edit, files.check]
        own += [files.discard, files.note]
        self._functions = {each.__name__: partial(each, turn.history) for each in queries}
        self._functions |= {each.__name__: partial(each) for each in own}
        self._arguments = {name: _arguments(name, function) for name, function in self._functions.items()}
        self.tools = [
            Tool(name=name, description=" ".join((function.func.__doc__ or "").split()), parameters=self._schema(name))
            for name, function in self._functions.items()
        ]

    async def call(self, call: ToolCall) -> str:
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
        """The files that a query drew on count as read. A folder gets the path that the agent knows it by."""
        read = self._turn.files_read
        if isinstance(answer, Shown):
            read.append(f"{HISTORY}/{answer.id}/harness.py")
            answer.trace_folder = f"{HISTORY}/{answer.id}/traces"
        elif isinstance(answer, Diff):
            read += [f"{HISTORY}/{each.id}/harness.py" for each in (answer.before, answer.after)]
        elif isinstance(answer, Traced):
            read += [f"{HISTORY}/{answer.id}/traces/{each.row}.json" for each in answer.traces]

    def _schema(self, name: str) -> dict[str, Any]:
        """The plainest form: a default is left out, so an optional text is just text."""
        schema = self._arguments[name].model_json_schema()
        plain = {key: field.get("anyOf", [field])[0] for key, field in schema["properties"].items()}
        fields = {key: {k: v for k, v in field.items() if k in ("type", "enum")} for key, field in plain.items()}
        return {"type": "object", "properties": fields, "required": schema.get("required", [])}


def _arguments(name: str, function: Callable[..., Any]) -> type[BaseModel]:
    fields: dict[str, Any] = {
        each.name: (each.annotation, ... if each.default is each.empty else each.default)
        for each in inspect.signature(function).parameters.values()
    }
    return create_model(name, __config__=ConfigDict(extra="forbid", coerce_numbers_to_str=True), **fields)
