"""The user's JSON Schema, reduced to plain nested fields."""

import json
from pathlib import Path
from typing import Any

from momha.base.decoding import Decoder
from momha.base.errors import InputError

_TYPES = ("object", "array", "string", "number", "integer", "boolean")
_DEEPEST = 20


def load_schema(source: dict[str, Any] | Path | None, decoder: Decoder) -> dict[str, Any]:
    """Empty without one. References are followed, each `type` is one word, and `nullable` tells of null."""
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
