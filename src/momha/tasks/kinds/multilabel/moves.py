"""The choices in a harness for sets of labels, and the moves between them."""

from collections.abc import Iterator
from typing import Literal

from momha.tasks.kinds.recipes import BYTES_A_TOKEN, Move, Recipe, Seen

_PRIMED, _WITNESSES, _EXCERPT = 8, 2, 400


class SetRecipe(Recipe):
    constrained: bool = False  # The reply is JSON that can hold only listed labels.
    lean: Literal["fewer", "more"] | None = None
    primed: bool = False  # The nearest examples are chosen to cover the labels.
    witnesses: int = 0  # Check the draft against so many examples for it, and as many against it.
    example_characters: int | None = None
    no_model: bool = False  # The nearest train rows vote, and no other choice applies.

    @property
    def retrieves(self) -> bool:
        return bool(self.examples) and self.pick == "nearest"


def set_moves(recipe: SetRecipe, seen: Seen) -> Iterator[Move[SetRecipe]]:
    errors, each = seen.errors(), seen.example_tokens
    if all(part.labels for part in seen.info.each_part()) and not recipe.constrained:
        astray = seen.errors("not-a-label", "truncated")
        why = f"{astray} replies were cut off or held a label that is not listed. Allow only listed labels."
        yield Move("listed-labels", recipe.but(constrained=True), why, 0.4 * astray + 0.05 * errors)
    many, few = seen.errors("too-many"), seen.errors("too-few")
    for lean, excess in (("fewer", many - few), ("more", few - many)):
        if recipe.lean != lean:
            why = f"{many} answers had too many labels, and {few} too few. Ask for {lean}."
            yield Move(f"{lean}-labels", recipe.but(lean=lean), why, 0.15 * excess, 12)
    if not recipe.retrieves:
        return
    if not recipe.primed:
        count = max(recipe.examples, _PRIMED)
        why = f"{errors} errors remain, and the nearest examples may all share a label. Show {count} that differ."
        changed = recipe.but(primed=True, examples=count)
        yield Move("label-primed", changed, why, 0.12 * errors, (count - recipe.examples) * each)
    if not recipe.witnesses:
        why = f"{errors} errors remain. Check each draft against examples that share its labels, and some that do not."
        more = seen.tokens + 2 * _WITNESSES * each
        yield Move("verify-draft", recipe.but(witnesses=_WITNESSES), why, 0.12 * errors, more)
    if not recipe.example_characters and (spare := each - _EXCERPT / BYTES_A_TOKEN) > each / 3:
        why = f"An example takes about {each:.0f} tokens. Show only its first {_EXCERPT} characters."
        fixes = seen.errors("context", "tokens") - 0.02 * len(seen.rows)
        yield Move("shorter-examples", recipe.but(example_characters=_EXCERPT), why, fixes, -spare * recipe.examples)
