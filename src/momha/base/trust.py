"""What this user has allowed stored files to do, such as sending a key to a host or running code unconfined.

A momha.toml, a run or an export may come from someone else. Whatever it asks for must have been named by the user in an
earlier search, or approved once. What is remembered is each permission, not the file, so a file can be moved or edited.
"""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from momha.base.files import digest
from momha.base.text import plain
from momha.errors import InputError

VARIABLE = "MOMHA_TRUST"
_unsaved: set[str] = set()  # Where nothing can be written, a permission lasts as long as the process.


@dataclass(frozen=True)
class Permission:
    """One thing that a file asks to do."""

    action: str
    unshown: str = ""  # Tells it from others without being printed, as it may be a secret.
    is_needed: bool = field(default=True, compare=False)  # False if, as things stand today, it could do no harm.


def require(source: object, asked: Iterable[Permission], trust: bool = False) -> set[Permission]:
    """Return once the user has allowed what `source` needs: earlier, by `trust`, or at a prompt.

    Returns the permissions that hold for this command alone.
    """
    new = [permission for permission in dict.fromkeys(asked) if not is_allowed(permission)]
    needed = [permission for permission in new if permission.is_needed]
    if not trust:
        if not needed or trusts_all():
            return set(new)
        request = "\n".join([f"{source} asks to:", *(f"  {plain(repr(each.action)[1:-1])}" for each in needed)])
        if not _confirmed(request):
            raise InputError(
                f"{request}\nIf you trust it, give --trust once (trust=True in Python), or set {VARIABLE}=1 in CI."
            )
    allow(needed)
    return set(new) - set(needed)


def trusts_all() -> bool:
    """Return whether the variable allows whatever a file asks for."""
    return os.environ.get(VARIABLE, "").lower() in ("1", "true", "yes")


def allow(permissions: Iterable[Permission]) -> None:
    """Remember these for this user."""
    for permission in permissions:
        mark = _mark(permission)
        try:
            Path(mark).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            Path(mark).write_text(f"{permission.action}\n", encoding="utf-8", errors="replace")
        except OSError:
            _unsaved.add(mark)


def is_allowed(permission: Permission) -> bool:
    """Return whether this user has allowed it."""
    mark = _mark(permission)
    return mark in _unsaved or os.path.exists(mark)


def _mark(permission: Permission) -> str:
    """Return the file that stands for a permission. It is not in the cache folder, which CI shares and people clear."""
    state = os.environ.get("XDG_STATE_HOME", "")
    if not os.path.isabs(state):  # A relative one would lie in the project that is asking.
        state = os.path.abspath(os.path.join(os.sep, os.path.expanduser("~"), ".local", "state"))
    return os.path.join(state, "momha", "allowed", digest([permission.action, permission.unshown]))


def _confirmed(request: str) -> bool:
    with suppress(AttributeError, OSError, ValueError):  # A service may have no streams, or closed ones.
        if sys.stdin.isatty() and sys.stderr.isatty():
            print(f"{request}\nAllow this, now and later? [y/N] ", end="", file=sys.stderr, flush=True)
            return sys.stdin.readline().strip().lower() in ("y", "yes")
    return False
