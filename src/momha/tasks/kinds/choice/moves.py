"""The choices in a multiple-choice harness, and the moves between them."""

from collections.abc import Iterator
from typing import Literal

from momha.tasks.kinds.recipes import Move, Recipe, Seen

_VOTES, _SURE, _REASONING_TOKENS = 3, 0.7, 150


class ChoiceRecipe(Recipe):
    reply: Literal["letter", "free", "reasoned"] = "letter"  # `free` leaves the form to the user's prompt.
    votes: int = 1
    second_look_below: float = 0


def choice_moves(recipe: ChoiceRecipe, seen: Seen) -> Iterator[Move[ChoiceRecipe]]:
    errors, rows = seen.errors(), len(seen.rows)
    if recipe.reply != "reasoned":
        why = f"{errors} errors come without a request for reasoning. Let the model reason before it chooses."
        yield Move("reasoning", recipe.but(reply="reasoned"), why, 0.3 * errors, _REASONING_TOKENS * recipe.votes)
    if recipe.reply != "letter":
        unread = seen.errors("truncated", "not-an-option")
        saved = min(_REASONING_TOKENS * recipe.votes, seen.tokens / 2) * (recipe.reply == "reasoned")
        why = f"{unread} wrong replies were cut off or gave no option. Allow only a letter."
        yield Move("letter-only", recipe.but(reply="letter"), why, 0.4 * unread - 0.02 * rows, -saved)
    if recipe.votes == 1:
        why = f"{errors} errors remain, and a model favours some positions. Vote over {_VOTES} orders of the options."
        yield Move("shuffled-vote", recipe.but(votes=_VOTES), why, 0.15 * errors, (_VOTES - 1) * seen.tokens)
    if not recipe.second_look_below:
        doubted = seen.doubted_errors(_SURE)
        share = sum((row.confidence or 0) < _SURE for row in seen.rows) / max(rows, 1)
        why = f"The model was less than {_SURE} sure on {doubted} of its errors. Have it think those over."
        more = share * (seen.tokens / recipe.votes + _REASONING_TOKENS)
        yield Move("second-look", recipe.but(second_look_below=_SURE), why, 0.25 * doubted, more)
