"""What a server's error means: its fields and its own words decide, and what the request said does not."""

import json

import pytest
from asking import TARGET, in_command
from hypothesis import given
from hypothesis import strategies as st
from scripted import Fault
from support import ASK, harness, json_lines

import momha
from momha.models.calls import Message, Request
from momha.models.transport import Response

LOADED = [
    "my refund takes too long",
    "credit balance",
    "Your credit balance is too low, it says",
    "I got insufficient_quota",
    "insufficient_quota",
    "the prompt is too long\nand the context window is small",
    "why the content filter?",
    "raise the temperature, and stop",
    "we are over quota with a permission_error",
    'use max_completion_tokens for café "logprobs"',
]
QUOTING = [
    lambda text: Fault(400, f"Invalid input: '{text}'"),
    lambda text: Fault(400, f"Invalid input {text!a} was given"),
    lambda text: Fault(400, f"Invalid input near {text} here"),
    lambda text: Fault(400, f"Invalid input {json.dumps(text)}", fields={"type": "invalid_request_error"}),
    lambda text: Fault(400, "Invalid input", fields={"failed_generation": text, "metadata": {"flagged_input": text}}),
    lambda text: Fault(422, body={"detail": [{"loc": ["body", "messages"], "msg": "Invalid", "input": text}]}),
]


def outcomes(model, texts, **options):
    """Each text's reply, or else the kind of its error."""

    async def one(gateway, text):
        try:
            return await gateway.chat(Request(messages=[Message(role="user", content=text)], **options), TARGET)
        except momha.HarnessError as error:
            return error.kind
        except momha.StoppedError:
            return "stopped"

    async def work(gateway):
        return [await one(gateway, text) for text in texts]

    return in_command(model.model_copy(update={"retries": 0}), work, cached=False).result


def refusing(server, fault):
    server.script = lambda seen: "OK" if seen.query == "Say OK." else fault(seen.query) if callable(fault) else fault


@pytest.mark.parametrize("text", LOADED[:2])
def test_a_400_that_quotes_the_input_is_only_a_bad_request(evaluate, server, text):
    server.script = lambda seen: QUOTING[0](text) if seen.query == text else "billing"
    rows = [{"text": text, "label": "billing"}, {"text": "hello", "label": "login"}, {"text": "hi", "label": "login"}]
    assert evaluate(ASK, rows, split="all").failures == {"request": 1}


@pytest.mark.parametrize("quoting", QUOTING)
def test_a_quotation_has_no_effect(model, server, quoting):
    refusing(server, quoting)
    assert outcomes(model, LOADED, stop=["END"]) == ["request"] * len(LOADED)
    own = [seen.body for seen in server.seen if seen.query != "Say OK."]
    assert len(own) == 2 * len(LOADED)
    assert all({"temperature", "logprobs", "stop"} <= set(body) and body["max_tokens"] == 2048 for body in own)


def test_an_excerpt_has_no_effect_either(model, server):
    text = "Dear team, my credit balance is too low since Monday, and the message is too long to send."
    for excerpt in ("...edit: credit balance is too low sin...", "message is too long", text[:50] + "..."):
        refusing(server, Fault(400, f"Invalid input: '{excerpt}' at position 7"))
        assert outcomes(model, [text]) == ["request"]


def test_a_busy_server_that_quotes_the_input_is_tried_again(model, server):
    server.script = lambda seen: "fine" if server.seen[1:] else Fault(503, f"Busy: {seen.query}", {"Retry-After": "0"})
    request = Request(messages=[Message(role="user", content="my credit balance is too low")])
    assert in_command(model, lambda gateway: gateway.chat(request, TARGET)).result.text == "fine"


@pytest.mark.parametrize("text", ["temperature", "please raise the temperature"])
def test_a_passing_error_that_quotes_the_input_costs_no_parameter(model, server, text):
    server.script = lambda seen: "fine" if server.seen[1:] else Fault(400, f"Flagged: '{text}'")
    assert [reply.rejected for reply in outcomes(model, [text, "next"])] == [[], []]


@pytest.mark.parametrize(
    ("fault", "meaning"),
    [
        (Fault(400, "prompt is too long: 9000 tokens > 8192 maximum"), "context"),
        (Fault(400, "This model's maximum context length is 8192 tokens."), "context"),
        (Fault(400, "No.", fields={"code": "context_length_exceeded"}), "context"),
        (Fault(400, "No.", fields={"type": "exceed_context_size_error", "code": 400}), "context"),
        (Fault(400, "No.", fields={"metadata": {"raw": '{"error": {"code": "context_length_exceeded"}}'}}), "context"),
        (Fault(413, "No."), "context"),
        (Fault(400, "Your credit balance is too low to access the API."), "stopped"),
        (Fault(429, "No.", fields={"code": "insufficient_quota"}), "stopped"),
        (Fault(429, "No.", fields={"details": {"error_code": "enforced_spend_limit_reached"}}), "stopped"),
        (Fault(403, "No.", fields={"type": "permission_error"}), "stopped"),
        (Fault(400, "No.", fields={"param": "messages[0].role"}), "request"),
        (Fault(400, body=[{"error": {"message": "No.", "status": "INVALID_ARGUMENT"}}]), "request"),
        (Fault(403, "No.", fields={"type": "invalid_request_error", "param": "messages"}), "refused"),
        (Fault(400, "No."), "refused"),
        (Fault(400, "No.", fields={"type": "budget_exceeded"}), "refused"),
        (Fault(400, "The daily quota is used up.", fields={"type": "invalid_request_error"}), "refused"),
        (Fault(413, "Request too large.", fields={"code": "rate_limit_exceeded"}), "refused"),
    ],
)
def test_the_servers_own_word_holds_whatever_the_input_says(model, server, fault, meaning):
    refusing(server, fault)
    texts = ["hello", "my credit balance", "is my prompt is too long?", "Context length:\n8", "what is my quota?"]
    assert outcomes(model, texts, max_tokens=9) == [meaning] * len(texts)


@pytest.mark.parametrize("fields", [{}, {"param": "stop"}])
def test_a_rejected_parameter_is_dropped_whatever_the_input_says(model, server, fields):
    rejection = Fault(400, "Unsupported parameter: 'stop'", fields=fields)
    server.script = lambda seen: rejection if "stop" in seen.body else "fine"
    assert outcomes(model, ["Stop"], stop=["END"])[0].rejected == ["stop"]


def test_a_named_parameter_is_the_only_one_dropped(model, server):
    rejection = Fault(400, "Not with this temperature or logprobs.", fields={"param": "temperature"})
    server.script = lambda seen: rejection if "temperature" in seen.body else "fine"
    assert outcomes(model, ["hello"])[0].rejected == ["temperature"]


@pytest.mark.parametrize("asks", ['chat(example["text"])', 'embed([example["text"]])'])
def test_a_quota_that_passes_the_probe_shows_in_the_trace_and_is_not_stored(evaluate, server, model, asks):
    def answer(seen):
        return json.dumps({"data": [{"embedding": [1]}]}).encode() if "input" in seen.body else "OK"

    def quota(seen):
        return Fault(403, "Over quota.") if "case" in json.dumps(seen.body) else answer(seen)

    caught = f'try:\n    self.client.{asks}\nexcept RuntimeError:\n    pass\nreturn {{"prediction": "billing"}}'
    server.script = quota
    traces = evaluate(harness(caught), models={"embed": model}).traces
    assert [(trace.failure, trace.notes[0]["failed_call"]) for trace in traces] == [(None, "refused")] * 3
    uncaught = harness(f'self.client.{asks}\nreturn {{"prediction": "billing"}}')
    assert evaluate(uncaught, models={"embed": model}).failures == {"refused": 3}
    server.script = answer
    assert evaluate(uncaught, models={"embed": model}).failures == {}


def test_recorded_errors_of_real_servers(model, server, benchmarks):
    files = sorted((benchmarks / "provider_recordings").glob("*.jsonl"))
    errors = [each for file in files for each in json_lines(file) if each["status"] != 200]
    assert len(errors) >= 10
    for each in errors:
        refusing(server, Fault(each["status"], body=each["response"]))
        assert outcomes(model, ["hello"]) == ["request" if each["status"] == 400 else "stopped"], each["recording"]


WORDS = "my the prompt is too long credit balance low context length content filter quota insufficient_quota é \n '"


@given(st.lists(st.sampled_from(WORDS.split(" ")), max_size=30).map(" ".join), st.sampled_from([str, repr, json.dumps]))
def test_an_error_means_the_same_with_any_input_quoted(text, spell):
    from momha.models.providers.faults import ErrorResponse

    body = json.dumps({"error": {"message": f"Invalid input: {spell(text)} (see the manual)"}})
    said = ErrorResponse(Response(400, {}, body), {"messages": [{"role": "user", "content": text}]})
    assert (said.is_too_long, said.is_out_of_credit, said.is_filtered, said.blames_request) == (False,) * 3 + (True,)
