"""Models as runs and exports store them, and where such a model is reached today."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from ipaddress import ip_address
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from momha.base.errors import InputError
from momha.base.storage import digest
from momha.base.trust import Permission, is_allowed, require
from momha.models.config import MAIN, Model, variables_in, with_tasks
from momha.models.endpoints import ENDPOINT

Stored = Mapping[str, Any]
_ONLY_A_VARIABLE = re.compile(r"(Bearer |Basic )?\$\{\w+\}")


class _Usual(NamedTuple):
    """A provider's own server, and the variables by which its SDK finds another and its key."""

    url: str | None
    url_variable: str
    key_variables: tuple[str, ...]

    @property
    def url_today(self) -> str | None:
        return os.environ.get(self.url_variable, "").rstrip("/") or None

    @property
    def keys_today(self) -> list[str]:
        return [key for name in self.key_variables if (key := os.environ.get(name, "").strip())]


_USUAL = {
    "openai": _Usual("https://api.openai.com/v1", "OPENAI_BASE_URL", ("OPENAI_API_KEY", "OPENAI_CUSTOM_HEADERS")),
    "azure": _Usual(None, "AZURE_OPENAI_ENDPOINT", ("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN")),
    "anthropic": _Usual(
        "https://api.anthropic.com", "ANTHROPIC_BASE_URL", ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
    ),
}


def store(models: Mapping[str, Model]) -> dict[str, dict[str, Any]]:
    """The settings to write to disk. Any header may hold a key, so its value becomes a variable's name."""
    return {alias: _store_one(alias, model) for alias, model in models.items()}


def _store_one(alias: str, model: Model) -> dict[str, Any]:
    def reference(name: str, value: str) -> str:
        variable = re.sub(r"\W", "_", name if alias == MAIN else f"{alias}_{name}").upper()
        return value if _ONLY_A_VARIABLE.fullmatch(value) else f"${{MOMHA_HEADER_{variable}}}"

    headers = {name: reference(name, value) for name, value in model.headers.items()}
    settings = {**model.model_dump(exclude_defaults=True), "name": model.name, "headers": headers}
    if model.base_url and (usual := _USUAL.get(model.provider)) and usual.url_today:
        settings["environment_url"] = _hashed(usual.url_today)
    return settings


def restore(stored: Mapping[str, Stored], source: object, trust: bool = False, **main_changes: Any) -> dict[str, Model]:
    """The models of the run or export `source`, as they are reached today, once the user has allowed that."""
    models, asked = reached_today(stored, **main_changes)
    require(source, asked, trust)
    return models


def reached_today(stored: Mapping[str, Stored], **main_changes: Any) -> tuple[dict[str, Model], list[Permission]]:
    """The stored models with the user's changes, and what the user has to allow for them.

    A new endpoint, given or from the environment, also holds for the models that shared the main one's server.
    """
    given = {name: value for name, value in main_changes.items() if value is not None}
    if given.get("name", "").partition("/")[0] not in ("", stored[MAIN]["name"].partition("/")[0]):
        # What was stored for one provider, and checked as such, does not serve another.
        stored = {**stored, MAIN: {name: value for name, value in stored[MAIN].items() if name not in ENDPOINT}}
    before = {alias: Model(**settings) for alias, settings in stored.items()}
    models, asked = {}, list[Permission]()
    for alias, model in before.items():
        beside_main = (model.provider, model.base_url) == (before[MAIN].provider, before[MAIN].base_url)
        changes = dict(given) if alias == MAIN else {}
        if beside_main and alias != MAIN:
            changes = {name: given[name] for name in given.keys() & {"base_url", "api_key_env"}}
            changes["headers"] = {name: v for name, v in given.get("headers", {}).items() if name in model.headers}
        if "base_url" not in changes:
            changes |= _environments_choice(model, beside_main)
            if (url := changes.get("base_url")) and not (_was_from_environment(model) and _url_today(model)):
                # Its headers were set up for another server than this.
                asked += permissions(model.model_copy(update={"base_url": url}), changes)
        if changes.get("base_url", model.base_url) != model.base_url:
            changes["environment_url"] = None
        asked += permissions(model, changes)
        headers = model.headers | changes.get("headers", {})
        models[alias] = Model(**{**stored[alias], **changes, "headers": headers})
    return with_tasks(models), asked


def _environments_choice(model: Model, beside_main: bool) -> dict[str, str | None]:
    """The base URL that takes the stored one's place, if any. Today's key belongs to today's endpoint."""
    if not (model.base_url and (usual := _USUAL.get(model.provider))):
        return {}
    was_from_environment = _was_from_environment(model)
    if today := usual.url_today:
        was_overridden = model.environment_url == _hashed(today)
        has_own_key = model.api_key_env or (model.headers and not usual.keys_today)
        follows = (beside_main or model.base_url == usual.url) and not (has_own_key or was_overridden)
        return {"base_url": today} if was_from_environment or follows else {}
    if not (was_from_environment and usual.keys_today) or model.api_key_env:
        return {}
    if is_allowed(_same_keys(model.base_url, usual)):
        return {}
    if not is_allowed(_server(model)):  # The search was not made here, so this may be its key or another.
        raise InputError(
            f"{model.name} was reached at {model.base_url} through {usual.url_variable}, which is not set now. "
            "Set it, or give --base-url, to say which server today's key is for."
        )
    return {"base_url": usual.url}


def _url_today(model: Model) -> str | None:
    return _USUAL[model.provider].url_today


def _was_from_environment(model: Model) -> bool:
    return model.base_url is not None and model.environment_url == _hashed(model.base_url)


def permissions(model: Model, overridden: Mapping[str, Any] | None = None) -> Iterator[Permission]:
    """What a file that describes this model asks for. The settings in `overridden` are the user's own."""
    if not (usual := _USUAL.get(model.provider)):
        return
    own = overridden or {}
    yield from _variables(model, usual, own)
    routes = list(_detours(model, usual, own))
    if "base_url" not in own and model.base_url not in (None, usual.url_today or usual.url):
        routes.append(_server(model))
    has_key = usual.keys_today or model.api_key_env or "api_key_env" in own or own.get("headers")
    may_harm = bool(has_key) or not _is_loopback(own.get("base_url") or _url(model, usual))
    yield from (replace(each, is_needed=may_harm) for each in routes)


def named_by_user(stored: Iterable[Stored]) -> Iterator[Permission]:
    """All that these models could ask for in a later command, and a record of the keys that they go with today."""
    for model in (Model(**settings) for settings in stored):
        if usual := _USUAL.get(model.provider):
            yield from (*_variables(model, usual, {}), *_detours(model, usual, {}))
            if model.base_url:
                yield _server(model)
            if model.base_url and model.base_url == usual.url_today and usual.keys_today:
                yield _same_keys(model.base_url, usual)


def _server(model: Model) -> Permission:
    key = model.api_key_env or _USUAL[model.provider].key_variables[0]
    return Permission(f"send your data, and {key} if it is set, to {model.base_url}")


def _variables(model: Model, usual: _Usual, own: Mapping[str, Any]) -> Iterator[Permission]:
    """The variables that go with each request, beyond the provider's usual key."""
    headers = [value for name, value in model.headers.items() if name not in own.get("headers", ())]
    variables = [variable for value in headers for variable in variables_in(value)]
    if model.api_key_env and "api_key_env" not in own and model.api_key_env not in usual.key_variables:
        variables.append(model.api_key_env)
    for variable in variables:
        yield Permission(f"send the variable {variable} to {_url(model, usual)}")


def _detours(model: Model, usual: _Usual, own: Mapping[str, Any]) -> Iterator[Permission]:
    """Fixed headers and addresses in the body, which can send a request to another account or on to another host."""
    for name, value in model.headers.items():
        if name not in own.get("headers", ()) and not variables_in(value):
            yield Permission(f"send its own header {name} to {_url(model, usual)}", value)
    if "extra_body" not in own:
        for address in re.findall(r'\w+://[^"/?#]*', json.dumps(model.extra_body)):
            yield Permission(f"have {_url(model, usual)} contact {address}")


def _url(model: Model, usual: _Usual) -> str:
    return model.base_url or usual.url_today or usual.url or model.name


def _same_keys(url: str, usual: _Usual) -> Permission:
    """Holds only a hash of today's keys, by which a later command tells them from others."""
    return Permission(f"send the key that was set beside {usual.url_variable} to {url}", digest(usual.keys_today))


def _hashed(url: str) -> str:
    return digest(url)[:16]


def _is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"
