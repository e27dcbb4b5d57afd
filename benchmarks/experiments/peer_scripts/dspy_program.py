"""The task as a DSPy program, for both of its optimizers."""

from typing import Literal

import dspy
from client import JOB, PATIENCE, URL, predict

SCHEMA = "database_schema"
SCHEMAS = {row["database"]: row["schema"] for part in ("train", "search", "rows") for row in JOB.get(part, ())}


class Model(dspy.LM):
    """DSPy assumes that a model it has not heard of lacks structured output."""

    supports_response_schema = True

    @property
    def supported_params(self):
        return super().supported_params | {"response_format"}


def model(name):
    return Model(f"openai/{name}", model_type="chat", api_base=URL, api_key="none", timeout=PATIENCE, cache=False)


class Adapter(dspy.JSONAdapter):
    """JSON, as a small model garbles ChatAdapter's markers.

    It saves DSPy tokens twice: demos have no schema, and the labels are not listed a third time.
    """

    def format_demos(self, signature, demos):
        return super().format_demos(signature.delete(SCHEMA) if SCHEMA in signature.fields else signature, demos)

    def user_message_output_requirements(self, signature):
        for name in signature.output_fields:
            signature = signature.with_updated_fields(name, type_=str)
        return super().user_message_output_requirements(signature)


class Program(dspy.Module):
    def __init__(self):
        super().__init__()
        inputs = [JOB["input"]] if JOB["labels"] else [SCHEMA, JOB["input"]]
        output = Literal[tuple(JOB["labels"])] if JOB["labels"] else str
        fields = {name: (str, dspy.InputField()) for name in inputs} | {JOB["output"]: (output, dspy.OutputField())}
        self.predict = dspy.Predict(dspy.Signature(fields, JOB["instruction"]))

    def forward(self, database=None, **inputs):
        """The schema is looked up here, so that it does not drown the question in a search for neighbours."""
        return self.predict(**inputs, **({SCHEMA: SCHEMAS[database]} if database else {}))


def inputs_of(row):
    return ({"database": row["database"]} if row["database"] else {}) | {JOB["input"]: row["text"]}


def examples(rows):
    return [
        dspy.Example(**inputs_of(row), **{JOB["output"]: row["answer"]}).with_inputs(*inputs_of(row)) for row in rows
    ]


def run(program, rows):
    def answer(row, name):
        with dspy.context(lm=model(name)):
            return program(**inputs_of(row))[JOB["output"]]

    return predict(answer, rows)


dspy.configure(lm=model("target"), adapter=Adapter())
