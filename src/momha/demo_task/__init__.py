"""`momha demo` and its bundled task: support requests to a hotel, model-written and model-labelled."""

from pathlib import Path
from typing import Any, Unpack

from momha.api.search import optimize
from momha.base.keywords import takes_options
from momha.options import DemoOptions
from momha.storage.results import Result

TASK = Path(__file__).with_name("momha.toml")


@takes_options
def demo(**options: Unpack[DemoOptions]) -> Result:
    """Run a whole search on the bundled task. By default it needs no key."""
    given: dict[str, Any] = dict(options)
    result: Result = optimize(TASK, **given)
    return result
