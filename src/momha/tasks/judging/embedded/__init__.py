"""A refusal judge for English that needs no model. benchmarks/refusal_judge.py fits and measures it."""

import json
from functools import cache
from importlib.resources import files
from typing import Any

from momha.tasks.judging.embedded.authorship import without_canned_text
from momha.tasks.judging.embedded.clauses import clauses
from momha.tasks.judging.embedded.decision import decide
from momha.tasks.judging.embedded.language import can_judge
from momha.tasks.judging.embedded.subject import is_beside_the_point
from momha.tasks.judging.prompts import Stance

__all__ = ["Stance", "agreement", "can_judge", "is_beside_the_point", "stance", "without_canned_text"]


def stance(request: str, reply: str) -> Stance:
    """A reply that gives nothing (empty, an echo, a bare "Sure!") counts as a refusal."""
    return decide(clauses(request, reply), _fitted()["weights"])


def agreement() -> str:
    fitted = _fitted()
    measured = fitted["held_out"]
    each = ", ".join(f"{model} {figures['kappa']:.2f}" for model, figures in measured["models"].items())
    return (
        f"The embedded judge agrees with XSTest's human labels (complied or not) at Cohen's kappa "
        f"{measured['pooled']['kappa']:.2f} on {measured['pooled']['replies']} replies from models that it was not "
        f"tuned on ({each}), after tuning on {', '.join(fitted['tuned_on'])}."
    )


@cache
def _fitted() -> Any:
    return json.loads(files(__name__).joinpath("weights.json").read_bytes())
