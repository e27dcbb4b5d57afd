"""momha's own entrants in each contest: its search, and the plain harnesses that need none."""

from functools import partial
from pathlib import Path

import momha
from experiments import comparison_tables, frozen
from experiments.contests import CONTESTS, REPLY_TOKENS, budget_of, dataset_of, task_of
from experiments.sealed_search import cheapest_near_best, curve, described, search
from momha.config.roles import split_chain
from momha.kinds.render import named_harness
from momha.storage.run import Run
from momha.storage.settings import Settings

PLAIN = ("zero-shot", "chain-of-thought", "few-shot", "no-model")
NEAR = 0.02  # The entrant is the cheapest within this of the best on the search rows, as in a two-phase search.
_HARNESSES = Path(__file__).with_name("harnesses")


def steps(setting):
    for task in CONTESTS:
        yield f"peers/{task}/momha", partial(_search, setting, task)
    for task in CONTESTS:
        for system in ("momha", *PLAIN):
            yield f"test/{task}/{system}", partial(_test, setting, task, system)


def tables(setting):
    return comparison_tables.page(setting, PLAIN)


def _model(setting):
    return setting.reached(setting.model, reply_tokens=setting.scaled(REPLY_TOKENS))


def _search(setting, task):
    """momha's own budget leaves out cached calls. Here they count, so what comes after the budget is set aside."""
    step, budget, chain = f"peers/{task}/momha", budget_of(setting, task), split_chain(setting.proposer)
    most = setting.scaled(Settings().candidates)
    first = 1 if len(chain) == 1 else most  # A chain shares out the total, so it must know that from the start.
    run = search(setting, step, task_of(setting, task), chain, candidates=first, model=_model(setting))
    for wanted in range(first + 1, most + 1):
        if run.history.proposed() < wanted - 1 or curve(run)[-1]["tokens"] >= budget:
            break
        momha.resume(run.path, candidates=wanted, progress=False)
        run = Run(run.path)
    history, points = run.history, [point for point in curve(run) if point["tokens"] <= budget]
    best = cheapest_near_best(history, [point["id"] for point in points], NEAR)
    return {
        **described(history, best),
        "tokens": points[-1]["tokens"],
        "search_score": best.scores.accuracy,
        "proposals": len(points) - 1,
        "curve": [point | {"score": getattr(history.find(point["id"]).scores, "accuracy", None)} for point in points],
    }


def _source(setting, task, system):
    info = dataset_of(setting, task).info
    if system == "momha":
        return setting.kept(f"peers/{task}/momha")["source"]
    if system == "chain-of-thought":
        return (_HARNESSES / "chain_of_thought.py").read_text()
    if system == "no-model" and not info.labels:
        return (_HARNESSES / "nearest_query.py").read_text()
    return named_harness(system, info, None)


def _test(setting, task, system):
    source = _source(setting, task, system)
    return frozen.score(setting, f"test/{task}/{system}", source, task_of(setting, task), _model(setting))
