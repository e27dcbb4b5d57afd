"""The client, the kit and the guard, described from their own code so that the skills cannot go stale."""

import inspect
import re
from collections.abc import Callable, Iterator
from dataclasses import fields
from typing import Any

import momha.kit
from momha.sandbox import guard
from momha.sandbox.worker.client import Client, Reply

_GENERAL = ("chunking", "classifier", "labels", "matching", "parsing", "reading", "retrieval", "text")


def client() -> str:
    reply = ", ".join(f"`.{field.name}`" for field in fields(Reply))
    return "\n".join([*_methods(Client, "- ", "client."), f"- A reply has {reply}. {inspect.getdoc(Reply)}"])


def kit(template: str) -> str:
    """What suits every kind, and what this kind's own template uses."""
    lines = []
    for name in momha.kit.__all__:
        member = getattr(momha.kit, name)
        if member.__module__.rpartition(".")[2] not in _GENERAL and not re.search(rf"\b{name}\(", template):
            continue
        lines.append(_entry("- ", name, member))
        if inspect.isclass(member):
            lines += _methods(member, "  - ", ".")
    return "\n".join(lines)


def guard_rules(tier: guard.Tier) -> str:
    modules, names = guard.banned(tier)
    return f"Do not import {', '.join(modules)}. Do not use {', '.join(names)}."


def _methods(owner: type, bullet: str, prefix: str) -> Iterator[str]:
    for name, member in vars(owner).items():
        if inspect.isfunction(member) and not name.startswith("_"):
            yield _entry(bullet, prefix + name, member)


def _entry(bullet: str, name: str, member: Callable[..., Any]) -> str:
    kept = [each for each in inspect.signature(member).parameters.values() if each.name != "self"]
    signature = inspect.Signature([each.replace(annotation=inspect.Parameter.empty) for each in kept])
    purpose = " ".join((inspect.getdoc(member) or "").partition("\n\n")[0].split())
    return f"{bullet}`{name}{signature}`: {purpose}"
