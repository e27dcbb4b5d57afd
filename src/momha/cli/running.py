"""The commands that run harnesses."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Exit, Option

import momha
from momha.base.text import plain
from momha.cli import options as o
from momha.cli.groups import BUDGET, CLUSTER, ENDPOINT, JUDGE, LIMITS, METHOD, MODEL, PROPOSER, RUNNING, TASK, takes
from momha.cli.output import print_answer

if TYPE_CHECKING:
    from momha.history.result import Result, Waiting


@takes(MODEL, PROPOSER, METHOD, BUDGET, RUNNING)
def demo(
    context: Context, out: o.Out = None, candidates: o.Candidates = None, as_json: o.Json = False, **_: Any
) -> None:
    """Run a whole search on a bundled task, with no key."""
    print_result(momha.demo(**o.for_library(context.params)), as_json)


@takes(TASK, MODEL, JUDGE, PROPOSER, METHOD, BUDGET, RUNNING, CLUSTER)
def optimize(
    context: Context,
    task: o.TaskPaths,
    out: o.Out = None,
    prompt: o.Prompt = None,
    harness: o.Harness = None,
    start_from: o.StartFrom = None,
    candidates: o.Candidates = None,
    trust: o.Trust = None,
    as_json: o.Json = False,
    **_: Any,
) -> None:
    """Search for the best harness, and test it on held-out rows."""
    print_result(momha.optimize(**o.for_library(context.params)), as_json)


@takes(BUDGET, ENDPOINT, {"judge_base_url": o.JudgeBaseUrl}, PROPOSER, CLUSTER)
def resume(
    context: Context,
    run: o.RunPath,
    candidates: o.Candidates = None,
    stored_rows: Annotated[bool, Option("--stored-rows", help="Go on although the data file has changed.")] = False,
    trust: o.Trust = None,
    as_json: o.Json = False,
    **_: Any,
) -> None:
    """Carry on with a run, with a larger budget if given.

    Candidates, tokens and dollars are totals for the whole run; by default they stay as they were.
    """
    print_result(momha.resume(**o.for_library(context.params)), as_json)


@takes(TASK, MODEL, JUDGE, LIMITS, BUDGET, RUNNING, CLUSTER)
def evaluate(
    context: Context,
    harness: Annotated[
        str, Argument(metavar="HARNESS", help="A harness file, a prompt file, an export, or a run's best folder.")
    ],
    task: o.TaskPath,
    split: Annotated[
        o.Text, o.text("--split", "NAME", "search, test or all. Default: search for a file, and all for an export.")
    ] = None,
    trust: o.Trust = None,
    as_json: o.Json = False,
    **_: Any,
) -> None:
    """Score a harness, a prompt or an export. The status is 1 if it misses a limit, or most of a gate's rows fail."""
    evaluated = momha.evaluate(**o.for_library(context.params))
    print_answer(evaluated, as_json)
    if evaluated.misses:
        raise Exit(1)


@takes(TASK)
def write_harness(
    context: Context,
    name: Annotated[str, Argument(metavar="NAME", help="Such as zero-shot or few-shot. Any other lists the names.")],
    task: o.TaskPath,
    out: Annotated[o.Text, o.text("--out", "FILE", "A new file. Default: stdout.")] = None,
    prompt: Annotated[o.Text, o.text("--prompt", "PROMPT", "Build it around this prompt: a file or text.")] = None,
    trust: o.Trust = None,
    as_json: o.Json = False,
    **_: Any,
) -> None:
    """Write one of the papers' harnesses, or a usual one, for a task."""
    print_answer(momha.harness(**o.for_library(context.params)), as_json)


def refresh(
    folder: Annotated[str, Argument(metavar="DIR", help="A run's best folder.")],
    corpus: Annotated[str, Argument(metavar="CORPUS", help="A file or a folder of documents.")],
    encoding: o.Encoding = None,
    tools: o.Tools = None,
    trust: o.Trust = None,
    as_json: o.Json = False,
) -> None:
    """Give a shipped harness new documents, without a new search."""
    print_answer(momha.refresh(folder, corpus, encoding=encoding, tools=tools, trust=bool(trust)), as_json)


def print_result(result: "Result | Waiting", as_json: bool) -> None:
    from momha.history.result import Waiting
    from momha.report.summary import next_steps, summary

    if as_json:
        print(result.model_dump_json(ensure_ascii=True))
    else:
        print(plain(next_steps(result) if isinstance(result, Waiting) else summary(result)))
