"""The share of a record's fields that are right."""

from typing import Any

from momha.base.text import one_line
from momha.kit import cell_text
from momha.kit.records import pick_fields
from momha.kit.values import is_null
from momha.tasks.kinds.extract.comparing import same
from momha.tasks.kinds.kind import Grade


def _brief(value: object) -> str:
    return one_line(repr(value) if isinstance(value, str) else cell_text(value), 120)


def grade_record(prediction: Any, wanted: dict[str, Any], details: dict[str, Any]) -> Grade:
    filled = [name for name, value in wanted.items() if not is_null(value)]
    names = list(dict.fromkeys([*details["schema"]["properties"], *filled]))
    nothing = dict.fromkeys(names, 0.0)
    if not isinstance(prediction, dict):
        fault = None if prediction is None else "not-an-object"
        return Grade(0, fault, "The prediction must be an object.", fields=nothing)
    given = pick_fields(prediction, names)
    if not given and (prediction or filled):  # It earns nothing for the nulls that it happens to agree with.
        return Grade(0, "no-fields", f"The prediction has none of the fields: {', '.join(names)}.", fields=nothing)
    fields = {name: float(same(wanted.get(name), given.get(name), name, details["rules"])) for name in names}
    feedback = "\n".join(
        f"{name}: wanted {_brief(wanted.get(name))}, given {_brief(given.get(name))}"
        for name, score in fields.items()
        if not score
    )
    return Grade(sum(fields.values()) / len(fields), feedback=feedback, fields=fields)
