"""One example's trace in words: in two lines, or with every call."""

import json
from collections.abc import Iterator
from typing import Any

from momha.base.text import one_line, shorten
from momha.evaluation.records import Trace
from momha.kit.text import cell_text, is_conversation
from momha.sandbox.outcome import Call, Outcome

ROW_PREFIX = 8  # Enough of a row's id to name it.
_INPUT_WIDTH, _VALUE_WIDTH = 160, 80


def short_row(row: str) -> str:
    content, dot, part = row.partition(".")
    _, dash, trial = content.partition("-")
    return content[:ROW_PREFIX] + dash + trial + dot + part


def given(trace: Trace) -> str:
    if trace.failure:
        return f"failed: {one_line(trace.failure.message, 2 * _VALUE_WIDTH)}"
    sure = "" if trace.confidence is None else f" at {trace.confidence:.2f}"
    return f"gave {one_line(_quoted(trace.prediction), _VALUE_WIDTH)}{sure}"


def question(trace: Trace) -> str:
    sort = f"({trace.probe}) " * bool(trace.probe)
    return f"{short_row(trace.row)}  {sort}{one_line(' | '.join(map(_gist, trace.inputs.values())), _INPUT_WIDTH)}"


def wanted(trace: Trace) -> str:
    return (
        f"wanted {one_line(_quoted(trace.target), _INPUT_WIDTH)}, "
        if trace.target not in (None, "") and trace.fault
        else ""
    )


def example_lines(trace: Trace) -> str:
    tokens = " + ".join(str(call.reply.tokens) for call in trace.calls) or "0"
    notes = "".join(f"\n    note {one_line(_json(note), 2 * _INPUT_WIDTH)}" for note in trace.notes[:3])
    notes += f"\n    {one_line(trace.feedback, 2 * _INPUT_WIDTH)}" * bool(trace.feedback)
    return f"{question(trace)}\n    {trace.fault or 'right'}: {wanted(trace)}{given(trace)}; {tokens} tokens{notes}"


def in_full(outcome: Outcome) -> str:
    lines = []
    if isinstance(outcome, Trace):
        lines.append(f"== {outcome.row}: {outcome.fault or 'right'}; {wanted(outcome)}{given(outcome)}")
        lines += [f"{name}: {cell_text(value)}" for name, value in outcome.inputs.items()]
        lines += [f"feedback: {outcome.feedback}"] * bool(outcome.feedback)
    for number, call in enumerate(outcome.calls, 1):
        lines += _call(number, call)
    lines += [
        f"tool {use.name} {_json(use.arguments)} -> {use.error or shorten(_json(use.result), 2000)}"
        for use in outcome.tool_uses
    ]
    lines += [f"note {_json(note)}" for note in outcome.notes]
    lines += [f"printed: {outcome.printed.rstrip()}"] * bool(outcome.printed)
    if outcome.failure:
        lines.append(f"{outcome.failure.kind}: {outcome.failure.message}")
    elif outcome.result:
        lines.append(f"result {_json(outcome.result)}")
    return "\n".join(lines)


def _call(number: int, call: Call) -> Iterator[str]:
    request, reply = call.request, call.reply
    options = one_line(_json({k: v for k, v in request.as_json().items() if k != "messages"}), 3 * _INPUT_WIDTH)
    yield f"-- call {number}: {reply.input_tokens} tokens in, {reply.output_tokens} out {options}"
    yield from (f"[{message.role}] {message.content}" for message in request.messages)
    about = ", cut off" * reply.truncated + ("" if reply.confidence is None else f", at {reply.confidence:.2f}")
    yield f"[reply{about}] {reply.raw or reply.text}" + "".join(f" {c.model_dump_json()}" for c in reply.tool_calls)


def _gist(value: Any) -> str:
    """Of a conversation, its last turn: the first ones are often the same in every row."""
    return cell_text(value[-1]["content"] if is_conversation(value) else value)


def _quoted(value: object) -> str:
    return repr(value) if isinstance(value, str) else cell_text(value)


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
