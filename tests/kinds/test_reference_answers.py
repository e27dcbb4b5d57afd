"""On every real benchmark the reference answers score 1, and empty, shuffled and catch-all answers do not."""

import json
import random

import pytest
from support import harness

pytestmark = pytest.mark.slow

ASKS_ORACLE = harness('return {"prediction": self.client.tool("oracle", example=example)}')
# For each: its rows, and the most that shuffled or catch-all answers may score.
BENCHMARKS = {
    "humaneval": (164, 0.02),
    "mbpp": (974, 0.02),
    "spider": (972, 0.03),
    "math500": (500, 0.03),
    "gsm8k": (2814, 0.03),
    "mmlu-pro": (560, 0.16),
    "wnut17": (5690, 0.02),
    "lawbench": (350, 0.05),
    "uspto": (180, 0.06),
}


def everything(targets):
    """Many answers as one."""
    if isinstance(targets[0], list):
        return list({json.dumps(item): item for target in targets for item in target}.values())[:300]
    return " or ".join(dict.fromkeys(str(target)[-80:] for target in targets[:20]))


@pytest.mark.parametrize("name", BENCHMARKS)
def test_a_benchmarks_scorer(name, benchmarks, evaluate):
    def score(answer_to):
        def oracle(example):
            return answer_to(json.dumps(example))

        return evaluate(ASKS_ORACLE, f"bench:{name}", data_dir=benchmarks, split="all", tools=[oracle])

    rows, chance = BENCHMARKS[name]
    empty = score(lambda _: "")
    assert (empty.examples, empty.accuracy) == (rows, 0)
    keys, targets = [json.dumps(trace.inputs) for trace in empty.traces], [trace.target for trace in empty.traces]
    answers = dict(zip(keys, targets, strict=True))
    # Of two rows with the same input and different answers, an oracle can get only one right.
    missed = [t for t in score(answers.get).traces if t.score < 1 and answers[json.dumps(t.inputs)] == t.target]
    assert [(trace.inputs, trace.feedback) for trace in missed] == []
    shuffled = dict(zip(keys, random.Random(0).sample(targets, len(targets)), strict=True))
    catch_all = everything(targets)
    assert score(shuffled.get).accuracy <= chance and score(lambda _: catch_all).accuracy <= chance
