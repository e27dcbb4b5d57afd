"""The command that runs a run's harnesses on other models and data sets."""

from typing import Annotated, Any

from typer import Context

import momha
from momha.cli import options as o
from momha.cli.groups import BUDGET, CLUSTER, ENDPOINT, JUDGE, PRICES, TASK, takes
from momha.cli.output import print_answer

_SIZE = {"test_size": Annotated[o.Count, o.text("--test-size", "N", "Test rows of each data set, the run's own too.")]}
_JUDGE = {
    "judge_model": Annotated[o.Text, o.text("--judge-model", "NAME", "A model, or embedded. Default: the run's.")]
}


@takes(ENDPOINT, PRICES, JUDGE | _JUDGE, TASK | _SIZE, BUDGET, {"timeout": o.Timeout}, CLUSTER)
def transfer(
    context: Context,
    run: o.RunPath,
    model: Annotated[o.Texts, o.text("--model", "NAME", "A model to run on; repeatable. Default: the run's.")] = None,
    tasks: Annotated[
        o.Texts,
        o.text("--task", "TASK", "A data set of the run's kind; repeatable. Default: own, the run's test split."),
    ] = None,
    harnesses: Annotated[
        o.Texts,
        o.text("--harness", "ID", "A candidate, beside the baseline; repeatable. Default: the tested finalists."),
    ] = None,
    trust: o.Trust = None,
    as_json: o.Json = False,
    **_: Any,
) -> None:
    """Score a finished run's harnesses, unchanged, on other models and data sets."""
    options = o.for_library(context.params)
    print_answer(momha.transfer(models=options.pop("model", ()), **options), as_json)
