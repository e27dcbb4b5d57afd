"""From a recipe to a proposal, and from a candidate back to its recipe."""

from momha.history.candidates import IMPORTED, Candidate, History, Proposal
from momha.tasks import kinds
from momha.tasks.kinds.classify.recipe import Recipe
from momha.tasks.kinds.recipes import Choices
from momha.tasks.kinds.recipes import Recipe as GeneralRecipe
from momha.tasks.kinds.writing import baseline_recipe, no_model_recipe, source_of

NAME = "playbook"


def proposal_of(name: str, recipe: Choices, why: str, parents: list[str], history: History, paid: bool) -> Proposal:
    source = source_of(recipe, history.info, history.source(history.candidates[0].id))
    memo = {"recipe": recipe.model_dump(exclude_defaults=True), "paid": paid}
    memo |= {"general": True} if isinstance(recipe, GeneralRecipe) else {}
    return Proposal(name=name, source=source, hypothesis=why, parents=parents, memo=memo)


def recipe_of(candidate: Candidate, history: History) -> Choices | None:
    is_plain = history.info.plain_labels and not candidate.memo.get("general")
    form = Recipe if is_plain else kinds.get(history.info.kind).recipe
    if candidate.proposer in (NAME, IMPORTED) and "recipe" in candidate.memo:
        return form(**candidate.memo["recipe"])
    if not candidate.id.startswith("0000-"):
        return None
    if candidate.memo.get("own") and form is Recipe:
        return Recipe(own_harness=True)
    return baseline_recipe(history.info, candidate.memo.get("prompt"), candidate.memo.get("template"))


def without_model(history: History) -> Proposal | None:
    """The harness that only learns from the train rows, if the task has one and it is still to be tried."""
    recipe = no_model_recipe(history.info)
    if not recipe or any(recipe_of(each, history) == recipe for each in history.candidates) or not history.train_rows():
        return None
    why = "Plain code that learns from the train rows costs no tokens, and is the bar for any model call."
    parents = [history.candidates[0].id] if history.rules.method.parents == "free" else []
    return proposal_of("no-model", recipe, why, parents, history, paid=False)
