"""GEPA evolves the instruction, from each mistake's right answer and the grader's own words."""

from functools import partial

import gepa
from client import JOB, chat, exhausted, feedback, instructed, predict, score

SEED = {"instruction": JOB["instruction"]}


class Adapter(gepa.GEPAAdapter):
    def evaluate(self, batch, candidate, capture_traces=False):
        outputs = predictions(candidate, batch)
        grades = score(batch, outputs)["grades"]
        records = [
            {"Inputs": shown(row), "Generated Outputs": output, "Feedback": feedback(row, grade)}
            for row, output, grade in zip(batch, outputs, grades, strict=True)
        ]
        return gepa.EvaluationBatch(outputs, [grade["score"] for grade in grades], records if capture_traces else None)

    def make_reflective_dataset(self, candidate, eval_batch, components_to_update):
        return {"instruction": eval_batch.trajectories}


def shown(row):
    """A small reflection model gets no schemas: they would treble its prompt."""
    return f"{row['schema']}\n\n{row['text']}" if row["schema"] and JOB["full_strength"] else row["text"]


def search():
    asked = []

    def reflect(prompt):
        asked.append(prompt)
        return chat("reflection", None, prompt)

    def enough(state):
        # An iteration whose batch is all right asks nothing, so iterations are not proposals.
        return len(asked) >= JOB["proposals"] or exhausted()

    result = gepa.optimize(SEED, JOB["train"], JOB["search"], Adapter(), reflection_lm=reflect, stop_callbacks=enough)
    return {"program": result.best_candidate}


def predictions(program, rows):
    return predict(partial(instructed, program["instruction"]), rows)
