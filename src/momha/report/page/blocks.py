"""One trace as the titled pieces of text that its dialog shows."""

import json
from collections.abc import Iterator

from momha.base.text import plain, shorten, with_newlines
from momha.evaluation.records import Trace
from momha.sandbox.outcome import Call

_LONGEST_TEXT = 20_000
_MOST_BLOCKS = 400


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def readable(value: object) -> str:
    return plain(shorten(with_newlines(as_text(value)), _LONGEST_TEXT))


def blocks(trace: Trace) -> list[tuple[str, str]]:
    """A piece without text is a heading."""
    pieces, half = list(_pieces(trace)), _MOST_BLOCKS // 2
    if len(pieces) > _MOST_BLOCKS:
        pieces[half:-half] = [(f"{len(pieces) - _MOST_BLOCKS:,} steps are left out here", None)]
    return [(readable(title), "" if value is None else readable(value) or " ") for title, value in pieces]


def _pieces(trace: Trace) -> Iterator[tuple[str, object]]:
    yield from ((f"Input: {name}", as_text(value)) for name, value in trace.inputs.items())
    if trace.target not in (None, ""):
        yield "Wanted", trace.target
    if trace.failure:
        yield f"Failed: {trace.failure.kind}", trace.failure.message
    else:
        yield "Given", as_text(trace.prediction)
    if trace.feedback:
        yield "Feedback", trace.feedback
    if not trace.calls:
        yield "No model call", None
    for number, call in enumerate(trace.calls, 1):
        yield from _call(number, call)
    more = {name: value for name, value in (trace.result or {}).items() if name != "prediction"}
    rest: list[tuple[str, object]] = [
        *((f"Tool: {use.name}", use.model_dump(exclude={"name"}, exclude_none=True)) for use in trace.tool_uses),
        *(("Note", note) for note in trace.notes),
        *((title, value) for title, value in (("Printed", trace.printed), ("Also returned", more)) if value),
    ]
    yield from [("From the harness", None), *rest] if rest else ()


def _call(number: int, call: Call) -> Iterator[tuple[str, object]]:
    reply, options = call.reply, call.request.as_json()
    yield f"Model call {number}: {reply.input_tokens:,} tokens in, {reply.output_tokens:,} out", None
    for message in call.request.messages:
        yield message.role, message.content
        yield from (("tool call", each.model_dump()) for each in message.tool_calls)
    del options["messages"]
    if options:
        yield "options", options
    yield "reply" + ", cut off" * reply.truncated, reply.raw or reply.text
    yield from (("tool call", each.model_dump()) for each in reply.tool_calls)
