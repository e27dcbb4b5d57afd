"""The commands that put a result to use."""

import signal
import sys
from contextlib import suppress
from typing import Annotated, Any

from typer import Argument, Context, Exit, Option

import momha
from momha.base.errors import InputError, MomhaError
from momha.cli import options as o
from momha.cli.groups import BUDGET, ENDPOINT, PRICES, takes
from momha.cli.output import INTERRUPTED, print_answer

Shipped = Annotated[str, Argument(metavar="DIR", help="An export, or a run's best folder.")]
_Confined = Annotated[
    bool | None,
    Option("--confined/--unconfined", help="Unconfined, the harness runs with your rights.", show_default=False),
]
_LOADING = {**ENDPOINT, **PRICES, "tools": o.Tools, "databases": o.Databases, "confined": _Confined, "trust": o.Trust}


class _InterruptedError(MomhaError):
    status = INTERRUPTED


def export(
    context: Context,
    run: Annotated[str, Argument(metavar="RUN", help="A run's folder.")],
    folder: Annotated[str, Argument(metavar="DIR", help="A new or empty folder.")],
    id: Annotated[o.Text, o.text("--id", "ID", "A candidate's id, number or name. Default: the best.")] = None,
    min_accuracy: o.MinAccuracy = None,
    min_safety: o.MinSafety = None,
    max_example_tokens: o.MaxExampleTokens = None,
    safety_margin: Annotated[
        o.Amount, o.text("--safety-margin", "SHARE", "How far safety may be below the baseline's. Default: the run's.")
    ] = None,
    standalone: Annotated[bool, Option("--standalone", help="Let it run on your SDK client, without momha.")] = False,
    max_tokens: Annotated[
        o.Count, o.text("--max-tokens", "N", "Budget for embeddings that the call cache has lost. Default: 0.")
    ] = None,
    trust: o.Trust = None,
    as_json: o.Json = False,
) -> None:
    """Write one candidate as a folder to ship. It is chosen on search scores alone.

    One that tested worse than the baseline on accuracy or safety needs --id.
    """
    print_answer(momha.export(**o.for_library(context.params)), as_json)


@takes(_LOADING, BUDGET)
def predict(
    context: Context,
    folder: Shipped,
    file: Annotated[str, Argument(metavar="FILE", help="A data file with the harness's input columns.")],
    out: Annotated[str, o.text("--out", "FILE", "A new .csv, .tsv, .jsonl, .json, .xlsx or .parquet file.")],
    inputs: Annotated[
        o.Texts, o.text("--input", "NAME=COL", "Take an input from a column of another name; repeatable.")
    ] = None,
    encoding: o.Encoding = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the output file if it exists.")] = False,
    as_json: o.Json = False,
    **_: Any,
) -> None:
    """Write a file again with a prediction column. After a stop, the same command carries on.

    The exit status is 1 if most rows fail, or the provider refuses many.
    """
    from momha.deploy.predicting import NoAnswerError

    named = [each.partition("=") for each in inputs or ()]
    if not all(name and column for name, _, column in named):
        raise InputError("--input takes NAME=COL: the harness's input, and the file's column that holds it.")
    options = o.for_library(context.params)
    options["inputs"] = {name: column for name, _, column in named}
    try:
        predicted = momha.predict(**options)
    except NoAnswerError as error:
        predicted = error.predicted
    except KeyboardInterrupt:
        raise _InterruptedError("Interrupted. What was paid for is kept, and the same command carries on.") from None
    print_answer(predicted, as_json)
    if not predicted.ok:
        raise Exit(1)


@takes(_LOADING)
def serve(
    context: Context,
    folder: Shipped,
    host: Annotated[o.Text, o.text("--host", "ADDRESS", "Default: 127.0.0.1. Beyond loopback, needs a token.")] = None,
    port: Annotated[o.Count, o.text("--port", "N", "Default: 8000. 0 takes a free one.")] = None,
    token_env: Annotated[
        o.Text, o.text("--token-env", "NAME", "The variable that holds the token. Default: MOMHA_SERVE_TOKEN.")
    ] = None,
    max_request_kb: Annotated[o.Count, o.text("--max-request-kb", "N", "The largest request. Default: 1024.")] = None,
    idle_timeout: Annotated[
        o.Amount, o.text("--idle-timeout", "S", "Close a connection that is idle or slow for so long. Default: 20.")
    ] = None,
    concurrency: Annotated[o.Count, o.text("--concurrency", "N", "Examples and calls at once. Default: 64.")] = None,
    max_tokens: Annotated[o.Count, o.text("--max-tokens", "N", "Budget in paid tokens. Default: none.")] = None,
    max_cost: o.MaxCost = None,
    as_json: o.Json = False,
    **_: Any,
) -> None:
    """Answer requests, as an OpenAI-compatible endpoint and a plain JSON one."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), momha.serve(**o.for_library(context.params), wait=False) as server:
        print_answer(server.address, as_json)
        sys.stdout.flush()
        server.wait()
