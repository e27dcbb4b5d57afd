"""The commands that come before a search."""

from typing import Annotated, Any

from typer import Argument, Context, Exit

import momha
from momha.base.errors import InputError
from momha.cli import options as o
from momha.cli.groups import JUDGE, MODEL, PRICES, PROPOSER, TASK, takes
from momha.cli.output import print_answer

_OWN_DATA = {name: option for name, option in TASK.items() if name != "data_dir"}
_WRITTEN_MODEL = {"model": o.ModelName, "base_url": o.BaseUrl, **PRICES}


@takes(_OWN_DATA, _WRITTEN_MODEL)
def init(
    context: Context,
    file: Annotated[str, Argument(metavar="FILE", help="A data file, or a folder of JSON files.")],
    out: Annotated[o.Text, o.text("--out", "DIR", "Where to write them. Default: this folder.")] = None,
    as_json: o.Json = False,
    **_: Any,
) -> None:
    """Write a commented momha.toml and a starter harness for a data file."""
    print_answer(momha.init(**o.for_library(context.params)), as_json)


@takes(TASK, MODEL, JUDGE, PROPOSER)
def doctor(
    context: Context,
    task: Annotated[o.Text, Argument(metavar="[TASK]", help="Default: ./momha.toml, if it is there.")] = None,
    prompt: o.Prompt = None,
    trust: o.Trust = None,
    as_json: o.Json = False,
    **_: Any,
) -> None:
    """Check data, model, key, proposer and confinement, and show the first request.

    It makes one paid call of a few tokens to each hosted model, and downloads no model.
    """
    diagnosis = momha.doctor(**o.for_library(context.params))
    print_answer(diagnosis, as_json)
    if not diagnosis.ok:
        raise Exit(InputError.status)
