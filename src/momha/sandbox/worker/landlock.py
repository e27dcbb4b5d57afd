"""Landlock: which files a process may read and write."""

import errno
import os
import stat
import struct
from collections.abc import Iterable, Iterator

from momha.sandbox.worker.libc import call, prepare

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _PATH_BENEATH = 1

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR, _REMOVE_DIR, _REMOVE_FILE = (1 << bit for bit in range(6))
_MAKE_DIR, _MAKE_REG, _MAKE_FIFO, _MAKE_LINK, _REFER, _TRUNCATE = (1 << bit for bit in (7, 8, 10, 12, 13, 14))
_FOR_FILES = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE

LIST = _READ_DIR
READ = _READ_FILE | _READ_DIR
WRITE = READ | _WRITE_FILE | _REMOVE_DIR | _REMOVE_FILE | _MAKE_DIR | _MAKE_REG | _REFER | _TRUNCATE
RUN = READ | _EXECUTE
OWN = WRITE | _EXECUTE | _MAKE_FIFO | _MAKE_LINK

# How many file rights each version of the interface knows.
_FILE_RIGHTS = {1: 13, 2: 14, 3: 15, 4: 15}
_FILE_RIGHTS_SINCE_5 = 16
_ALL_TCP = _ALL_SCOPES = 0b11

_add_rule = prepare("syscall", _ADD_RULE)
enforce = prepare("syscall", _RESTRICT_SELF)  # Takes a rule set, and 0 for its flags.


class Rules:
    """Rights beneath paths, held open so that many rule sets can be made from them cheaply."""

    def __init__(self, rules: Iterable[tuple[str, int]], network: bool = False) -> None:
        try:
            version = call("syscall", _CREATE_RULESET, None, 0, _ASK_VERSION)
        except OSError as error:
            raise OSError(f"Landlock is not available ({error.strerror})") from None
        self._handled = (1 << _FILE_RIGHTS.get(version, _FILE_RIGHTS_SINCE_5)) - 1
        tcp = _ALL_TCP if version >= 4 and not network else 0
        attributes = struct.pack("QQQ", self._handled, tcp, _ALL_SCOPES if version >= 6 else 0)
        self._create = prepare("syscall", _CREATE_RULESET, attributes, len(attributes), 0)
        self._held = dict(self._opened(rules))

    def ruleset(self, more: Iterable[tuple[str, int]]) -> int:
        """Return a descriptor for `enforce`, in this process or another."""
        ruleset = self._create()
        try:
            for rule in self._held.values():
                _add_rule(ruleset, _PATH_BENEATH, rule, 0)
            for target, rule in self._opened(more):
                _add_rule(ruleset, _PATH_BENEATH, rule, 0)
                os.close(target)
        except OSError:
            os.close(ruleset)
            raise
        return ruleset

    def close(self) -> None:
        """Close the paths."""
        while self._held:
            os.close(self._held.popitem()[0])

    def _opened(self, rules: Iterable[tuple[str, int]]) -> Iterator[tuple[int, bytes]]:
        for path, rights in rules:
            try:
                target = os.open(path, os.O_PATH)
            except OSError as error:
                if error.errno in (errno.EMFILE, errno.ENFILE):  # The machine's fault must not become the harness's.
                    raise
                continue
            possible = self._handled if stat.S_ISDIR(os.fstat(target).st_mode) else self._handled & _FOR_FILES
            yield target, struct.pack("=Qi", rights & possible, target)


def usable(readable: Iterable[str], writable: Iterable[str]) -> list[tuple[str, int]]:
    """Return the rules that let a process read and write these paths."""
    return [(path, READ) for path in readable] + [(path, WRITE) for path in writable]


def restrict(rules: Iterable[tuple[str, int]], network: bool = False) -> None:
    """Allow only these rights beneath these paths. A second call can only narrow the first."""
    ruleset = Rules((), network).ruleset(rules)
    enforce(ruleset, 0)
    os.close(ruleset)
