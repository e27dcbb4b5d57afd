"""The control for a proposer that reads traces: the playbook's moves that need no evidence, drawn by lot."""

import random

import momha
from experiments.sealed_search import ranked
from momha.kinds.classify.moves import ClassifyRecipe, blind_moves
from momha.kinds.render import render


class RandomMoves:
    name = "random-moves"

    def __init__(self, seed):
        self.seed = seed

    async def propose(self, history):
        tried = {history.source(candidate.id) for candidate in history.candidates}
        lot = random.Random(f"{self.seed} {len(history.candidates)}")
        for parent in ranked(history):
            moves = blind_moves(ClassifyRecipe(**parent.memo.get("recipe", {})), can_learn=True)
            offered = (_proposal(name, recipe, parent, history) for name, recipe in moves if not recipe.uses_classifier)
            if fresh := [proposal for proposal in offered if proposal.source not in tried]:
                return [lot.choice(fresh)]
        return []


def _proposal(name, recipe, parent, history):
    memo = {"recipe": recipe.model_dump(exclude_defaults=True)}
    return momha.Proposal(name=name, source=render(recipe, history.info), parents=[parent.id], memo=memo)
