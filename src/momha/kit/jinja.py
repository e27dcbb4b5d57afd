"""Filling a row's values into a user's Jinja prompt. Only a harness that needs this pays for importing it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from jinja2 import DictLoader, StrictUndefined, Undefined
from jinja2.sandbox import SandboxedEnvironment

from momha.kit.templates import CONVERSATION, LABEL_NAMES, Listed, Template, written
from momha.kit.text import cell_text


class JinjaTemplate(Template):
    """A `Template` whose turns are Jinja. `names` has each value's dotted name, and `files` what the turns include."""

    def __init__(
        self, turns: Sequence[tuple[str, str]], names: Sequence[str], files: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(turns)
        files = files or {}
        self.text = "\n".join([self.text, *files.values()])
        self._names = names
        environment = SandboxedEnvironment(loader=DictLoader(files), undefined=StrictUndefined, finalize=_printed)
        self._compiled = {text: environment.from_string(text) for role, text in turns if role != CONVERSATION}
        for name in files:  # Once, and not in each example's process.
            environment.get_template(name)

    def _filler(self, values: Sequence[Any], labels: Listed) -> Callable[[str], str]:
        given: dict[str, Any] = {}
        for name, value in zip(self._names, values, strict=True):
            *parents, last = name.split(".")
            place = given
            for parent in parents:
                place = place.setdefault(parent, _Object())
            place[last] = _as_json_when_text(value)
        given = dict.fromkeys(LABEL_NAMES if labels else (), labels) | given
        return lambda text: self._compiled[text].render(given)


class _List(list[Any]):
    __str__ = cell_text


class _Object(dict[str, Any]):
    __str__ = cell_text


def _as_json_when_text(value: Any) -> Any:
    """Return a copy that `~` and filters such as `trim` also turn into JSON."""
    if isinstance(value, dict):
        return _Object({name: _as_json_when_text(each) for name, each in value.items()})
    if isinstance(value, list) and not isinstance(value, Listed):
        return _List(map(_as_json_when_text, value))
    return value


def _printed(value: object) -> object:
    if isinstance(value, str | Undefined):
        return value
    if value is None or isinstance(value, int | float | list | tuple | dict):
        return written(value)
    raise TypeError(f"it would print a Python {type(value).__name__}; write a key as a['b'], and join a sequence")
