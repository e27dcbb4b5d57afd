"""What the user's schema and the rows' values say of each field."""

import re
from typing import Any

from momha.base.errors import InputError
from momha.kit.records import without_null
from momha.kit.values import is_null
from momha.tasks.kinds.extract.comparing import infer_rule
from momha.tasks.kinds.extract.dates import read_dates
from momha.tasks.structured import strict_object

_BARE_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_DAY_COUNT = re.compile(r"[2-6]\d{4}(\.\d+)?")
_DAY_ORDER = {"date:dmy": " (03/04 is 3 April)", "date:mdy": " (03/04 is March 4)"}


def describe_fields(given: dict[str, Any], records: list[dict[str, Any]]) -> dict[str, Any]:
    """A schema that strict servers accept, a `guide` to it in words, and the `rules` for comparing values."""
    rules: dict[str, str] = {}
    schema = _object(given, records, "", rules)
    guide = "\n".join(f"- {name}: {_in_words(field)}" for name, field in schema["properties"].items())
    return {"schema": schema, "guide": guide, "rules": rules}


def _object(given: dict[str, Any], records: list[dict[str, Any]], prefix: str, rules: dict[str, str]) -> dict[str, Any]:
    """Strict servers want every field required, so an optional one may be null instead."""
    fields = {}
    for name, stated in (given.get("properties") or {name: {} for record in records for name in record}).items():
        values = [record.get(name) for record in records]
        field = _field(stated, values, prefix + name, rules)
        optional = name not in given.get("required", ()) or stated.get("nullable") or None in values
        fields[name] = {"anyOf": [field, {"type": "null"}]} if optional and field["type"] != "array" else field
    return strict_object(fields)


def _field(given: dict[str, Any], values: list[Any], path: str, rules: dict[str, str]) -> dict[str, Any]:
    values = [value for value in values if not is_null(value)]
    stated, hint = given.get("type"), ""
    if stated == "array" or (not stated and any(isinstance(value, list) for value in values)):
        items = [item for value in values for item in (value if isinstance(value, list) else [value])]
        field = {"type": "array", "items": _field(given.get("items", {}), items, path, rules)}
    elif stated == "object" or (not stated and any(isinstance(value, dict) for value in values)):
        field = _object(given, [value for value in values if isinstance(value, dict)], f"{path}.", rules)
    else:
        stated_rule = "date" if given.get("format") in ("date", "date-time") else stated
        _refuse_day_counts(path, values, stated_rule)
        rule = infer_rule(path, values, stated_rule)
        if values or stated_rule not in (None, "string"):  # Otherwise each wanted value speaks for itself.
            rules[path] = rule
        field = {"type": stated or _type(rule, values or given.get("enum", []))}
        field |= {"enum": given["enum"]} if "enum" in given else {}
        hint = _hint(rule, values) if field["type"] == "string" else ""
    description = " ".join(filter(None, [given.get("description"), hint]))
    return field | ({"description": description} if description else {})


def _refuse_day_counts(path: str, values: list[Any], stated_rule: str | None) -> None:
    """No model would write 45729 for a date, so the field would score 0 for no fault of a harness."""
    is_date = stated_rule == "date" or (stated_rule is None and re.search(r"(?<![a-z])date|Date", path))
    if is_date and values and all(_DAY_COUNT.fullmatch(str(value)) for value in values):
        raise InputError(
            f"The dates in {path!r}, such as {values[0]}, are a spreadsheet's day numbers. Format them as dates, and "
            "save the file again; or give the field a type with --schema."
        )


def _type(rule: str, values: list[Any]) -> str:
    """An amount with a currency or separators stays text, so that nothing of it is lost."""
    if rule == "boolean":
        return rule
    numbers = all(type(value) in (int, float) for value in values)
    bare = rule in ("number", "number:.") and all(_BARE_NUMBER.fullmatch(str(value)) for value in values)
    return "number" if values and (numbers or bare) else "string"


def _hint(rule: str, values: list[Any]) -> str:
    if rule.startswith("number"):
        return "An amount, as written."
    if not rule.startswith("date"):
        return ""
    meanings = [set(read_dates(value).values()) for value in values]
    if rule == "date" and any(len(dates) > 1 for dates in meanings):
        return "A date, as written."  # No other form of it could be told right.
    timed = any(date.hour or date.minute for dates in meanings for date in dates)
    return f"A date, as YYYY-MM-DD{' HH:MM:SS' * timed}{_DAY_ORDER.get(rule, '')}."


def _in_words(schema: dict[str, Any]) -> str:
    field = without_null(schema)
    if "enum" in field:
        form = f"one of {', '.join(map(str, field['enum']))}"
    elif field["type"] == "array":
        form = f"list of {_in_words(field['items'])}"
    elif field["type"] == "object":
        form = "{" + "; ".join(f"{name}: {_in_words(inner)}" for name, inner in field["properties"].items()) + "}"
    else:
        form = field["type"]
    return f"{form}. {field['description']}" if "description" in field else form
