"""What a trace shows of momha's own reading of a reply."""

import json

from momha.kit import parse_json, strip_reasoning
from momha.kit.plain import plain_label
from momha.models.calls import ASKED_AGAIN, Reply
from momha.models.constraints import ANSWER_FIELD
from momha.sandbox.outcome import Call, Outcome


def is_unread(outcome: Outcome) -> bool:
    """Whether the model may have given an answer that momha did not get, so that a lost point may not be its fault.

    A harness says so with `client.note(unread=True)`. It is also so where the server ignored the last constraint.
    """
    return any(note.get("unread") for note in outcome.notes) or any(map(_broke_constraint, outcome.calls[-1:]))


def answering_call(outcome: Outcome) -> Call:
    """The call that got the reply to a user's prompt: the first, or its repeat if the default cap cut that off."""
    first = outcome.calls[0].request.messages
    return next(call for call in reversed(outcome.calls) if call.request.messages == first)


def _broke_constraint(call: Call) -> bool:
    request, reply = call.request, call.reply
    if reply.filtered or not (request.choices or request.json_schema):
        return False
    if reply.truncated:  # A choice is short, so only reasoning or an ignored constraint reaches the default cap.
        return bool(request.choices) and request.max_tokens is None
    if not reply.text.strip():
        return False
    if request.choices:
        return reply.text not in request.choices or _is_guessed(reply)
    try:
        value = json.loads(reply.text)
    except (ValueError, RecursionError):
        return True
    required = (request.json_schema or {}).get("required")
    return isinstance(required, list) and not (isinstance(value, dict) and all(str(name) in value for name in required))


def _is_guessed(reply: Reply) -> bool:
    """Whether the model only mentioned the choice, among words that may deny it."""
    written = strip_reasoning((reply.raw or reply.text).rpartition(ASKED_AGAIN)[2])
    value = parse_json(written) if "{" in written else None
    stated = str(value.get(ANSWER_FIELD)) if isinstance(value, dict) else written
    return plain_label(stated, [reply.text]) is None
