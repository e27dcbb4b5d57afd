"""Where the method shows no traces, there is no evidence to count: moves are tried in a fixed order."""

from collections.abc import Iterator

from momha.tasks.kinds.classify.recipe import Recipe


def blind_moves(recipe: Recipe, can_learn: bool) -> Iterator[tuple[str, Recipe]]:
    if recipe.own_harness:
        yield "better-parsing", recipe.but(force_label=True)
    elif recipe.allowed == "anything":
        yield "constrained-choice", recipe.but(allowed="labels")
    if not can_learn:
        return
    if recipe.examples == "none":
        yield "nearest-examples", (Recipe() if recipe.own_harness else recipe).but(examples="nearest", count=3)
    else:
        yield "no-label-list", recipe.but(list_labels=False, allowed="shown")
        yield "more-examples", recipe.but(examples="nearest", count=recipe.count + 2)
        yield "covering-examples", recipe.but(examples="covering", count=5)
        yield "draft-verification", recipe.but(second_look="verify")
        yield "fewer-examples", recipe.but(count=max(recipe.count - 1, 1))
    yield "skip-when-sure", recipe.but(skip_from=0.7)
