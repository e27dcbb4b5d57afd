"""The options that say who proposes, on which model, by which method and with which skills."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from momha.api.shell_lines import anchored
from momha.base.errors import InputError
from momha.models.config import Model, as_settings
from momha.models.endpoints import ENDPOINT
from momha.proposers import COMMAND, NONE, split_chain
from momha.proposers.agent import Agent
from momha.proposers.playbook import Playbook
from momha.search.methods import method_from

FOR_MODEL = ("proposer_model", "proposer_base_url", "proposer_context")
_FOR_METHOD = ("per_round", "race", "patience")
PROPOSING_OPTIONS = (*FOR_MODEL, *_FOR_METHOD, "safety_weight", "token_weight", "dollar_weight", "skills")


def proposer_model(stored: dict[str, Any] | str | None, given: dict[str, Any], main: Model) -> Model | None:
    """None unless the user said anything about it."""
    chosen = given.get("proposer_model", stored)
    changes = {name.removeprefix("proposer_"): given[name] for name in given if name != "proposer_model"}
    if chosen is None and not changes:
        return None
    like_main = {name: value for name, value in as_settings(main).items() if name not in ENDPOINT}
    return Model(**{"name": main.name} | (like_main if chosen is None else as_settings(chosen)) | changes)


def proposing_settings(chosen: dict[str, Any], has_agent: bool) -> dict[str, Any]:
    """The options as `Settings` takes them. The user's weights win over the method's."""
    settings = dict(chosen)
    changes = {name: settings.pop(name) for name in _FOR_METHOD if name in settings}
    method = method_from(settings.get("method", "default"), **changes)
    own = {
        axis: settings.pop(name)
        for axis, name in (("safety", "safety_weight"), ("tokens", "token_weight"), ("usd", "dollar_weight"))
        if name in settings
    }
    if not isinstance(weights := settings.get("weights", {}), dict):
        raise InputError("Give weights as a table, such as { tokens = 0.0001 }.")
    settings |= {"method": method, "weights": method.weights | weights | own}
    return with_fixed_paths({"proposer": ["playbook", "agent"] if has_agent else ["playbook"]} | settings)


def with_fixed_paths(settings: dict[str, Any], folder: Path = Path()) -> dict[str, Any]:
    """Paths that are relative to `folder` are made whole: `resume` may be called from anywhere."""
    fixed = dict(settings)
    if isinstance(chain := fixed.get("proposer"), str | list):
        names = split_chain(chain) if isinstance(chain, str) else map(str, chain)
        fixed["proposer"] = [
            COMMAND + anchored(name.removeprefix(COMMAND), folder) if name.startswith(COMMAND) else name
            for name in names
        ]
    if isinstance(reads := fixed.get("proposer_reads"), str | os.PathLike | list | tuple):
        paths = reads if isinstance(reads, list | tuple) else [reads]
        fixed["proposer_reads"] = [os.path.abspath(folder / os.path.expanduser(str(path))) for path in paths]
        if missing := [path for path in fixed["proposer_reads"] if not os.path.exists(path)]:
            raise InputError(f"There is no {missing[0]} for the proposer to read.")
    return fixed


def model_user(chain: list[str]) -> str | None:
    """Whose model `proposer_model` is."""
    names = [name.partition(":")[0] for name in chain if name not in (Playbook.name, NONE)]
    return Agent.name if Agent.name in names else next(iter(names), None)


def skill_files(given: Mapping[str, Any]) -> dict[str, Path | None]:
    return {part: Path(file) if file else None for part, file in given.items()}
