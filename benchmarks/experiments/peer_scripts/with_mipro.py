"""DSPy's MIPROv2: instructions, with labelled and bootstrapped demos."""

from functools import partial

import dspy
from client import JOB, by_schema, score
from dspy.teleprompt import mipro_optimizer_v2
from dspy_program import SCHEMA, Program, examples, inputs_of, model, run

SEED = Program().dump_state()
# On a slow machine it would send a waiting row again, and be charged twice.
mipro_optimizer_v2.Evaluate = partial(dspy.Evaluate, timeout=0)


def search():
    rows = {frozenset(inputs_of(row).items()): row for row in JOB["train"] + JOB["search"]}

    def metric(example, prediction, trace=None):
        for _, inputs, _ in trace or ():  # It becomes a demo, which the reflection model would read with its schema.
            if SCHEMA in inputs:
                inputs[SCHEMA] = "(left out)"
        return score([rows[frozenset(example.inputs().items())]], [prediction[JOB["output"]]])["grades"][0]["score"]

    optimizer = dspy.MIPROv2(
        metric,
        prompt_model=model("reflection"),
        auto=None,
        num_candidates=JOB["proposals"],
        num_threads=JOB["at_once"],
        max_errors=len(JOB["search"]) + 1,  # A failed example scores 0, as for everyone.
    )
    best = optimizer.compile(
        Program(),
        trainset=examples(JOB["train"]),
        valset=examples(sorted(JOB["search"], key=by_schema)),
        num_trials=max(JOB["proposals"] - 1, 1),  # It also runs the seed on all the search rows.
        minibatch=False,
        program_aware_proposer=False,
        data_aware_proposer=JOB["full_strength"],  # Its summary alone asks the reflection model eleven times.
    )
    return {"program": best.dump_state(), "proposals": JOB["proposals"]}


def predictions(program, rows):
    loaded = Program()
    loaded.load_state(program)
    return run(loaded, rows)
