"""OpenEvolve evolves a short program that can call the model and read the train rows. This is also its evaluator."""

import json
import subprocess
import sys
from pathlib import Path

from client import JOB, PATIENCE, URL, feedback, score
from openevolve import run_evolution
from openevolve.config import Config
from openevolve.controller import EvolutionFailedError
from openevolve.evaluation_result import EvaluationResult

SEED = f"""def answer(text, context, train, llm):
    instruction = {json.dumps(JOB["instruction"])}
    return llm(instruction + context, text)"""

CONTEXT, REPLY = ("the list of labels", "one label") if JOB["labels"] else ("the database's schema", "a SQL query")
BRIEF = f"""You improve a Python function, so that it answers more inputs correctly. Task: {JOB["instruction"]}
In answer(text, context, train, llm), `text` is the input, and `context` is a string with {CONTEXT}. \
`train` is a list of solved examples, each a dict with the keys "text" and "answer". \
llm(system_prompt, user_message) asks a language model and returns {REPLY}. The function must return {REPLY}.
You may change the prompt, show the model similar solved examples, or change the logic. Use the standard library."""
# With OpenEvolve's own template, a small model returns the program unchanged or writes until it is cut off.
SHORT_TEMPLATE = """{artifacts}

This function scores {fitness_score} of 1:
```python
{current_program}
```

Write a different, better version of `answer`, with the same four arguments. For example, improve the instruction, \
or add a few examples from `train` to the prompt. It must still end by returning the result of `llm`. \
Reply with one ```python block of at most 10 lines."""
_MISTAKES_SHOWN, _LONGEST_ERROR = 2, 300


def search():
    patient = {"timeout": PATIENCE}
    config = {
        "max_iterations": JOB["proposals"],
        "language": "python",
        "llm": {"api_base": URL, "api_key": "none", "models": [{"name": "reflection"}], "retries": 0, **patient},
        "prompt": {"system_message": BRIEF},
        "evaluator": {"cascade_evaluation": False, **patient},
    }
    if not JOB["full_strength"]:  # A small model cannot write exact diffs, and is slow to read other programs.
        config["diff_based_evolution"] = False
        config["prompt"]["template_dir"] = str(Path.cwd())
        Path("full_rewrite_user.txt").write_text(SHORT_TEMPLATE)
    Path("seed.py").write_text(SEED)
    try:
        return {"program": run_evolution("seed.py", __file__, Config.from_dict(config)).best_code}
    except EvolutionFailedError as error:  # No reply held a new program.
        print(error)
        return {"program": SEED}


def evaluate(path):
    rows = JOB["search"]
    given, errors = _run(Path(path).read_text(), rows)
    scored = score(rows, given)
    mistakes = [
        f"Input: {row['text']}\nOutput: {output}\n{feedback(row, grade)}"
        for row, output, grade in zip(rows, given, scored["grades"], strict=True)
        if grade["score"] < 1
    ]
    shown = {"mistakes": "\n\n".join(mistakes[:_MISTAKES_SHOWN]), "stderr": errors[-_LONGEST_ERROR:]}
    return EvaluationResult({"combined_score": scored["metric"]}, {name: text for name, text in shown.items() if text})


def predictions(program, rows):
    return _run(program, rows)[0]


def _run(source, rows):
    """In a process of its own, as OpenEvolve cannot end a program that never returns."""
    job = json.dumps({"source": source, "rows": rows})
    line = [sys.executable, Path(__file__).with_name("evolved_program.py")]
    done = subprocess.run(line, input=job, capture_output=True, text=True)
    print(done.stderr[-_LONGEST_ERROR:], end="", file=sys.stderr)
    return [None] * len(rows) if done.returncode else json.loads(done.stdout), done.stderr
