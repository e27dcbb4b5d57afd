"""Making a command's flags from its typed options, and listing flags and commands under headings in `--help`."""

import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any, get_args

import typer
from typer.core import TyperCommand, TyperGroup

from momha.base.keywords import Option
from momha.errors import InputError

Command = Callable[..., None]
_FEW = 12  # So few flags need no headings.
_LONGEST_SUMMARY = 120
_FIRST = "Options"
_HEADINGS = (
    *("Arguments", _FIRST, "Data", "Columns", "Splits", "Scoring", "Model", "Checker", "Budget"),
    *("Requirements", "Proposer", "Method", "Terminal tasks", "Running"),
)


def with_flags(command: Command, options: Mapping[str, tuple[Any, Option]]) -> Command:
    """Return the command with a flag for each of these options, for its last parameters, `as_json, **options`.

    It gets only those that were given, so that momha.toml or the default decides the rest.
    """
    flags = {name: each for name, each in options.items() if each[1].cli}
    *own, as_json, _ = inspect.signature(command).parameters.values()

    def call(**given: Any) -> None:
        values = {name: given.pop(name) for name in flags}
        command(
            **given, **{name: _read(name, flags[name][1], each) for name, each in values.items() if _is_given(each)}
        )

    is_long = len(flags) > _FEW
    ordered = sorted(flags, key=lambda name: bool(flags[name][1].group))
    parameters = [
        *own,
        *(_parameter(name, *flags[name], is_long) for name in ordered),
        as_json.replace(kind=as_json.KEYWORD_ONLY),
    ]
    vars(call)["__signature__"] = inspect.Signature(parameters)
    call.__annotations__ = {each.name: each.annotation for each in parameters}
    call.__doc__ = command.__doc__
    return call


class GroupedCommand(TyperCommand):
    """A command whose help lists its flags under their headings. Typer does that only with rich, which is slow."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """Write the arguments, then the common and the command's own flags, then the other groups."""
        sections: dict[str, list[tuple[str, str]]] = {heading: [] for heading in _HEADINGS}
        for parameter in self.get_params(ctx):
            is_argument = parameter.param_type_name == "argument"
            heading = "Arguments" if is_argument else getattr(parameter, "rich_help_panel", None) or _FIRST
            if record := parameter.get_help_record(ctx):
                sections.setdefault(heading, []).append(record)
        _write(sections, formatter)


class GroupedApp(TyperGroup):
    """The program, whose help lists its commands under their headings."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """Write the commands, then the program's own flags."""
        sections: dict[str, list[tuple[str, str]]] = {}
        width = max(map(len, self.commands))
        for name, command in self.commands.items():
            summary = command.get_short_help_str(_LONGEST_SUMMARY)
            sections.setdefault(getattr(command, "rich_help_panel", ""), []).append((name.ljust(width), summary))
        sections[_FIRST] = [record for each in self.get_params(ctx) if (record := each.get_help_record(ctx))]
        _write(sections, formatter)


def _write(sections: Mapping[str, list[tuple[str, str]]], formatter: Any) -> None:
    for heading, rows in sections.items():
        if rows:
            with formatter.section(heading):
                formatter.write_dl(rows)


def _parameter(name: str, hint: Any, option: Option, under_heading: bool) -> inspect.Parameter:
    """Return one option as typer takes it. What may be text arrives as text, and is read by the Python function."""
    is_repeated = option.many or bool(option.pair)
    kinds = get_args(hint)
    kind: Any = str if str in kinds else next((each for each in kinds if each in (bool, int, float)), str)
    flag = typer.Option(
        None,
        *_flags(name, option),
        metavar=option.metavar or None,
        help=f"{option.described} Repeatable." if is_repeated else option.described,
        show_default=False,
        rich_help_panel=option.group if under_heading and not option.common else None,
    )
    annotation = (list[str] if is_repeated else kind) | None
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=flag, annotation=annotation)


def _flags(name: str, option: Option) -> list[str]:
    return option.flag.split() or [f"--{name.replace('_', '-')}"]


def _is_given(value: object) -> bool:
    return value is not None and value not in ((), [])


def _read(name: str, option: Option, value: Any) -> Any:
    """Return a flag's value as Python takes it. Pairs such as ALIAS=NAME make a table."""
    if not option.pair:
        return value
    pairs = (re.fullmatch(option.pair, each) for each in value)
    table = {pair[1]: pair[2] for pair in pairs if pair}
    if len(table) < len(value):
        raise InputError(f"{_flags(name, option)[0]} takes {option.metavar}, with each name once.")
    return table
