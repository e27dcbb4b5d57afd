"""What an outside program cost: its tokens, dollars and errors, read from the JSON lines that it prints."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, Field, NonNegativeInt

from momha.models.budget import Budget, Charge
from momha.models.config import Model
from momha.models.prices import Price
from momha.storage.rounds import Round
from momha.storage.run import Run


class Usage(BaseModel):
    """A count of tokens. Input includes cached tokens, and output includes reasoning."""

    input_tokens: NonNegativeInt = 0
    cached_input_tokens: NonNegativeInt = 0
    output_tokens: NonNegativeInt = 0
    calls: NonNegativeInt = 1
    usd: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    model: str | None = None
    estimated: bool = False


@dataclass
class Report:
    """What a program said of its usage, and its last error."""

    usage: Usage | None = None
    error: str | None = None


def charge_round(run: Run, round: Round, budget: Budget, model: Model | None) -> str | None:
    """Charge what a round's transcript reports, once, and return the error that it reports."""
    if not (transcript := run.rounds.transcript(round)).exists():
        return None
    with transcript.open("rb") as lines:
        report = read_report(lines)
    if (usage := report.usage) and round.purpose not in budget.ledger.by_purpose:
        charge = Charge(
            role="proposer",
            purpose=round.purpose,
            model=usage.model or (model.name if model else round.proposer),
            usage_estimated=usage.estimated,
            usd=_usd(usage, round.proposer, model),
            **usage.model_dump(include={"input_tokens", "output_tokens", "calls"}),
        )
        budget.record(charge)
    round.spent = budget.ledger.by_purpose.get(round.purpose)
    return report.error


def price(proposer: str, model: Model | None, reported_name: str | None = None) -> Price:
    """Return the price of a program's model."""
    model = model or Model(proposer)
    name, provider = reported_name or model.name, "anthropic" if proposer == "claude" else "openai"
    return Price(model.model_copy(update={"name": name if "/" in name else f"{provider}/{name}"}))


def read_report(lines: Iterable[bytes]) -> Report:
    """Read the events of Claude Code, Codex, opencode, or any program that prints its usage."""
    final: list[Usage] = []  # Counts that add up.
    interim: dict[object, Usage] = {}  # All that there is if the program was stopped.
    model = error = None
    for event in _events(lines):
        with suppress(ValueError, TypeError, LookupError, AttributeError):
            match event:
                case {"type": "usage"}:  # Any program's own report.
                    final.append(Usage(**event))
                case {"type": "result", "usage": dict(usage)}:  # Claude Code
                    error = str(event.get("result") or event.get("subtype")) if event.get("is_error") else None
                    final.append(_claude_total(event, usage, len(interim)))
                case {"type": "assistant", "message": {"id": str(key), "usage": dict(usage), "model": str(name)}}:
                    if name != "<synthetic>":
                        interim[key], model = _claude(usage), name
                case {"type": "turn.completed", "usage": dict(usage)}:  # Codex
                    final.append(Usage(**usage))
                case {"payload": {"type": "token_count", "info": {"last_token_usage": dict(usage)} as info}}:
                    interim[str(info)] = Usage(**usage)  # It repeats a count that has not changed.
                case {"type": "turn_context", "payload": {"model": str(name)}}:
                    model = name
                case {"type": "step_finish", "part": {"tokens": dict(tokens)}}:  # opencode
                    final.append(_opencode(tokens, event["part"].get("cost")))
                case {"type": "turn.failed", "error": {"message": str(text)}}:
                    error = text
                case {"type": "error", "error": {"data": {"message": str(text)} as data}}:
                    error = f"HTTP {data['statusCode']}: {text}" if "statusCode" in data else text
    return Report(_total(final, list(interim.values()), model), error)


def _usd(usage: Usage, proposer: str, model: Model | None) -> float | None:
    """Return the cost by the user's prices, else as reported, else by the price list."""
    if usage.usd is not None and not (model and model.input_price is not None):
        return usage.usd
    return price(proposer, model, usage.model).usd(usage.input_tokens, usage.output_tokens, usage.cached_input_tokens)


def _events(lines: Iterable[bytes]) -> Iterator[Any]:
    """Yield the lines that are JSON objects."""
    for line in lines:
        if line.startswith(b"{"):
            with suppress(ValueError, RecursionError):
                yield json.loads(line)


def _total(final: list[Usage], interim: list[Usage], model: str | None) -> Usage | None:
    """Add up the final counts, or the interim ones if there are none."""
    if not (parts := final or interim):
        return None
    costs = [part.usd for part in parts if part.usd is not None]
    return Usage(
        input_tokens=sum(part.input_tokens for part in parts),
        cached_input_tokens=sum(part.cached_input_tokens for part in parts),
        output_tokens=sum(part.output_tokens for part in parts),
        calls=max(sum(part.calls for part in parts), len(interim)),
        usd=sum(costs) if len(costs) == len(parts) else None,
        model=parts[-1].model or model,
        estimated=not final,
    )


def _claude(usage: dict[str, Any]) -> Usage:
    """Read one of Claude Code's counts."""
    cached = usage.get("cache_read_input_tokens") or 0
    read = usage["input_tokens"] + cached + (usage.get("cache_creation_input_tokens") or 0)
    return Usage(input_tokens=read, cached_input_tokens=cached, output_tokens=usage["output_tokens"])


def _claude_total(result: dict[str, Any], usage: dict[str, Any], calls: int) -> Usage:
    """Read Claude Code's result. `usage` leaves out the calls to its side models, which `modelUsage` has."""
    total, models = _claude(usage), list((result.get("modelUsage") or {}).values())
    if models:
        total.cached_input_tokens = sum(each["cacheReadInputTokens"] for each in models)
        fresh = sum(each["inputTokens"] + each["cacheCreationInputTokens"] for each in models)
        total.input_tokens = fresh + total.cached_input_tokens
        total.output_tokens = sum(each["outputTokens"] for each in models)
    guessed = any(each.get("costBasis") == "unknown" for each in models)
    return Usage(**dict(total) | {"calls": calls, "usd": None if guessed else result.get("total_cost_usd")})


def _opencode(tokens: dict[str, Any], cost: float | None) -> Usage:
    """Read the count of one of opencode's steps."""
    cache = tokens["cache"]
    return Usage(
        input_tokens=tokens["input"] + cache["read"] + cache["write"],
        cached_input_tokens=cache["read"],
        output_tokens=tokens["output"] + tokens["reasoning"],
        usd=cost,
    )
