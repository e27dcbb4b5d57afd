"""The named methods. Each is a few changes to the default, so they combine: `momha,no-token-term`."""

import re
from typing import Any

from momha.base.errors import InputError
from momha.history.method import Method

_ACCURACY_ONLY = {"safety": 0.0, "tokens": 0.0, "usd": 0.0}
_OWN_GATES = {"race": False, "settle": False, "patience": 0}

METHODS: dict[str, dict[str, Any]] = {
    "default": {},
    "momha": {"parents": "best", "per_round": 1, "screening": {}, "answers": False, **_OWN_GATES},
    "meta-harness": {
        "parents": "free",
        "per_round": 3,
        "acceptance": "frontier",
        "weights": _ACCURACY_ONLY,
        "without_skills": ["safety"],
        **_OWN_GATES,
    },
    "two-phase": {"tolerance": 0.02, "acceptance": "reward", "weights": _ACCURACY_ONLY},
    "no-safety-skill": {"without_skills": ["safety"]},
    "no-token-term": {"weights": {"tokens": 0.0, "usd": 0.0}},
    "no-skills": {"without_skills": ["general", "kind", "safety"]},
    **{level: {"feedback": level} for level in ("scalar", "scores", "summaries", "traces")},
}


def method_from(given: object, **changes: Any) -> Method:
    """From names, or from a table whose `name` is the start and whose other keys change it."""
    table = dict(given) if isinstance(given, dict) else {"name": given}
    names = [name for name in re.split(r"[,+\s]+", str(table.pop("name", "default")).lower()) if name]
    fields: dict[str, Any] = {}
    for name in names:
        if name not in METHODS:
            raise InputError(f"Unknown method {name!r}. Known: {', '.join(METHODS)}.")
        for key, value in METHODS[name].items():
            if key == "without_skills":
                fields[key] = sorted({*fields.get(key, ()), *value})
            elif key == "weights":
                fields[key] = fields.get(key, {}) | value
            elif fields.setdefault(key, value) != value:
                raise InputError(f"The methods {' and '.join(names)} disagree on {key}. Choose one of them.")
    return Method(name=",".join(names) or "default", **fields | table | changes)
