"""The command that makes a data set."""

from typing import Annotated

from typer import Argument, Context

import momha
from momha.cli import options as o
from momha.cli.output import print_answer


def synth(
    context: Context,
    description: Annotated[str, Argument(metavar="DESCRIPTION", help="The task: its inputs, and its answers.")],
    out: Annotated[str, o.text("--out", "FILE", "A new .jsonl file.")],
    count: Annotated[o.Count, o.text("--count", "N", "Rows to write. Default: 100.")] = None,
    labels: Annotated[o.Texts, o.text("--label", "NAME", "A label; repeatable. Default: free text.")] = None,
    model: o.ModelName = None,
    base_url: o.BaseUrl = None,
    headers: o.Headers = None,
    input_price: o.InputPrice = None,
    output_price: o.OutputPrice = None,
    check_model: Annotated[o.Text, o.text("--check-model", "NAME", "The checker. Default: --model, weakly.")] = None,
    check_base_url: Annotated[o.Text, o.text("--check-base-url", "URL", "The checker's endpoint.")] = None,
    check_input_price: Annotated[o.Amount, o.text("--check-input-price", "USD", "The checker's price.")] = None,
    check_output_price: Annotated[o.Amount, o.text("--check-output-price", "USD", "The checker's price.")] = None,
    max_tokens: o.MaxTokens = None,
    max_cost: o.MaxCost = None,
    concurrency: o.Concurrency = None,
    seed: Annotated[o.Count, o.text("--seed", "N", "Another seed gives other examples. Default: 0.")] = None,
    as_json: o.Json = False,
) -> None:
    """Have one model write examples from a description, and a second check them."""
    print_answer(momha.synth(**o.for_library(context.params)), as_json)
