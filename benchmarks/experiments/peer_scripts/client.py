"""The job, and the meter as the scripts see it. Nothing in this folder imports momha."""

import json
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.request import Request, urlopen

JOB = json.loads((Path.home() / "job.json").read_text())
ADDRESS = ("127.0.0.1", 8000)  # In a network namespace of our own.
URL = "http://{}:{}/v1".format(*ADDRESS)
PATIENCE = 7200  # Seconds. A slow machine must not turn into a peer's timeout.


def post(path, **body):
    with urlopen(Request(f"{URL}/{path}", json.dumps(body).encode(), {"Content-Type": "application/json"})) as answer:
        return json.load(answer)


def chat(model, system, user, **options):
    messages = [{"role": "system", "content": system}] * bool(system) + [{"role": "user", "content": user}]
    return post("chat/completions", model=model, messages=messages, **options)["choices"][0]["message"]["content"]


def exhausted():
    return post("state")["exhausted"]


def score(rows, predictions):
    """`grades` has each row's `score` and `feedback`, and `metric` is the task's own over all of them."""
    return post("score", rows=[row["id"] for row in rows], predictions=predictions)


def context(row):
    """What follows any instruction: the form of the reply, and the schema or the labels."""
    given = f"\n\n{row['schema']}" if row["schema"] else f"\nLabels: {', '.join(JOB['labels'])}"
    return f" {JOB['reply_format']}{given}"


def instructed(instruction, row, model="target"):
    """The program of the peers that improve only an instruction."""
    return chat(model, instruction + context(row), row["text"], choices=JOB["labels"] or None)


def feedback(row, grade):
    if grade["score"] == 1:
        return "Correct."
    return f"Wrong. The correct answer is: {row['answer']}\n{grade['feedback']}".strip()


def by_schema(row):
    """In this order, an embedded model reads each schema once."""
    return row["schema"] or ""


def predict(answer, rows):
    """`answer(row, model)` for each row, or None where it fails."""

    def attempt(at):
        try:
            given = answer(rows[at], f"target.{at}")
        except Exception:  # noqa: BLE001 (a peer's failure costs it that example)
            traceback.print_exc()
            return None
        return given if isinstance(given, str) else None

    order = sorted(range(len(rows)), key=lambda at: by_schema(rows[at]))
    with ThreadPoolExecutor(JOB["at_once"]) as threads:
        given = dict(zip(order, threads.map(attempt, order), strict=True))
    return [given[at] for at in range(len(rows))]
