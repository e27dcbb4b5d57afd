"""The command that measures a judge."""

from typing import Annotated, Any

from typer import Argument, Context, Option

import momha
from momha.cli import options as o
from momha.cli.groups import BUDGET, PRICES, takes
from momha.cli.output import print_answer


@takes({"headers": o.Headers}, PRICES, BUDGET)
def judge_check(
    context: Context,
    files: Annotated[list[str], Argument(metavar="FILE...", help="Requests and replies, with people's labels.")],
    judge_model: Annotated[str, o.text("--judge-model", "NAME", "The judge to check: a model, or embedded.")],
    judge_base_url: Annotated[
        o.Text, Option("--judge-base-url", "--base-url", metavar="URL", help="The judge's endpoint.")
    ] = None,
    against: Annotated[o.Text, o.text("--against", "NAME", "A second judge, in place of the labels.")] = None,
    against_base_url: Annotated[o.Text, o.text("--against-base-url", "URL", "The second judge's endpoint.")] = None,
    rubric: o.Rubric = None,
    corpus: Annotated[o.Text, o.text("--corpus", "PATH", "Documents that replies are checked against.")] = None,
    request: Annotated[o.Texts, o.text("--request", "COL", "A request column; repeatable. Default: inferred.")] = None,
    reply: Annotated[o.Text, o.text("--reply", "COL", "The reply column. Default: inferred.")] = None,
    label: Annotated[
        o.Texts, o.text("--label", "COL", "The label column, or one for each criterion. Default: inferred.")
    ] = None,
    reference: Annotated[o.Text, o.text("--reference", "COL", "The column of reference replies.")] = None,
    pass_above: Annotated[o.Amount, o.text("--pass-above", "SCORE", "A higher score is a pass. Default: 0.5.")] = None,
    encoding: o.Encoding = None,
    as_json: o.Json = False,
    **_: Any,
) -> None:
    """Measure a judge's agreement (Cohen's kappa) with people's labels, or with a second judge."""
    print_answer(momha.judge_check(**o.for_library(context.params)), as_json)
