"""The base class of what users write, such as a task or a model: a wrong name or value gives one readable message."""

from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from momha.base.keywords import unknown_option
from momha.errors import InputError


class Validated(BaseModel):
    """Frozen settings that raise InputError for an unknown name or a wrong value."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise InputError(explain(error, type(self))) from None


def explain(error: ValidationError, owner: type[BaseModel]) -> str:
    """Describe the first problem. The value is left out, as it may be a secret."""
    problem = error.errors()[0]
    name = ".".join(str(part) for part in problem["loc"] if isinstance(part, int) or part.isidentifier())
    if problem["type"] == "extra_forbidden":
        return unknown_option(str(problem["loc"][-1]), list(owner.model_fields))
    if problem["type"] == "missing":
        return f"The setting {name!r} is missing."
    return f"Bad value for {name or owner.__name__!r}: {problem['msg'].removeprefix('Value error, ')}."
