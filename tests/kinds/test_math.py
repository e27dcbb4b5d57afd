import json
import os
import re
import signal
import sys

import pytest
from reading import with_reader
from scripted import Say
from support import harness, write_csv

import momha
from momha.evaluation.grader import GraderResources

ECHO = harness('import json\nreturn {"prediction": json.loads(example["problem"])[1]}')
# The answer cell, the prediction, and the fault.
CASES = [
    ("She has 1000+234=<<1000+234=1234>>1234.\n#### 1,234", 1234.0, None),
    (r"First $\boxed{2}$. So it is $\boxed{\frac{1}{2}}$.", "The answer is 0.5.", None),
    (r"\$32,\!348", "32348 dollars", None),
    (r"\text{(C)}", "C", None),
    (r"\frac{\sqrt{3}}{3}", r"<think>\boxed{1}</think>So \boxed{1/\sqrt{3}}", None),
    ("1,-2", r"\boxed{-2} and \boxed{1}", None),
    ("0.5", "1/2 or 0.5", None),
    ("1000", "x = 1,000", None),
    ("1.5", "1 1/2", None),
    ("58", '{"steps": "29 * 2", "answer": 58}', None),
    ("2", "2 xy", "wrong"),
    ("(1,2)", "(2,1)", "wrong"),
    (r"\text{east}", "seat", "wrong"),
    ("52_8", "52_9", "wrong"),
    ("0.0000002", 1e-7, "wrong"),
    ("3", "1 or 2 or 3", "several-answers"),
    ("3", "x=1 or x=2 or x=3", "several-answers"),
    ("3", r"\boxed{1}. No, \boxed{3}", "several-answers"),
    ("3", r"$\boxed{3}$ or 4", "several-answers"),
    ("3", [1, 2, 3], "several-answers"),
    ("3", "", "no-answer"),
    ("3", {"answer": 3}, "no-answer"),
    ("3", r"\boxed{" * 3000, "no-answer"),
    ("3", None, "wrong"),
]


def sums(count=24):
    return [{"question": f"Add {n} and 100.", "answer": f"So <<{n}+100>>it is.\n#### {n + 100}"} for n in range(count)]


def right_sum(seen):
    asked = re.findall(r"Add (\d+)", str(seen.body["messages"]))[-1]
    return rf"So $\boxed{{{int(asked) + 100}}}$."


def faults(evaluate, cases):
    rows = [{"problem": json.dumps([at, given]), "answer": cell} for at, (cell, given, _) in enumerate(cases)]
    traces = evaluate(ECHO, rows, kind="math", split="all").traces
    return [trace.fault for trace in sorted(traces, key=lambda trace: json.loads(trace.inputs["problem"])[0])]


def test_equivalent_answers_pass_and_lists_of_candidates_do_not(evaluate):
    assert faults(evaluate, CASES) == [fault for *_, fault in CASES]


@pytest.mark.slow
def test_a_prediction_that_hangs_sympy_costs_only_its_row(evaluate):
    cases = [("3", "9^{9^{9^{9}}}", "not-comparable"), ("2x", "x+x", None)]
    assert faults(evaluate, cases) == ["not-comparable", None]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="kills the Linux worker")
def test_a_killed_verifier_stops_the_run_and_gives_no_score(evaluate, monkeypatch):
    start = GraderResources.confined

    async def start_and_kill(*arguments):
        verifier = await start(*arguments)
        os.killpg(verifier.process._leader, signal.SIGKILL)
        return verifier

    monkeypatch.setattr(GraderResources, "confined", start_and_kill)
    with pytest.raises(momha.StoppedError, match="scorer or tool was killed"):
        faults(evaluate, [("2x", "x+x", None)])


def test_the_baseline_reads_replies_to_a_users_prompt(evaluate, server, tmp_path):
    replies = [
        "Adding 0 is easy.\nShe has $100 now.",
        Say(r"\boxed{101} but", truncated=True),
        "101 or 102",
        "#### 103",
    ]
    readings = {replies[0]: "100", replies[2]: "101, 102"}
    server.script = with_reader(lambda seen: replies[int(re.findall(r"Add (\d+)", seen.query)[0])], readings.get)
    (tmp_path / "prompt.txt").write_text("Work out: {question}")
    source = momha.harness("zero-shot", sums(), prompt=tmp_path / "prompt.txt").source
    traces = sorted(evaluate(source, sums(4), split="all").traces, key=lambda trace: trace.inputs["question"])
    assert [trace.fault for trace in traces] == [None, "truncated", "several-answers", None]
    assert {len(seen.body["messages"]) for seen in server.seen} == {1}


@pytest.mark.parametrize(
    ("name", "options", "shown"),
    [
        ("bm25", {"online": True}, "So it is.\nThe answer is $\\boxed{1"),
        ("subject-routing", {}, "Name the unknowns"),
        ("self-consistency", {}, "step by step"),
    ],
)
def test_named_harnesses(evaluate, server, name, options, shown):
    server.script = right_sum
    task = momha.Task(sums(12), search_size=2, test_size=2, **options)
    traces = evaluate(momha.harness(name, task).source, task).traces
    assert [trace.score for trace in traces] == [1, 1]
    assert any(shown in message["content"] for message in server.seen[-1].body["messages"])


def test_each_route_has_its_own_policy(evaluate, server):
    def solved(problem, solution, level=1):
        return {"problem": problem, "solution": rf"\boxed{{{solution}}}", "level": f"Level {level}"}

    corpus = [solved("In how many ways can five people sit?", "seats")] * 4 + [solved("Count ways.", "count")]
    corpus += [solved(f"Triangle area {n}", "easy") for n in range(4)] + [solved("A big triangle here", "hard", 5)]
    corpus += ["Fermat: a prime leaves remainder one.", solved(r"$y^{2}$", "square"), solved("$2 y$", "double")]
    shown = {
        "How many ways?": ["count", "seats"],
        "Triangle area?": ["hard", "easy", "easy"],
        "Which prime?": ["Noted."],
        "$x^2$": ["square"],
    }
    server.script = lambda _: "1"
    rows = [{"problem": problem, "answer": 1} for problem in shown]
    more = [{"problem": f"Problem {n}", "answer": n} for n in range(20)]
    source = momha.harness("four-route-bm25", momha.Task(more, corpus=corpus)).source
    assert {t.score for t in evaluate(source, momha.Task(rows, kind="math", corpus=corpus), split="all").traces} == {1}
    turns = {seen.query: [turn["content"] for turn in seen.body["messages"][2::2]] for seen in server.seen}
    assert {query: [re.sub(r"\\boxed|[{}]", "", each) for each in turns[query]] for query in shown} == shown


def test_a_search_finishes_cut_off_replies_and_ships(optimize, server, tmp_path):
    server.script = lambda seen: right_sum(seen) if seen.query.startswith("Now") else Say("First", truncated=True)
    task = momha.Task(write_csv(tmp_path / "sums.csv", sums(16)), train_size=0, search_size=8)
    optimize(task, candidates=3)
    with momha.load(tmp_path / "run" / "best") as shipped:
        assert shipped.run({"question": "Add 77 and 100."})["prediction"] == "177"


def test_numbers_that_are_labels_stay_classification():
    rows = [{"question": f"Is order {n} late?", "answer": n % 3} for n in range(30)]
    assert "final_answer" not in momha.harness("zero-shot", rows).source


def test_bad_input_is_reported_before_any_call(evaluate, server, monkeypatch):
    with pytest.raises(momha.InputError, match="row 1: the solution marks no final answer"):
        evaluate(ECHO, [{"problem": "Why?", "answer": "it follows from what we said " * 3}], kind="math")
    monkeypatch.setitem(sys.modules, "math_verify", None)
    with pytest.raises(momha.InputError, match="needs the extra 'math'"):
        evaluate(harness('return {"prediction": self.client.chat("Hi").text}'), sums())
    assert not server.seen


def test_a_right_answer_to_a_worked_solution_gives_no_lesson(evaluate, server):
    server.script = right_sum
    task = momha.Task(sums(12), train_size=2, search_size=2)
    assert {trace.score for trace in evaluate(momha.harness("ace", task).source, task).traces} == {1}
    assert not any("mistake" in seen.query for seen in server.seen)
