"""Making examples from a description, on scripted servers."""

import hashlib
import itertools
import json
import re
from pathlib import Path

import pytest
from asking import CHECKS
from scripted import Fault, Say, ScriptedServer
from typer.testing import CliRunner

import momha
from momha.base.files import read_jsonl
from momha.cli.commands import make_app
from momha.commands.synthesis import Duplicates, without_label
from momha.errors import BudgetError, InputError, StoppedError

TOPICS = {"billing": "invoice", "fraud": "thief", "cards": "plastic"}


def is_writer(seen):
    return "Write one realistic input" in seen.query


def honest():
    """Writes a new text on the label's topic each time, and labels by topic."""
    numbers = itertools.count()

    def script(seen):
        if not is_writer(seen):
            return next(label for label, topic in TOPICS.items() if topic in seen.query)
        label = re.search(r'correct label is "(\w+)"', seen.query)[1]
        return json.dumps({"input": f"{TOPICS[label]} {hashlib.md5(b'%d' % next(numbers)).hexdigest()}"})

    return script


@pytest.fixture
def synth(server, model):
    server.script = honest()

    def run(out="rows.jsonl", description="Route a message.", **options):
        defaults = {"model": model, "labels": list(TOPICS), "count": 6, "progress": False}
        return momha.synth(description, out, **defaults | options)

    return run


def test_rows_are_balanced_varied_and_marked(synth, server):
    result = synth(count=14, check_model="openai/second")
    rows = read_jsonl(Path("rows.jsonl"))
    assert result.by_label == {"billing": 5, "fraud": 5, "cards": 4} and len(rows) == 14 and not result.notes
    assert all(row["input"].startswith(TOPICS[row["target"]]) for row in rows)
    assert rows[0]["labelled_by"] == "model-labelled: written by openai/scripted, checked by openai/second"
    assert {role: spent.calls for role, spent in result.spent_by_role.items()} == {"writer": 14, "checker": 14}
    assert {(is_writer(seen), seen.body["model"]) for seen in server.seen} == {(True, "scripted"), (False, "second")}
    prompts = [seen.query for seen in server.seen if is_writer(seen)]
    assert len(set(prompts)) == 14 and any(rows[0]["input"] in prompt for prompt in prompts)
    # Blind: but for the input, the checker is always asked the same.
    assert len({re.sub(r"Input:\n.*", "", seen.query) for seen in server.seen if not is_writer(seen)}) == 1


def test_a_checker_with_its_own_endpoint_gets_no_header_of_the_writer(synth):
    with ScriptedServer(honest()) as other:
        synth(headers={"X-Key": "writer's"}, check_model="openai/second", check_base_url=other.url)
    assert len(other.seen) == 6 and not any("x-key" in seen.headers for seen in other.seen)


def test_each_bad_reply_is_dropped_under_its_cause(synth, server):
    good, broken = server.script, '{"input": "my invoice broke o'
    texts = ["Billing: my invoice is too high", "My invoice is too high!!", "[billing]", "a thief came", "\ud83d"]
    replies = [Say('{"input": "invoice"}', truncated=True), broken, *(json.dumps({"input": text}) for text in texts)]
    server.script = lambda seen: replies.pop(0) if replies and 'label is "billing"' in seen.query else good(seen)
    result = synth(concurrency=1)
    assert result.dropped == {"truncated": 1, "unparsable": 2, "duplicate": 1, "give-away": 1, "disputed": 1}
    assert result.rows == 6 and "my invoice is too high" in [row["input"] for row in read_jsonl(Path("rows.jsonl"))]
    assert "check is weak" in result.in_words() and "2 unparsable" in result.in_words()


def test_without_labels_the_checker_answers_blind_and_then_compares(synth, server):
    pairs = [("Two plus two?", 4), ("Capital of Peru?", "Quito"), ("Who wrote Emma?", "Jane Austen")]

    def script(seen):
        if is_writer(seen):
            return json.dumps(dict(zip(("input", "answer"), pairs.pop(0), strict=True)))
        if "Second answer" in seen.query:
            return "yes" if "Emma" in seen.query else "no"
        return {"Two": "4", "Capital": "Lima", "Who": "Austen"}[re.search(r"Input:\n(\w+)", seen.query)[1]]

    server.script = script
    result = synth(labels=None, count=2, concurrency=1)
    assert [row["target"] for row in read_jsonl(Path("rows.jsonl"))] == ["4", "Jane Austen"]
    assert result.dropped == {"disputed": 1} and result.spent_by_role["checker"].calls == 5
    assert sum("Quito" in seen.query for seen in server.seen) == 1


def test_it_gives_up_on_a_fruitless_label(synth, server):
    good = server.script
    server.script = lambda seen: '{"input": "cards"}' if 'label is "cards"' in seen.query else good(seen)
    result = synth()
    assert (result.rows, result.dropped) == (4, {"give-away": 40})
    assert "4 of the 6" in result.notes[0] and "cards 0 of 2" in result.notes[0]


def test_no_row_is_an_error_and_no_file(synth, server):
    server.script = lambda seen: Say("{", truncated=True)
    with pytest.raises(StoppedError, match=r"No example passed.* 40 truncated"):
        synth(labels=None, count=100)
    assert not Path("rows.jsonl").exists()


@pytest.mark.parametrize("stop", [BudgetError, StoppedError])
def test_a_stop_keeps_the_rows_and_a_rerun_pays_nothing_twice(synth, server, model, stop):
    good = server.script
    if stop is StoppedError:
        server.script = lambda seen: Fault(500) if len(server.seen) > 27 else good(seen)
    brief = model.model_copy(update={"retries": 0, "reply_tokens": 50})
    with pytest.raises(stop, match=r"Wrote the \d+ rows so far to rows.jsonl"):
        synth(count=30, model=brief, max_tokens=2500 if stop is BudgetError else None)
    server.script = good
    again = synth("all.jsonl", count=30, model=brief, concurrency=3)
    checks = again.spent_by_role["check"].calls
    assert (again.rows, len(server.answered)) == (30, 60 + checks) and checks <= CHECKS + 1
    first, whole = read_jsonl(Path("rows.jsonl")), read_jsonl(Path("all.jsonl"))
    assert 8 <= len(first) < 30 and all(row in whole for row in first)
    assert synth("other.jsonl", model=brief, seed=8).spent.calls == 12


def test_a_file_that_appears_meanwhile_is_not_overwritten(synth, server):
    good = server.script
    server.script = lambda seen: Path("rows.jsonl").write_text("mine") and good(seen)
    with pytest.raises(StoppedError, match="meanwhile"):
        synth(concurrency=1)
    assert Path("rows.jsonl").read_text() == "mine"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"out": "rows.csv"}, "must end in .jsonl"),
        ({"out": "taken.jsonl"}, "exists already"),
        ({"out": "missing/rows.jsonl"}, "Cannot write in missing"),
        ({"description": " "}, "description"),
        ({"description": "caf\udce9"}, "description"),
        ({"count": 2}, "at least the number of labels"),
        ({"labels": "billing"}, "labels"),
        ({"labels": ["a,b"]}, "at least two"),
        ({"labels": ["a", "A"]}, "the same"),
        ({"check_model": "second"}, "must have one of these forms"),
        ({"check_input_price": 1}, "--check-model"),
        ({"check_model": "openai/second", "max_cost": 1}, "price of openai/second"),
    ],
)
def test_bad_input_costs_nothing(synth, server, options, message):
    Path("taken.jsonl").write_text("mine")
    with pytest.raises(InputError, match=message):
        synth(**options)
    assert not server.seen and not Path("rows.jsonl").exists() and Path("taken.jsonl").read_text() == "mine"


@pytest.mark.parametrize(
    "form",
    [
        "Lost card: {}",
        "**Lost_Card:** {}",
        "[lost card] {}",
        "Label: lost_card\n{}",
        "lost-card - {}",
        "{} (lost card)",
    ],
)
def test_a_give_away_is_removed(form):
    assert without_label(form.format("It is gone."), "lost_card") == "It is gone."


def test_a_label_in_a_sentence_stays():
    texts = ["Billing is wrong.", "Billing-related question", "I ask about billing"]
    assert [without_label(text, "billing") for text in texts] == texts


def test_near_duplicates():
    seen = Duplicates()
    texts = ["I was charged twice today", "i was chargd twice, today", "I was not charged at all"]
    assert [seen.admit(text) for text in texts] == [True, False, True]


def test_the_command(server):
    server.script = honest()
    line = f"Route --out a.jsonl --count 2 --label billing --label fraud --model openai/x --base-url {server.url}"
    done = CliRunner().invoke(make_app(), ["synth", *line.split(), "--json"])
    assert json.loads(done.stdout)["by_label"] == {"billing": 1, "fraud": 1}
