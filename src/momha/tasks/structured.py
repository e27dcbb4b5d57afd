"""Lists and objects: as a table holds them in text, and as a model is asked for them."""

import ast
import json
import warnings
from contextlib import suppress
from typing import Any

_LONGEST_LITERAL = 100_000


def decoded(cell: Any) -> Any:
    """The list or object that a cell spells in JSON, or as Python prints it. Any other cell stays as it is."""
    if isinstance(cell, str) and cell.lstrip().startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            return json.loads(cell, parse_constant=lambda _: None)
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if len(cell) <= _LONGEST_LITERAL:
                return json.loads(json.dumps(ast.literal_eval(cell.strip())), parse_constant=lambda _: None)
    return cell


def strict_object(fields: dict[str, Any]) -> dict[str, Any]:
    """The JSON Schema of an object with just these fields, in the form that strict servers want."""
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}
