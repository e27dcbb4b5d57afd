"""Seeded noise for the two things that read what a model or a harness says: the kit's parsers, and the wire."""

import json
import random
import signal
import sys
from contextlib import contextmanager

import pytest
from support import harness, processes_in

import momha
from momha import kit
from momha.evaluation.traces import Trace
from momha.sandbox import guard

LABELS = ["spam", "not spam", "C++", "a", "1"]
FIELDS = {"a": "number", "b": "integer", "c": "boolean", "d": "array", "answer": "string", "text": "object"}
SCHEMA = {"properties": {name: {"type": kind} for name, kind in FIELDS.items()}}
SETS = {"labels": LABELS, "separators": ";,", "other_labels": False}
PARSERS = {
    "strip_reasoning": kit.strip_reasoning,
    "normalise": kit.normalise,
    "parse_json": kit.parse_json,
    "match_label": lambda text: (kit.closest_label(text, LABELS), kit.match_label(text, LABELS, True)),
    "read_labels": lambda text: (kit.read_labels(text, SETS), kit.write_labels([text], SETS | {"other_labels": True})),
    "read_letter": lambda text: (kit.read_letter(text, LABELS), kit.option_orders([text, "b"], 2)),
    "final_answer": lambda text: (kit.final_answer(text, guess=True), kit.as_solution(text), kit.latex_tokens(text)),
    "extract_code": lambda text: (kit.extract_code(text), kit.extract_code(text, True)),
    "extract_sql": lambda text: (kit.extract_sql(text), kit.extract_sql(text, True)),
    "schemas": lambda text: (kit.prune_schema(f"CREATE TABLE t (\n{text}", text), kit.annotate_schema(text, {})),
    "parse_entities": lambda text: kit.keep_in_text(kit.parse_entities(text, LABELS) or [], text),
    "parse_record": lambda text: kit.doubtful_fields(kit.parse_record(text, SCHEMA) or {}, SCHEMA, text),
    "chunk": lambda text: kit.chunk([{"source": "s", "text": text}]),
}
PIECES = [
    *" \n\t\r{}[]()\"'`\\/*#$-+.,:;=|<>_!a1A0e\0\ud800\u0301\u00b2\u0663\u201c\u4e00\ufdfa",
    *["<think>", "</think>", "```", "```python\n", "```sql\n", "```json\n", "/*", "//", "--", "<<", "#### ", "\\("],
    *['{"a":', '{"b": ', '{"d":', '"a"', '["a",', "null", "NaN", "-Infinity", "1e999", "9" * 70, "\\u", "1,000", "a: "],
    *["answer", "answer is ", "Answer: ", "label: ", "spam", "none", "no entities", " or ", "A. ", "above", "\\boxed{"],
    *[
        "SELECT ",
        "WITH ",
        "with a(",
        " AS ",
        "CREATE TABLE ",
        "REFERENCES ",
        "def f(",
        "def f():\n",
        "import a\n",
        "@a",
    ],
]


@contextmanager
def watchdog(seconds, case):
    """Fails a hang. The cases are so long that quadratic work takes many times the allowance."""
    before = signal.signal(signal.SIGVTALRM, lambda *_: pytest.fail(f"it hangs on {case!r}"))
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


def noise(chance):
    return "".join(chance.choices(chance.sample(PIECES, chance.randint(2, 12)), k=chance.randint(1, 25)))


@pytest.mark.parametrize("name", PARSERS)
def test_a_parser_gives_plain_data_for_any_text(name):
    chance = random.Random(name)
    for text in ["", *(noise(chance) for _ in range(300))]:
        with watchdog(5, text):
            assert json.dumps(PARSERS[name](text)) == json.dumps(PARSERS[name](text))


# An opening, and what a model that is stuck repeats after it. Each once took quadratic time.
STUCK = [
    ("final_answer", "so we have ", "\\("),
    ("read_letter", "The answer is", " "),
    ("extract_code", "", " "),
    ("extract_sql", "SELECT 1", "\n"),
    ("extract_sql", "SELECT 1", "/* "),
    ("parse_entities", "no entities", " "),
    ("parse_entities", "", "spam: a\n"),
    ("parse_json", "", "{"),
    ("parse_json", "[", "("),
]


@pytest.mark.parametrize(("name", "opening", "unit"), STUCK)
def test_a_stuck_model_does_not_hang_a_parser(name, opening, unit):
    with watchdog(5, (opening, unit)):
        assert len(json.dumps(PARSERS[name](f"{opening}{unit * (50_000 // len(unit))}.\nx"))) < 10**6


@pytest.mark.slow
@pytest.mark.parametrize("name", PARSERS)
def test_no_repetition_hangs_a_parser(name):
    chance = random.Random(name)
    for _ in range(25):
        opening, unit = chance.choice(PIECES), "".join(chance.choices(PIECES, k=chance.randint(1, 2)))
        with watchdog(5, (opening, unit)):
            assert len(json.dumps(PARSERS[name](opening + unit * (50_000 // len(unit))))) < 10**8


# Bodies of JSON values, as a harness could write them.
VALUES = [
    *["null", "true", "-1", "0.5", "1e999", "NaN", "-Infinity", "9" * 400, "9" * 5000, '""', '"x"', '"\\ud800"'],
    *['"\\u0000"', "[]", "{}", '[["a"]]', '["x", 1]', '{"a": NaN}', '{"": {"": []}}', '{"a": 1, "a": 2}'],
    *("[" * depth + "]" * depth for depth in (90, 150, 195, 5000)),
    *('{"a":' * depth + "1" + "}" * depth for depth in (90, 150, 195)),
]
ASKING = '"messages": [{"role": "user", "content": "case 1"}]'
SHAPES = [
    "%s",
    '{"kind": %s}',
    '{"kind": "started", "pid": %s}',
    '{"kind": "chat", "requests": %s}',
    '{"kind": "chat", "requests": [%s]}',
    '{"kind": "chat", "requests": [{"messages": [{"role": "user", "content": %s}]}]}',
    *(
        f'{{"kind": "chat", "requests": [{{{ASKING}, "{name}": %s}}]}}'
        for name in ("model", "max_tokens", "temperature", "stop", "choices", "schema", "tools")
    ),
    '{"kind": "embed", "texts": [%s]}',
    '{"kind": "tool", "name": "x", "arguments": {"a": %s}}',
    '{"kind": "tool", "name": "x", "arguments": {}, "train_row": %s}',
    '{"kind": "note", "facts": {"a": %s}}',
    '{"kind": "print", "text": %s}',
    '{"kind": "done", "result": %s}',
    '{"kind": "done", "result": {"prediction": %s}}',
    '{"kind": "done", "result": {"prediction": "ok", "confidence": %s}}',
    '{"kind": "failed", "cause": "exception", "message": %s}',
    '{"kind": "failed", "cause": %s, "message": ""}',
]
WRITER = """
    channel = self.client._channel.descriptor
    if example["text"].startswith("calm"):
        return {"prediction": "ok"}
    exec(example["text"], {"os": os, "say": lambda data: os.write(channel, data), "channel": channel})
    os._exit(0)
"""


@pytest.fixture
def speak(evaluate, server, monkeypatch, workers_folder):
    """One example for each snippet, with calm ones among them. Returns the snippets' traces."""
    if sys.platform != "linux":
        pytest.skip("each example would start a process")
    monkeypatch.setattr(guard, "check", lambda *_: None)
    vector = json.dumps({"data": [{"index": 0, "embedding": [1, 0]}], "usage": {"prompt_tokens": 1}}).encode()
    server.script = lambda seen: vector if "input" in seen.body else "x"
    embedder = momha.Model("openai/vectors", base_url=server.url)

    def run(snippets):
        rows = [{"text": text, "label": "ok"} for text in ["calm 1", "calm 2", *snippets, "calm 3"]]
        scored = evaluate(harness(WRITER, "import os"), rows, split="all", timeout=2, embed_model=embedder)
        traces = {trace.inputs["text"]: trace for trace in scored.traces}
        assert [traces.pop(f"calm {n}").score for n in (1, 2, 3)] == [1, 1, 1]
        for trace in traces.values():  # As a run stores it, and reads it back.
            assert Trace.model_validate(json.loads(trace.model_dump_json(exclude_defaults=True))).score == trace.score
        assert json.loads(scored.model_dump_json())["examples"] == len(rows)
        assert processes_in(workers_folder) == list(workers_folder.iterdir()) == []
        return traces

    return run


def test_a_broken_conversation_costs_that_example(speak):
    expected = {
        r"say(b'\xff\xfe\n')": "crash",
        r"say(b'\n')": "crash",
        """say(b'{"kind": "done", "result": {"prediction": "ok"}}')""": "crash",
        r"""say(b'{"kind": "started", "pid": %d}\n' % os.getpid()); say(b'{"kind":"done","result":{}}\n')""": "crash",
        "while True: say(b'[' * 2**20)": "output",
        r"""while True: say(b'{"kind": "chat", "requests": []}\n' * 1000)""": "output",
        r"""while True: say(b'{"kind": "embed", "texts": []}\n' * 1000)""": "output",
        r"""while True: say(b'{"kind": "chat", "requests": [1]}\n' * 1000)""": "calls",
        r"""while True: say(b'{"kind": "tool", "name": "x", "arguments": {}}\n' * 1000)""": "calls",
        "os.close(channel); os.read(0, 1)": "crash",
        "for _ in range(1100): os.mkdir('deep'); os.chdir('deep')": "crash",
        "os.mkdir('shut', 0)": "crash",
    }
    traces = speak(expected)
    assert {code: (trace.failure.kind, trace.score) for code, trace in traces.items()} == {
        code: (kind, 0) for code, kind in expected.items()
    }


@pytest.mark.parametrize("count", [60, pytest.param(None, marks=pytest.mark.slow)])
def test_no_message_stops_the_run(speak, count):
    chance = random.Random(0)
    lines = [(shape % value).encode() + b"\n" for shape in SHAPES for value in VALUES]
    cut = [line[: chance.randrange(len(line))] + chance.randbytes(3) + b"\n" for line in chance.sample(lines, 60)]
    shuffled = [b"".join(chance.sample(lines, 4)) for _ in range(60)]
    messages = chance.sample(everything := [*lines, *cut, *shuffled], count or len(everything))
    traces = speak({f"say(bytes.fromhex('{message.hex()}'))": None for message in messages})
    assert len(traces) == len(set(messages))
    for trace in traces.values():
        assert trace.score == (trace.prediction == "ok")
        assert (trace.failure is None) != (trace.result is None)
