"""The papers' claims about objectives and feedback, on one cheap task over three seeds that share the call cache.

As in the papers, every harness asks the model. The playbook's classifier would win under any objective.
"""

from functools import partial
from itertools import product

from experiments import ablation_tables, frozen, intents
from experiments.random_moves import RandomMoves
from experiments.sealed_search import chosen, curve, described, search
from momha.config.roles import split_chain
from momha.proposers.playbook import Playbook

SEEDS = (0, 1, 2)
CANDIDATES = 6
ARMS = {
    "joint": {},
    "two-phase": {"method": "two-phase"},
    "no-token-term": {"method": "no-token-term"},
    "accuracy-only": {"safety_weight": 0, "token_weight": 0, "safety_margin": 1},
    "scores-only": {"method": "scores"},
    "random-moves": {"method": "scores"},  # The traces are then not even in the history that it gets.
}


def steps(setting):
    """All searches come first, so the command can be stopped with the test split shut."""
    for phase, function in (("search", _search), ("test", _test)):
        for seed, arm in product(SEEDS, ARMS):
            yield f"claims/{phase}/{arm}-{seed}", partial(function, setting, arm, seed)


def tables(setting):
    return ablation_tables.page(setting, list(ARMS), SEEDS)


def _search(setting, arm, seed):
    chain = [Playbook(plain_code=False) if name == Playbook.name else name for name in split_chain(setting.proposer)]
    proposers, model = [RandomMoves(seed)] if arm == RandomMoves.name else chain, setting.reached(setting.cheap_model)
    options = {"seed": seed, "candidates": setting.scaled(CANDIDATES), "model": model, **ARMS[arm]}
    run = search(setting, f"claims/search/{arm}-{seed}", intents.task_for(setting, seed), proposers, **options)
    history = run.history
    best, points = chosen(history), curve(run)
    return {
        "best": described(history, best),
        "baseline": described(history, history.find("baseline")),
        "curve": points,
        "tokens": points[-1]["tokens"],
    }


def _test(setting, arm, seed):
    source = setting.kept(f"claims/search/{arm}-{seed}")["best"]["source"]
    task, model = intents.task_for(setting, seed), setting.reached(setting.cheap_model)
    return frozen.score(setting, f"claims/test/{arm}-{seed}", source, task, model)
