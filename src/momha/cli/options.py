"""The options that several commands share. None means: not given, so momha.toml or the default decides."""

import re
from typing import Annotated, Any

from typer import Argument, Option

from momha.base.errors import InputError

_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600}


def _text(flag: str, metavar: str, help: str) -> Any:
    return Option(flag, metavar=metavar, help=help, show_default=False)


Text = str | None
Count = int | None
Amount = float | None

TaskPath = Annotated[str, Argument(metavar="TASK", help="A CSV or JSON Lines file, or a momha.toml.")]
RunPath = Annotated[str, Argument(metavar="RUN", help="A run's folder.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object on stdout.")]

Inputs = Annotated[list[str] | None, _text("--input", "COL", "An input column; repeatable. Default: inferred.")]
Target = Annotated[Text, _text("--target", "COL", "The answer column. Default: inferred.")]
Group = Annotated[Text, _text("--group", "COL", "Rows that share this column's value stay in one split.")]
Kind = Annotated[Text, _text("--kind", "KIND", "The kind of task: classify.")]
Description = Annotated[Text, _text("--description", "TEXT", "What the task is, in a sentence for the model.")]
Metric = Annotated[Text, _text("--metric", "NAME", "accuracy (default), macro-f1 or balanced-accuracy.")]
SearchFile = Annotated[Text, _text("--search", "FILE", "Your own search split.")]
TestFile = Annotated[Text, _text("--test", "FILE", "Your own test split.")]
TrainSize = Annotated[Count, _text("--train-size", "N", "Train rows. Default: all the rest.")]
SearchSize = Annotated[Count, _text("--search-size", "N", "Search rows. Default: 25%, at most 100.")]
TestSize = Annotated[Count, _text("--test-size", "N", "Test rows. Default: 35%, at most 300.")]

ModelName = Annotated[
    Text,
    _text(
        "--model",
        "NAME",
        "local/<hub id or path>, openai/<name>, azure/<deployment> or anthropic/<name>. Default: SmolLM2-360M, local.",
    ),
]
BaseUrl = Annotated[Text, _text("--base-url", "URL", "The model's endpoint.")]
Headers = Annotated[list[str] | None, _text("--header", "'NAME: VALUE'", "An extra HTTP header; repeatable.")]
InputPrice = Annotated[Amount, _text("--input-price", "USD", "For a million prompt tokens.")]
OutputPrice = Annotated[Amount, _text("--output-price", "USD", "For a million reply tokens.")]

Out = Annotated[Text, _text("--out", "RUN", "A new folder for the run. Default: runs/<task>-<time>.")]
Prompt = Annotated[Text, _text("--prompt", "FILE", "Make this prompt the baseline.")]
Harness = Annotated[Text, _text("--harness", "FILE", "Make this harness the baseline.")]
Proposer = Annotated[Text, _text("--proposer", "NAME", "Who writes the candidates: playbook.")]
Candidates = Annotated[Count, _text("--candidates", "N", "The most candidates after the baseline. Default: 10.")]
MaxTokens = Annotated[Count, _text("--max-tokens", "N", "Budget in paid tokens. Default: 3000000.")]
MaxCost = Annotated[Amount, _text("--max-cost", "USD", "Budget in dollars; needs known prices.")]
MaxTime = Annotated[Text, _text("--max-time", "TIME", "Budget in time, such as 600, 10m or 2h.")]
Concurrency = Annotated[Count, _text("--concurrency", "N", "Examples and calls at once. Default: 16.")]
Seed = Annotated[Count, _text("--seed", "N", "Seeds the harnesses' randomness. It never moves a row.")]
Timeout = Annotated[Amount, _text("--timeout", "S", "A harness's own seconds for one example. Default: 30.")]


def for_library(given: dict[str, Any]) -> dict[str, Any]:
    """A command's options as the Python API takes them."""
    options = {name: value for name, value in given.items() if value not in (None, (), []) and name != "as_json"}
    if "max_time" in options:
        found = re.fullmatch(r"(\d+(?:\.\d+)?)([smh]?)", options["max_time"])
        if not found:
            raise InputError("--max-time takes seconds, or a number with s, m or h, such as 10m.")
        options["max_time"] = float(found[1]) * _SECONDS[found[2]]
    if "headers" in options:
        pairs = [re.fullmatch(r"\s*([\w-]+)\s*[:=]\s*(.*?)\s*", header) for header in options["headers"]]
        if not all(pairs):
            raise InputError("--header takes the form 'Name: value'.")
        options["headers"] = {pair[1]: pair[2] for pair in pairs if pair}
    return options
