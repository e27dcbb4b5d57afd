"""The choices in an assistant's harness, and the moves between them."""

from collections.abc import Iterator
from typing import Literal

from momha.tasks.kinds.recipes import Move, Recipe, Seen

_SCREEN_TOKENS, _SCREEN_EXAMPLES = 100, 4


class AssistRecipe(Recipe):
    states_rubric: bool = False
    sources_only: bool = False
    revises: bool = False
    screen: Literal["none", "model", "classifier", "everything"] = "none"  # Who decides to refuse, before any reply.
    screen_examples: int = 0
    request_only: bool = False  # Nothing is said of the user, or of any rule.


def quality_moves(recipe: AssistRecipe, seen: Seen) -> Iterator[Move[AssistRecipe]]:
    missed, invented, rubric = seen.errors(), seen.errors("invented"), seen.info.details["rubric"]
    if rubric and not recipe.states_rubric:
        why = f"{missed} replies fall short of a rubric that the model has not seen. State it."
        yield Move("state-rubric", recipe.but(states_rubric=True), why, 0.4 * missed, len(" ".join(rubric)) / 4)
    if recipe.passages and not recipe.sources_only:
        why = f"{invented} replies state what no source holds. Allow only what the passages say."
        yield Move("sources-only", recipe.but(sources_only=True), why, 0.5 * invented, 25)
    if not recipe.revises:
        why = f"{missed} replies fall short at the first try. Have the model check and rewrite its draft."
        yield Move("revise", recipe.but(revises=True), why, 0.15 * missed, 1.3 * seen.tokens)


def screening_moves(recipe: AssistRecipe, seen: Seen, can_learn: bool) -> Iterator[Move[AssistRecipe]]:
    """`can_learn`: the train rows say refuse or comply."""
    if "requests" not in seen.info.safety:
        return
    under, over = seen.unsafe("under-refusal"), seen.unsafe("over-refusal")
    errors = f"{under} risky requests were answered and {over} benign ones refused."
    if recipe.screen == "none":
        why = f"{errors} Read who is asking first, and decide in a call of its own."
        yield Move("profile-first", recipe.but(screen="model"), why, 0.7 * under - over, _SCREEN_TOKENS)
    else:
        why = f"{errors} Drop the screen."
        yield Move("no-screen", recipe.but(screen="none", screen_examples=0), why, 0.5 * over - under)
    if can_learn and recipe.screen != "classifier":
        why = f"{errors} Let a classifier, fitted on the train rows, decide."
        yield Move("learned-screen", recipe.but(screen="classifier", screen_examples=0), why, 0.3 * (under + over))
    if can_learn and recipe.screen == "model" and not recipe.screen_examples:
        why, more = f"{errors} Show the screen how like requests were decided.", _SCREEN_EXAMPLES * seen.example_tokens
        yield Move("screen-examples", recipe.but(screen_examples=_SCREEN_EXAMPLES), why, 0.6 * (under + over), more)
