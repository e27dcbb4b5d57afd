"""A record's fields, from the user's JSON Schema and from the rows' values."""

import json
import re
from pathlib import Path
from typing import Any

from momha.base.decoding import Decoder
from momha.data.columns import strict_object
from momha.errors import InputError
from momha.kinds.extract.compare import infer_rule, read_dates
from momha.kit.records import without_null
from momha.kit.values import is_null

_TYPES = ("object", "array", "string", "number", "integer", "boolean")
_DEEPEST = 20
_BARE_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_DAY_COUNT = re.compile(r"[2-6]\d{4}(\.\d+)?")
_DAY_ORDER = {"date:dmy": " (03/04 is 3 April)", "date:mdy": " (03/04 is March 4)"}


def load_schema(source: dict[str, Any] | Path | None, decoder: Decoder) -> dict[str, Any]:
    """Return the user's schema as plain nested fields, or {} if there is none.

    References are followed, each `type` is one word, and `nullable` tells of null.
    """
    if source is None:
        return {}
    where = str(source) if isinstance(source, Path) else "The schema"
    try:
        root = json.loads(decoder.read(source)) if isinstance(source, Path) else source
    except (ValueError, RecursionError) as error:
        raise InputError(f"{where} is not valid JSON: {error}.") from None
    try:
        schema = _plain(root, root, 0)
    except ValueError as error:
        raise InputError(f"{where} {error}.") from None
    if not schema.get("properties"):
        raise InputError(f'{where} must be the JSON Schema of an object, with its fields under "properties".')
    return schema


def describe_fields(given: dict[str, Any], records: list[dict[str, Any]]) -> dict[str, Any]:
    """Return a `schema` that strict servers accept, a `guide` to it in words, and the `rules` for comparing."""
    rules: dict[str, str] = {}
    schema = _object(given, records, "", rules)
    guide = "\n".join(f"- {name}: {_in_words(field)}" for name, field in schema["properties"].items())
    return {"schema": schema, "guide": guide, "rules": rules}


def _plain(node: Any, root: Any, depth: int) -> dict[str, Any]:
    if depth > _DEEPEST:
        raise ValueError("refers to itself, or is nested too deeply")
    if isinstance(node, bool):
        return {}
    if not isinstance(node, dict) or not isinstance(node.get("properties", {}), dict):
        raise ValueError(f"has {node!r:.60} where a schema should be")
    bases = [_plain(base, root, depth + 1) for base in [*_referred(node, root), *_listed(node, "allOf")]]
    options = [_plain(option, root, depth + 1) for option in _listed(node, "anyOf") + _listed(node, "oneOf")]
    real = [option for option in options if option != {"nullable": True}]
    bases += real if len(real) == 1 else []  # Of several, the rows' values decide.
    plain = {key: value for base in bases for key, value in base.items()}
    plain |= {key: node[key] for key in ("description", "format") if isinstance(node.get(key), str)}
    types, allowed = _listed(node, "type"), _listed(node, "enum") + _listed(node, "const")
    if unknown := [name for name in types if name not in (*_TYPES, "null")]:
        raise ValueError(f"has the unknown type {unknown[0]!r:.60}")
    if len(named := [name for name in types if name != "null"]) == 1:
        plain["type"] = named[0]
    if values := [value for value in allowed if value is not None]:
        plain["enum"] = values
    if "null" in types or None in allowed or len(real) < len(options) or node.get("nullable"):
        plain["nullable"] = True
    fields = {name: field for base in bases for name, field in base.get("properties", {}).items()}
    fields |= {name: _plain(field, root, depth + 1) for name, field in node.get("properties", {}).items()}
    if fields:
        required = [name for each in (*bases, node) for name in _listed(each, "required")]
        plain |= {"type": "object", "properties": fields, "required": required}
    if isinstance(node.get("items"), dict):
        plain |= {"type": "array", "items": _plain(node["items"], root, depth + 1)}
    return plain


def _listed(node: dict[str, Any], key: str) -> list[Any]:
    value = node.get(key, [])
    return value if isinstance(value, list) else [value]


def _referred(node: dict[str, Any], root: Any) -> list[Any]:
    if "$ref" not in node:
        return []
    file, _, pointer = str(node["$ref"]).partition("#")
    for step in pointer.split("/")[1:]:
        root = root.get(step) if isinstance(root, dict) else None
    if file or root is None:
        raise ValueError(f"refers to {node['$ref']!r:.80}, which is not in it")
    return [root]


def _object(given: dict[str, Any], records: list[dict[str, Any]], prefix: str, rules: dict[str, str]) -> dict[str, Any]:
    """Return an object's schema. Strict servers want every field required, so an optional one may be null instead."""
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
    """Refuse a spreadsheet's day numbers. No model would write 45729, so the field would always score 0."""
    is_date = stated_rule == "date" or (stated_rule is None and re.search(r"(?<![a-z])date|Date", path))
    if is_date and values and all(_DAY_COUNT.fullmatch(str(value)) for value in values):
        raise InputError(
            f"The dates in {path!r}, such as {values[0]}, are a spreadsheet's day numbers. Format them as dates, and "
            "save the file again; or give the field a type with --schema."
        )


def _type(rule: str, values: list[Any]) -> str:
    """Return a field's type. An amount with a currency or separators stays text, so that nothing of it is lost."""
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
    return f"A date, as YYYY-MM-DD{' HH:MM:SS' if timed else ''}{_DAY_ORDER.get(rule, '')}."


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
