"""The choices in a harness that judges claims, and the moves between them."""

import re
from collections.abc import Iterator
from typing import Literal

from momha.tasks.kinds.recipes import Move, Recipe, Seen

SURE = 0.9
_REASONING_TOKENS = 100
_ESCAPED_BRACKET = re.compile(r"-[LR][RSC]B-")


class VerifyRecipe(Recipe):
    reply: Literal["verdict", "free", "reasoned"] = "verdict"  # `free` leaves the form to the user's prompt.
    second_look_below: float = 0
    tidy: bool = False  # A tokeniser's names for brackets become brackets again.


def verify_moves(recipe: VerifyRecipe, seen: Seen) -> Iterator[Move[VerifyRecipe]]:
    errors, rows, reasoned = seen.errors(), len(seen.rows), recipe.reply == "reasoned"
    if not reasoned:
        why = f"{errors} errors come without a request for reasoning. Have the model check each part of the claim."
        yield Move("reasoning", recipe.but(reply="reasoned"), why, 0.25 * errors, seen.tokens + 2 * _REASONING_TOKENS)
    if recipe.reply != "verdict":
        unread = seen.errors("truncated", "not-a-label")
        why = f"{unread} wrong replies were cut off or gave no verdict. Allow only a verdict."
        fixes = 0.5 * unread - 0.02 * rows
        yield Move("verdict-only", recipe.but(reply="verdict"), why, fixes, -0.6 * seen.tokens * reasoned)
    if not recipe.second_look_below:
        doubted = seen.doubted_errors(SURE)
        share = sum((row.confidence or 0) < SURE for row in seen.rows) / max(rows, 1)
        why = f"The model was less than {SURE} sure on {doubted} of its errors. Verify the draft there."
        more = share * 2 * (seen.tokens + _REASONING_TOKENS)
        yield Move("gated-verification", recipe.but(second_look_below=SURE), why, 0.25 * doubted, more)
    if not recipe.tidy:
        escaped = seen.errors(where=lambda row: _ESCAPED_BRACKET.search(str(row.inputs)))
        why = f"{escaped} errors are on text with brackets written as -LRB- and the like. Restore the brackets."
        yield Move("tidy-brackets", recipe.but(tidy=True), why, 0.1 * escaped)
