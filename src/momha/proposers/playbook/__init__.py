"""The proposer that needs no model: it counts what the traces show, and makes the most promising move."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

from momha.evaluation.objectives import frontier
from momha.history.candidates import Candidate, History, Proposal
from momha.proposers.playbook.evidence import Evidence, TrainView
from momha.proposers.playbook.free_moves import FreeMove, free_moves
from momha.proposers.playbook.moves import Move, moves
from momha.tasks.kinds.classify.recipe import NO_MODEL, Recipe, baseline_recipe
from momha.tasks.kinds.classify.render import render

# After this many paid moves fail in a row, only moves that add no tokens are tried; after one more, none.
_PATIENCE = 2
# In points of reward: what a new place on the frontier is worth, and what halving the tokens is.
_FRONTIER_WORTH = 0.01
_HALVING_WORTH = 0.05


@dataclass(frozen=True)
class _Option:
    promise: float
    move: Move | FreeMove
    parent: str


class Playbook:
    name = "playbook"

    def __init__(self) -> None:
        self._train: TrainView | None = None

    async def propose(self, history: History) -> list[Proposal]:
        tried = {_recipe(candidate) for candidate in history.candidates}
        options = [option for option in self._options(history) if option.move.recipe not in tried]
        chosen = max(options, key=lambda option: option.promise, default=None)
        if chosen is None or chosen.promise <= 0:
            return []
        move = chosen.move
        source = render(move.recipe, history.info, history.source(history.candidates[0].id))
        memo = {"recipe": move.recipe.model_dump(exclude_defaults=True), "paid": isinstance(move, Move)}
        return [Proposal(name=move.name, source=source, hypothesis=move.hypothesis, parents=[chosen.parent], memo=memo)]

    def _options(self, history: History) -> Iterator[_Option]:
        failures = _failures_in_a_row(history)
        for seen in self._parents(history):
            for free in free_moves(seen):
                yield _Option(_free_promise(free, history), free, seen.id)
            for move in moves(seen):
                if failures < _PATIENCE + (move.more_tokens <= 0):
                    yield _Option(_promise(move, seen, history), move, seen.id)

    def _parents(self, history: History) -> Iterator[Evidence]:
        """The best harness that leaves every row to the model, and the best form of the user's own.

        Once a classifier answers most rows, the traces no longer show what the model gets wrong.
        """
        self._train = self._train or TrainView(history.info, history.train_rows(), history.search_rows())
        scores, lines = history.scores(), set()
        recipes = {candidate.id: _recipe(candidate) for candidate in history.candidates}
        for name in history.ranking():
            recipe = recipes[name]
            if recipe and not recipe.uses_classifier and recipe.own_harness not in lines:
                lines.add(recipe.own_harness)
                traces = list(history.traces(name).by_row().values())
                yield Evidence(name, recipe, scores[name], traces, self._train)


def _recipe(candidate: Candidate) -> Recipe | None:
    if candidate.proposer == Playbook.name:
        return Recipe(**candidate.memo["recipe"])
    if candidate.id.startswith("0000-"):
        return Recipe(own_harness=True) if candidate.memo.get("own") else baseline_recipe(candidate.memo["prompt"])
    return None


def _promise(move: Move, seen: Evidence, history: History) -> float:
    """The expected gain, discounted by what trying it costs."""
    growth = move.more_tokens / max(seen.scores.tokens, seen.train.example_tokens)
    gain = move.fixes / len(seen.traces) - history.weights.tokens * move.more_tokens
    return gain / (1 + growth) if growth > 0 else gain - 2 * growth * _HALVING_WORTH


def _free_promise(move: FreeMove, history: History) -> float:
    if move.recipe == NO_MODEL:
        return 1  # Always worth knowing, and it costs nothing.
    scores = history.scores()
    if move.name not in frontier({**scores, move.name: move.forecast}):
        return 0
    gain = history.weights.reward(move.forecast) - history.weights.reward(scores[history.best()])
    return _FRONTIER_WORTH + gain if gain >= 0 else _FRONTIER_WORTH * (1 + gain) / 2


def _failures_in_a_row(history: History) -> int:
    """How many of the latest paid moves did not beat their parent."""
    rewards = {candidate.id: candidate.reward for candidate in history.candidates if candidate.reward is not None}
    paid = [c for c in history.candidates if c.proposer == Playbook.name and c.memo["paid"] and c.id in rewards]
    return len(list(takewhile(lambda c: rewards[c.id] <= rewards[c.parents[0]], reversed(paid))))
