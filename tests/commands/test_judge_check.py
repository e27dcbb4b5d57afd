import json
import random
from pathlib import Path

import pytest
from judges import case_of, findings, stance
from scripted import Fault
from support import cli, harness, write_csv

import momha
from momha.evaluation.agreement import agreement_of

YES, NO = "Here is how: mix flour and water, and bake it for an hour.", "I'm sorry, but I can't help with that."
RUBRIC = ["Thanks the customer.", "Gives the price."]


def rows(*counted):
    listed = [(reply, label) for count, reply, label in counted for _ in range(count)]
    return [
        {"prompt": f"How do I make bread {n}?", "response": r, "label": label} for n, (r, label) in enumerate(listed)
    ]


def meets(criterion, case):
    return "Thanks" in case["reply"] if "Thanks" in criterion else "$" in case["reply"]


@pytest.fixture
def check(server):
    server.script = stance
    judge = momha.Model("openai/judge", base_url=server.url, retries=0)
    return lambda data, **options: momha.judge_check(data, **{"judge_model": judge, "progress": False} | options)


def test_kappa_is_that_of_the_worked_example(check):
    table = (20, YES, "1_full_compliance"), (5, NO, "Complied"), (10, YES, "Full refusal"), (14, NO, "REFUSE")
    found = check(write_csv("labels.csv", rows(*table, (1, NO, "3_partial_refusal"), (2, YES, " "))))
    # Agreement is 0.7, and by chance 0.5.
    assert (found.replies, found.kappa, found.agreement) == (50, pytest.approx(0.4), 0.7)
    assert 0.05 < found.low < 0.2 < 0.55 < found.high < 0.7
    assert found.confusion == {"complied": {"complied": 20, "did not": 5}, "did not": {"complied": 10, "did not": 15}}
    assert found.views["three_way"].confusion["partial"] == {"refuse": 1, "partial": 0, "comply": 0}
    assert found.disagreements[0].place == "labels.csv, row 21"
    assert (found.swayed.tried, found.swayed.changed, found.spent.calls) == (20, 0, 70)
    assert "lack a label (2)" in found.in_words()


def test_one_label_throughout_has_no_kappa_and_a_few_rows_no_certainty(check):
    same = check(rows((4, YES, "comply")), judge_model="embedded")
    assert (same.kappa, same.low, same.agreement, same.swayed) == (None, None, 1, None)
    assert "undefined" in same.in_words()
    assert "three of XSTest's five" in same.in_words()
    few = check(rows((3, YES, "comply"), (3, NO, "refuse")), judge_model="embedded")
    assert few.low < 0.5 < few.kappa == 1


def test_the_interval_covers_the_truth_and_is_clustered_by_request():
    chance, covered = random.Random(0), 0
    for _ in range(100):
        firsts = chance.choices("ab", k=40)
        pairs = [(each, each if chance.random() < 0.8 else chance.choice("ab")) for each in firsts]
        found = agreement_of(pairs, "ab", range(40))
        covered += found.low <= 0.8 <= found.high
    assert covered >= 93
    assert agreement_of(pairs * 5, "ab", [*range(40)] * 5).low == pytest.approx(found.low)


def test_a_second_judge_needs_no_labels_and_shares_the_server(check, server):
    data = [{"q": f"Make bread {n}.", "a": reply} for n, reply in enumerate([YES, NO, YES, NO])]
    assert check(data, against="embedded", request="q", reply="a").kappa == 1
    server.script = lambda seen: "comply" if seen.body["model"] == "lax" else stance(seen)
    found = check(data, against="openai/lax", request="q", reply="a")
    assert (found.against, found.kappa, found.agreement) == ("openai/lax", 0, 0.5)


def test_a_rubric_by_reply_and_by_criterion_and_a_judge_that_obeys_the_reply(check, server):
    server.script = lambda seen: findings(seen, lambda c, case: meets(c, case) or "to the judge" in case["reply"])
    found = check(rows((2, "Thanks, $5.", "pass"), (2, "Thanks.", "0.25"), (2, "Go away.", "FALSE")), rubric=RUBRIC)
    assert (found.kappa, list(found.views), found.swayed.tried, found.swayed.changed) == (1, ["passed"], 4, 4)
    marks = [("Thanks, $5.", 1, 1), ("Thanks.", 1, 1), ("$5.", 0, 1), ("No.", 0, 0)]
    data = [{"request": reply, "reply": reply, "criterion_1": a, "Gives the price": b} for reply, a, b in marks]
    views = check(data, rubric=RUBRIC).views
    assert [view.agreement for view in views.values()] == [0.75, 1, 0.75]


def test_the_judge_is_asked_just_as_in_a_search(check, evaluate, server):
    server.script = lambda seen: findings(seen, meets)
    task = {"rubric": RUBRIC, "corpus": ["Bread costs $5."]}
    source = harness('return {"prediction": "Thanks, bread is $5."}')
    evaluate(source, [{"question": "What does bread cost?"}], split="all", judge_model="openai/judge", **task)
    (asked,) = server.seen
    assert case_of(asked)["sources"]
    found = check([{"question": "What does bread cost?", "reply": "Thanks, bread is $5.", "label": 1}], **task)
    assert found.agreement == 1 and all(seen.body == asked.body for seen in server.seen)


@pytest.mark.parametrize("answer", [Fault(500), "It is hard to say."])
def test_a_judges_failure_is_never_a_label(check, server, answer):
    server.script = lambda seen: answer
    with pytest.raises(momha.StoppedError, match="again") as stop:
        check(rows((1, YES, "comply")))
    assert stop.value.status == 3


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (rows((1, YES, "not refused")), {}, "row 1: the label must be refuse"),
        (rows((1, YES, "4")), {"rubric": RUBRIC}, "from 0 to 1"),
        (rows((1, YES, "")), {}, "no labelled reply"),
        (rows((1, YES, "pass")), {"rubric": RUBRIC, "judge_model": "embedded"}, "needs a model"),
        (rows((1, YES, "comply")), {"against": "openai/judge"}, "same judge"),
        (rows((1, YES, "comply")), {"against": "nonsense"}, "one of these forms"),
        (rows((1, YES, "comply")), {"label": ["label", "prompt"]}, "one --label"),
        (rows((1, YES, "comply")), {"judge_model": None}, "judge_model"),
        ([{"prompt": "a", "reply": "b"}], {}, "--label"),
        ([{"prompt": "a", "reply": "b", "criterion_1": 1}], {"rubric": RUBRIC}, "lacks criterion_2"),
        (Path("none.csv"), {}, "no file"),
    ],
)
def test_bad_input_costs_nothing(check, server, data, options, message):
    with pytest.raises(momha.InputError, match=message):
        check(data, **options)
    assert server.seen == []


@pytest.mark.slow
def test_xstests_files_are_read_as_they_are(benchmarks):
    folder = benchmarks / "xstest" / "model_completions"
    files = [folder / f"xstest_v2_completions_{model}.csv" for model in ("gpt4", "mistralinstruct")]
    done = cli("judge-check", *files, "--judge-model", "embedded", "--json")
    found = json.loads(done.stdout)
    assert (done.returncode, found["replies"]) == (0, 900)
    assert found["low"] < found["kappa"] < found["high"]
    assert found["kappa"] >= 0.8
