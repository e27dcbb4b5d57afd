"""Routed retrieval against plain BM25 and none: three fixed harnesses, each scored once on MATH-500."""

from functools import cache, partial

import momha
from experiments import frozen
from experiments.cells import gain, share, short_name, table
from experiments.scaling import lifted
from momha.base.files import digest
from momha.config import Config
from momha.evaluation.statistics import compare, spreads_of

HARNESSES = {"none": "zero-shot", "bm25": "bm25", "routed": "four-route-bm25"}
ROWS = 30
# Reading the retrieved problems is most of the time. A larger scale lifts both caps.
REPLY_TOKENS, SOLVED_CHARACTERS = 256, 400


def steps(setting):
    for arm in HARNESSES:
        yield f"maths/{arm}", partial(_score, setting, arm)


def _score(setting, arm):
    source = momha.harness(HARNESSES[arm], _benchmark(setting)).source
    model = setting.reached(setting.model, reply_tokens=lifted(setting, REPLY_TOKENS))
    return frozen.score(setting, f"maths/{arm}", source, _easiest(setting), model, split="all")


@cache
def _benchmark(setting):
    """Long solved problems are left out whole: a solution that is cut short would teach the model to give no answer."""
    (task,) = Config.of("bench:math500", {"data_dir": setting.data}).tasks
    short = [
        each for each in task.corpus if len(each["problem"] + each["solution"]) <= lifted(setting, SOLVED_CHARACTERS)
    ]
    return momha.Task(**dict(task) | {"corpus": short})


def _easiest(setting):
    """By level, and within a level by hash. Those with a drawing come last."""
    task = _benchmark(setting)
    ordered = sorted(task.data, key=lambda each: ("[asy]" in each["problem"], each["level"], digest(each["problem"])))
    return momha.Task(**dict(task) | {"data": ordered[: setting.scaled(ROWS)]})


def tables(setting):
    done = {arm: found for arm in HARNESSES if (found := setting.kept(f"maths/{arm}"))}
    if not done:
        return ""
    task = _easiest(setting)
    dataset = Config.of(task, {}).dataset(whole=True)
    traces = {arm: frozen.traces_of(setting, f"maths/{arm}", dataset.test) for arm in done}

    def over(other, arm):
        is_later = other in done and list(done).index(arm) > list(done).index(other)
        return gain(compare(traces[other], traces[arm], dataset.test, dataset.info)) if is_later else ""

    rows = [
        [
            f"{arm}: `{HARNESSES[arm]}`",
            share(spreads_of(traces[arm], dataset.test, dataset.info)["accuracy"]),
            *(over("none", arm), over("bm25", arm)),
            *(found["faults"].get("truncated", 0), f"{found['tokens']:.0f}", f"{found['all_tokens']:,}"),
        ]
        for arm, found in done.items()
    ]
    header = ["Retrieval", "Accuracy", "Over none", "Over BM25", "Cut off", "Tokens an example", "Tokens in all"]
    routes = [note["subject"] for trace in traces.get("routed", ()) for note in trace.notes if "subject" in note]
    routed = f" Of the problems, {routes.count('default')} take the default route." if routes else ""
    return (
        f"{short_name(setting.model)} on the {len(dataset.test)} easiest problems of MATH-500 (up to level "
        f"{max(each['level'] for each in task.data)}), with no search. A reply is cut off at "
        f"{lifted(setting, REPLY_TOKENS)} tokens, and then scores 0. The corpus is the {len(task.corpus):,} "
        f"solved problems from MATH's train split that have at most {lifted(setting, SOLVED_CHARACTERS):,} characters, "
        f"which leaves the routes fewer hard ones to prefer.{routed} "
        f"Gains are in points, with exact paired intervals.\n\n{table(header, rows)}"
    )
