"""The proposer that needs no model: it counts what the traces show, and makes the most promising move."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

from momha.evaluation.objectives import frontier
from momha.history.candidates import History, Proposal
from momha.models.config import chat_aliases
from momha.proposers.playbook.blind import blind_moves
from momha.proposers.playbook.evidence import Evidence, TrainView
from momha.proposers.playbook.free_moves import FreeMove, free_moves
from momha.proposers.playbook.general import moves_from, seen_of
from momha.proposers.playbook.moves import moves
from momha.proposers.playbook.proposals import NAME, proposal_of, recipe_of, without_model
from momha.tasks.kinds.classify.recipe import Recipe
from momha.tasks.kinds.recipes import Choices, Move
from momha.tasks.kinds.recipes import Recipe as GeneralRecipe
from momha.tasks.kinds.writing import baseline_recipe, no_model_recipe

# After this many paid moves fail in a row, only moves that add no tokens are tried; after one more, none.
_PATIENCE = 2
# In points of reward: what a new place on the frontier is worth, and what halving the tokens is.
_FRONTIER_WORTH = 0.01
_HALVING_WORTH = 0.05


@dataclass(frozen=True)
class _Option:
    promise: float
    move: Move[Any] | FreeMove
    parent: str


class Playbook:
    name = NAME

    def __init__(self, plain_code: bool = True) -> None:
        """Without `plain_code`, every harness asks the model on every row, as those in the papers do."""
        self._plain_code = plain_code
        self._train: TrainView | None = None

    def bar(self, history: History) -> Proposal | None:
        return without_model(history) if self._plain_code else None

    async def propose(self, history: History) -> list[Proposal]:
        method, bar = history.rules.method, self.bar(history)
        if bar and method.parents == "free":
            return [bar]
        tried = {recipe_of(candidate, history) for candidate in history.candidates}
        offered: list[_Option] = []
        if history.info.plain_labels:
            offered += self._options(history) if method.feedback == "traces" else _blind_options(history)
        if not history.info.plain_labels or len(chat_aliases(history.rules.models)) > 1:
            offered += _general_options(history)
        options = [option for option in offered if option.move.recipe not in tried and option.promise > 0]
        options = [option for option in options if self._plain_code or not _uses_classifier(option.move.recipe)]
        if method.parents == "best":
            # Nothing can be built on a best that a classifier answers for, so those moves come last.
            options = [option for option in options if option.parent == history.best()]
            options = [option for option in options if not _uses_classifier(option.move.recipe)] or options
        if not options:
            return [bar] if bar else []
        chosen = max(options, key=lambda option: option.promise)
        move = chosen.move
        guessed = "By estimated answers: " * (
            method.feedback == "traces" and not method.answers and history.info.plain_labels
        )
        why = guessed + move.hypothesis
        return [proposal_of(move.name, move.recipe, why, [chosen.parent], history, paid=isinstance(move, Move))]

    def _options(self, history: History) -> Iterator[_Option]:
        self._train = self._train or TrainView(history.info, history.train_rows(), history.search_rows())
        for name, recipe in _parents(history):
            traces = [self._train.with_answer(trace) for trace in history.traces(name).by_row().values()]
            own, probes = ([trace for trace in traces if bool(trace.probe) == wanted] for wanted in (False, True))
            seen = Evidence(name, recipe, history.measured()[name], own, probes, self._train)
            # A beaten parent ran on some rows only, which may be harder or easier than the rest.
            shift = history.rewards()[name] - history.rules.weights.reward(seen.scores)
            for free in free_moves(seen):
                forecast = free.forecast.model_copy(update={"accuracy": free.forecast.accuracy + shift})
                yield _Option(_free_promise(replace(free, forecast=forecast), history), free, name)
            yield from _weighed(moves(seen), name, self._train.example_tokens, history)


def _by_standing(history: History) -> list[str]:
    """The ranking, with each beaten candidate before the first that it would likely outscore."""
    order, rewards = history.ranking(), history.rewards()
    for name in [candidate.id for candidate in history.candidates if candidate.status == "beaten"]:
        order.insert(
            next((at for at, each in enumerate(order) if at and rewards[each] < rewards[name]), len(order)), name
        )
    return order


def _uses_classifier(recipe: Choices) -> bool:
    return isinstance(recipe, Recipe) and recipe.uses_classifier


def _weighed(offered: Iterator[Move[Any]], parent: str, example_tokens: float, history: History) -> Iterator[_Option]:
    """The expected gain of each move that is still wanted, discounted by what trying it costs."""
    failures, scores, rules = _failures_in_a_row(history), history.measured()[parent], history.rules
    most = rules.required.max_example_tokens
    for move in offered:
        too_long = most is not None and scores.tokens + move.more_tokens > most
        wanted = move.more_tokens < 0 or not (too_long or rules.least_accuracy is not None)
        if wanted and failures < _PATIENCE + (move.more_tokens <= 0):
            growth = move.more_tokens / max(scores.tokens, example_tokens)
            gain = move.fixes / scores.examples - rules.weights.tokens * move.more_tokens
            yield _Option(gain / (1 + growth) if growth > 0 else gain - 2 * growth * _HALVING_WORTH, move, parent)


def _general_options(history: History) -> Iterator[_Option]:
    recipes = {candidate.id: recipe_of(candidate, history) for candidate in history.candidates}
    baseline = history.candidates[0]
    recipes[baseline.id] = baseline_recipe(
        history.info, baseline.memo.get("prompt"), baseline.memo.get("template"), general=True
    )
    parent, recipe = next(
        (name, each)
        for name in _by_standing(history)
        if isinstance(each := recipes[name], GeneralRecipe) and each != no_model_recipe(history.info)
    )
    seen = seen_of(history, parent)
    if seen.rows:
        yield from _weighed(moves_from(recipe, seen), parent, seen.example_tokens, history)
    else:
        yield from (_blind(move.name, move.recipe, parent) for move in moves_from(recipe, seen))


def _blind(name: str, recipe: Choices, parent: str) -> _Option:
    return _Option(1, Move(name, recipe, "The next move in a fixed order, as no trace is shown.", 0), parent)


def _parents(history: History) -> Iterator[tuple[str, Recipe]]:
    """The best harness that leaves every row to the model, and the best form of the user's own.

    Once a classifier answers most rows, the traces no longer show what the model gets wrong.
    """
    recipes, lines = {candidate.id: recipe_of(candidate, history) for candidate in history.candidates}, set()
    for name in _by_standing(history):
        recipe = recipes[name]
        if isinstance(recipe, Recipe) and not recipe.uses_classifier and recipe.own_harness not in lines:
            lines.add(recipe.own_harness)
            yield name, recipe


def _blind_options(history: History) -> Iterator[_Option]:
    can_learn = bool(history.train_rows())
    for parent, recipe in _parents(history):
        for name, changed in blind_moves(recipe, can_learn):
            yield _blind(name, changed, parent)


def _free_promise(move: FreeMove, history: History) -> float:
    scores, weights = history.scores(), history.rules.weights
    if move.name not in frontier({**scores, move.name: move.forecast}):
        return 0
    gain = weights.reward(move.forecast) - weights.reward(scores[history.best()])
    return _FRONTIER_WORTH + gain if gain >= 0 else _FRONTIER_WORTH * (1 + gain) / 2


def _failures_in_a_row(history: History) -> int:
    """How many of the latest paid moves did not beat their parent."""
    rewards = history.rewards()
    ours = [c for c in history.candidates if c.proposer == Playbook.name and c.memo["paid"]]
    paid = [c for c in ours if c.id in rewards or c.gate in ("screening", "reward floor")]
    return len(list(takewhile(lambda c: c.id not in rewards or rewards[c.id] <= rewards[c.parents[0]], reversed(paid))))
