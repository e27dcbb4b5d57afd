"""The choices in a terminal agent, and the moves between them."""

from collections.abc import Iterator
from typing import Literal, Self

from pydantic import model_validator

from momha.base.errors import InputError
from momha.tasks.kinds.recipes import Move, Recipe, Seen

TURNS = 60
_SNAPSHOT_TOKENS, _PLAN_TOKENS = 150, 100
_LEAST_OUTPUT, _LEAST_CONTEXT = 2000, 12_000


class TerminalRecipe(Recipe):
    commands: Literal["tools", "text"] = "tools"
    turns: int = TURNS
    output_characters: int = 30_000
    context_characters: int = 100_000
    checklist: bool = True
    bootstrap: bool = False
    plans: bool = False
    stops_repeats: bool = False

    @model_validator(mode="after")
    def _needs_no_answers(self) -> Self:
        if self.examples or self.lessons:
            raise InputError("A terminal task has no answers to learn from. Name zero-shot or environment-bootstrap.")
        return self


def terminal_moves(recipe: TerminalRecipe, seen: Seen) -> Iterator[Move[TerminalRecipe]]:
    errors, rows = seen.errors(), max(len(seen.rows), 1)

    def noted(name: str) -> list[int]:
        return [count for row in seen.rows if isinstance(count := row.notes.get(name), int)]

    def failed_with(name: str) -> int:
        return seen.errors(where=lambda row: row.notes.get(name))

    turns = max(sum(noted("turns")) / rows, 1)
    if not recipe.bootstrap:
        why = f"{errors} tasks fail, and each starts blind. Put a snapshot of the machine into the first prompt."
        yield Move("environment-bootstrap", recipe.but(bootstrap=True), why, 0.4 * errors, _SNAPSHOT_TOKENS * turns)
    if recipe.commands == "tools":
        idle = seen.errors(where=lambda row: row.notes.get("commands") == 0)
        why = f"In {idle} failed tasks the model ran no command. Ask for commands in plain text."
        yield Move("plain-text-commands", recipe.but(commands="text"), why, 0.6 * idle)
    if not recipe.plans:
        why = f"{errors} tasks fail. Have the model list the requirements before its first command."
        yield Move("plan-first", recipe.but(plans=True), why, 0.1 * errors, _PLAN_TOKENS * turns)
    if not recipe.stops_repeats:
        why = f"{sum(noted('repeats'))} commands repeat the last one, with the same output. Warn once, then stop."
        saved = seen.tokens / turns * sum(noted("repeats")) / rows
        yield Move("stop-repeats", recipe.but(stops_repeats=True), why, 0.2 * failed_with("repeats"), -saved / 2)
    if recipe.turns == seen.info.details.get("turns", TURNS):
        cut = failed_with("out_of_turns")
        why = f"{cut} failed tasks ran out of turns. Allow twice as many."
        yield Move("more-turns", recipe.but(turns=2 * recipe.turns), why, 0.15 * cut, 2 * seen.tokens * cut / rows)
    if recipe.checklist:
        heeded = sum(row.score == 1 and bool(row.notes.get("after_checklist")) for row in seen.rows)
        why = f"The checklist costs a turn, and {heeded} solved tasks ran a command after it. Drop it."
        yield Move("no-checklist", recipe.but(checklist=False), why, -0.5 * heeded, -seen.tokens / turns)
    cap, window = recipe.output_characters // 4, recipe.context_characters // 2
    if cap >= _LEAST_OUTPUT:
        long = sum(size > cap for size in noted("longest_output"))
        why = f"In {long} tasks an output of over {cap:,} characters is read again in each turn. Cut it there."
        yield Move("shorter-output", recipe.but(output_characters=cap), why, 0, -0.3 * seen.tokens * long / rows)
    if window >= _LEAST_CONTEXT:
        long = sum(size > window for size in noted("longest_prompt"))
        why = f"In {long} tasks the prompt grew past {window:,} characters. Drop old turns from there on."
        smaller = recipe.but(context_characters=window)
        yield Move("shorter-context", smaller, why, 0.3 * seen.errors("tokens"), -0.3 * seen.tokens * long / rows)
