"""Runs a program of OpenEvolve's on some rows. Both come on stdin, and the predictions go to stdout."""

import json
import resource
import sys
from contextlib import redirect_stdout

from client import JOB, chat, context, predict

CPU_SECONDS_A_ROW, MOST_BYTES = 2, 2**32


def main():
    job = json.load(sys.stdin)
    for kind, most in {
        resource.RLIMIT_CPU: CPU_SECONDS_A_ROW * len(job["rows"]),
        resource.RLIMIT_AS: MOST_BYTES,
    }.items():
        resource.setrlimit(kind, (most, most))
    train, names = [{"text": row["text"], "answer": row["answer"]} for row in JOB["train"]], {}

    def answer(row, model):
        def llm(system_prompt, user_message):
            return chat(model, system_prompt, user_message, choices=JOB["labels"] or None)

        return names["answer"](row["text"], context(row), list(train), llm)

    with redirect_stdout(sys.stderr):
        exec(job["source"], names)
        given = predict(answer, job["rows"])
    print(json.dumps(given))


if __name__ == "__main__":
    main()
