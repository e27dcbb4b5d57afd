"""Reading what earlier releases stored as if this one had. Nothing else knows an older format.

Format 4 is that of release 0.4. A run is migrated as it is read, and is stored in today's format when it next changes.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

from momha.base.files import check_format
from momha.data.task import Row, part_of
from momha.errors import InputError
from momha.options import DEFAULT_TOKENS

FORMAT = 5
_OLDEST = 4
# The files of a folder that its fingerprint covered in format 4.
FINGERPRINTED_IN_FORMAT_4 = (".json", ".sqlite", ".db")


def migrated_record(stored: dict[str, Any], run: Path) -> dict[str, Any]:
    """Return the contents of `run.json` in today's form, or raise InputError if its format cannot be read."""
    found = stored.get("format")
    check_format(found, FORMAT, run)
    if stored["format"] < _OLDEST:
        raise InputError(
            f"{run} has format version {found}, from before momha 0.4, and cannot be opened. "
            "Start a new run; --harness takes any harness.py of its history as the baseline."
        )
    if found == 4:
        _drop_default_budget(stored["settings"])
    return stored


def migrated_candidate(entry: dict[str, Any]) -> dict[str, Any]:
    """Return a line of `index.jsonl` in today's form. Format 4 kept a candidate's origin among the keys of its memo."""
    if "own_code" in entry:
        return entry
    memo: dict[str, Any] = entry.get("memo", {})
    if entry.get("proposer") == "user":
        return entry | {"own_code": memo.get("own", False), "prompt": memo.get("prompt")}
    if memo.keys() == {"round", "file"}:
        return entry | memo
    return entry | {"runs_first": memo.get("sets_the_bar", False)}


def with_origins(rows: list[Row]) -> list[Row]:
    """Return one split's rows with an origin for each probe, which format 4 did not store."""

    def origin(probe: Row) -> str | None:
        alike = (
            row for row in rows if (row.probe, row.trial, part_of(row.id)) == (None, probe.trial, part_of(probe.id))
        )
        sources = [row for row in alike if all(_holds(probe.inputs[name], row.inputs[name]) for name in row.inputs)]
        return max(sources, key=lambda row: len(str(row.inputs))).id if sources else None

    return [
        replace(row, origin=origin(row)) if row.probe in ("planted", "look-alike") and not row.origin else row
        for row in rows
    ]


def _holds(probed: object, plain: object) -> bool:
    if isinstance(probed, str) and isinstance(plain, str):
        return probed.startswith(plain) or probed.endswith(plain)
    return probed == plain


def _drop_default_budget(settings: dict[str, Any]) -> None:
    """Remove the default token budget, which format 4 stored as if the user had set it, also beside one in dollars."""
    if settings.get("max_tokens") == DEFAULT_TOKENS and (settings.get("max_cost") or not settings.get("max_time")):
        settings["max_tokens"] = None
