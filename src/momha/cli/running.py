"""The commands that run harnesses."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option

import momha
from momha.cli import options as o

if TYPE_CHECKING:
    from momha.history.result import Result


def demo(
    context: Context,
    out: o.Out = None,
    model: o.ModelName = None,
    base_url: o.BaseUrl = None,
    candidates: o.Candidates = None,
    max_tokens: o.MaxTokens = None,
    max_cost: o.MaxCost = None,
    max_time: o.MaxTime = None,
    concurrency: o.Concurrency = None,
    seed: o.Seed = None,
    as_json: o.Json = False,
) -> None:
    """Run a whole search on a bundled task, with no key."""
    _print_result(momha.demo(**o.for_library(context.params)), as_json)


def optimize(
    context: Context,
    task: o.TaskPath,
    out: o.Out = None,
    inputs: o.Inputs = None,
    target: o.Target = None,
    group: o.Group = None,
    kind: o.Kind = None,
    description: o.Description = None,
    metric: o.Metric = None,
    search: o.SearchFile = None,
    test: o.TestFile = None,
    train_size: o.TrainSize = None,
    search_size: o.SearchSize = None,
    test_size: o.TestSize = None,
    prompt: o.Prompt = None,
    harness: o.Harness = None,
    model: o.ModelName = None,
    base_url: o.BaseUrl = None,
    headers: o.Headers = None,
    input_price: o.InputPrice = None,
    output_price: o.OutputPrice = None,
    proposer: o.Proposer = None,
    candidates: o.Candidates = None,
    max_tokens: o.MaxTokens = None,
    max_cost: o.MaxCost = None,
    max_time: o.MaxTime = None,
    concurrency: o.Concurrency = None,
    seed: o.Seed = None,
    timeout: o.Timeout = None,
    as_json: o.Json = False,
) -> None:
    """Search for the best harness, and test it on held-out rows."""
    _print_result(momha.optimize(**o.for_library(context.params)), as_json)


def resume(
    context: Context,
    run: o.RunPath,
    candidates: o.Candidates = None,
    max_tokens: o.MaxTokens = None,
    max_cost: o.MaxCost = None,
    max_time: o.MaxTime = None,
    concurrency: o.Concurrency = None,
    base_url: o.BaseUrl = None,
    headers: o.Headers = None,
    as_json: o.Json = False,
) -> None:
    """Carry on with a run, with a larger budget if given.

    Candidates, tokens and dollars are totals for the whole run; by default they stay as they were.
    """
    _print_result(momha.resume(**o.for_library(context.params)), as_json)


def evaluate(
    context: Context,
    harness: Annotated[str, Argument(metavar="HARNESS", help="A harness file.")],
    task: o.TaskPath,
    split: Annotated[
        str, Option(metavar="NAME", help="search, test, or all: every row, learning from none.")
    ] = "search",
    inputs: o.Inputs = None,
    target: o.Target = None,
    group: o.Group = None,
    kind: o.Kind = None,
    description: o.Description = None,
    metric: o.Metric = None,
    search: o.SearchFile = None,
    test: o.TestFile = None,
    train_size: o.TrainSize = None,
    search_size: o.SearchSize = None,
    test_size: o.TestSize = None,
    model: o.ModelName = None,
    base_url: o.BaseUrl = None,
    headers: o.Headers = None,
    input_price: o.InputPrice = None,
    output_price: o.OutputPrice = None,
    max_tokens: o.MaxTokens = None,
    max_cost: o.MaxCost = None,
    max_time: o.MaxTime = None,
    concurrency: o.Concurrency = None,
    seed: o.Seed = None,
    timeout: o.Timeout = None,
    as_json: o.Json = False,
) -> None:
    """Score one harness file."""
    from momha.report import terminal

    scored = momha.evaluate(**o.for_library(context.params))
    lines = [
        f"{scored.examples} rows ({scored.split}): {terminal.axes(scored)}",
        *(f"Failure: {error}" for error in scored.errors),
        *scored.notes,
        f"Spent: {terminal.spend(scored.spent)}.",
    ]
    print(scored.model_dump_json(ensure_ascii=True) if as_json else terminal.plain("\n".join(lines)))


def _print_result(result: "Result", as_json: bool) -> None:
    from momha.report import terminal
    from momha.report.summary import summary

    if as_json:
        print(result.model_dump_json(ensure_ascii=True))
    else:
        terminal.console().print(summary(result))
