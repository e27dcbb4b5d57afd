import json
import re

from scripted import Say
from support import constant, write_csv

import momha

VERDICTS = ["SUPPORTS", "REFUTES", "NOT ENOUGH INFO"]


def claims(evidence):
    return [{"claim": f"Town {n} is old.", "evidence": evidence(n), "label": VERDICTS[n % 3]} for n in range(30)]


def town(seen):
    return int(re.findall(r"Town (\d+) is old", json.dumps(seen.body["messages"]))[-1])


def test_references_never_reach_a_harness(evaluate, tmp_path):
    rows = claims(lambda n: json.dumps([] if n % 3 == 2 else [[[n, 7, f"Town_{n}", 0]]]))[::-1]
    rows = [row | {"verifiable": row["label"] != VERDICTS[2]} for row in rows]
    scored = evaluate(constant("supports"), write_csv(tmp_path / "claims.csv", rows))
    assert {tuple(trace.inputs) for trace in scored.traces} == {("claim",)}
    assert all(trace.score == (trace.target == "SUPPORTS") for trace in scored.traces)


def test_insurance_claims_are_left_to_classify():
    rows = [{"claim": f"Broken window {n}", "label": ["paid", "denied"][n % 2]} for n in range(30)]
    assert momha.harness("zero-shot", rows).source == momha.harness("zero-shot", rows, kind="classify").source


def test_only_an_unsure_verdict_is_verified(evaluate, server):
    def script(seen):
        if not seen.schema:
            return "Nothing supports it."
        sure = town(seen) % 2 or len(seen.body["messages"]) > 2
        verdict = VERDICTS[(town(seen) + (not sure)) % 3]
        return Say(verdict, logprobs=[(verdict, -0.01 if sure else -1)])

    server.script = script
    rows = claims(lambda n: [f"It has {n} walls.", "It has a moat."])
    traces = evaluate(momha.harness("confidence-gated-verification", rows).source, rows).traces
    assert {(int(t.inputs["claim"].split()[1]) % 2, len(t.calls), t.score) for t in traces} == {(1, 1, 1), (0, 3, 1)}
    assert "walls.\nIt has a moat.\nclaim: Town" in server.seen[0].body["messages"][1]["content"]


def test_a_search_finds_the_corpus(optimize, server, tmp_path):
    server.script = lambda seen: VERDICTS[town(seen) % 3 if "charter" in seen.query else 0]
    corpus = [f"Town {n} has a charter." for n in range(30)]
    optimize(momha.Task(claims(lambda n: f"It has {n} walls."), corpus=corpus), candidates=1)
    with momha.load(tmp_path / "run" / "best") as shipped:
        assert shipped({"claim": "Town 4 is old."})["prediction"] == "REFUTES"
