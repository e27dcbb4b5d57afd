"""Keyword options that are declared in a TypedDict: describing them, checking them, and showing them in signatures.

The command line imports this for `--help`, so it uses the standard library alone.
"""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, wraps
from numbers import Real
from os import PathLike
from typing import Any, ForwardRef, Literal, TypeVar, cast, get_args, get_origin

from momha.errors import InputError

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Group = TypeVar("_Group", bound=type)
_IN_WORDS = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    PathLike: "a path",
    Sequence: "a list",
    Mapping: "a table",
    Callable: "a function",
}


@dataclass(eq=False)
class Option:
    """What there is to say about an option, beside its name and its type."""

    help: str
    metavar: str = ""  # What follows the flag. A switch has none.
    default: Any = None  # None if there is none, or if it depends on the rest. Then `help` says.
    flag: str = ""  # By default the name, with dashes.
    cli: bool = True  # False if it has no flag.
    common: bool = False  # `--help` shows it first.
    many: bool = False  # The flag may be repeated.
    pair: str = ""  # For a table: the pattern of the key and the value in each flag.
    convert: Callable[[Any], Any] | None = None  # Gives the value its usual form, or raises ValueError.
    alias_of: str = ""
    group: str = ""  # Its heading in `--help`.

    @property
    def described(self) -> str:
        """The help, with the default."""
        if self.default is None or isinstance(self.default, bool):
            return self.help
        return f"{self.help} Default: {self.default}."


def group(heading: str) -> Callable[[_Group], _Group]:
    """Return a decorator that puts a TypedDict's options under a heading, unless they inherit one."""

    def decorate(options: _Group) -> _Group:
        for _, option in declared(options).values():
            option.group = option.group or heading
        return options

    return decorate


@cache
def declared(options: type) -> dict[str, tuple[Any, Option]]:
    """Return the type and the description of each option in a TypedDict, by name."""
    return {name: (hint.__origin__, hint.__metadata__[0]) for name, hint in options.__annotations__.items()}


def defaults(options: type) -> dict[str, Any]:
    """Return the defaults of those options in a TypedDict that have one."""
    return {name: option.default for name, (_, option) in declared(options).items() if option.default is not None}


def pick(given: Mapping[str, Any], *groups: type) -> dict[str, Any]:
    """Return those of the given options that these TypedDicts declare."""
    return {name: value for name, value in given.items() if any(name in declared(each) for each in groups)}


def listed(given: Any) -> list[Any]:
    """Return the value of an option that takes one or several as a list."""
    if given is None:
        return []
    return list(given) if isinstance(given, list | tuple) else [given]


def checked(given: Mapping[str, Any], options: type) -> dict[str, Any]:
    """Return the given options in their usual form, without those that are None.

    Raises InputError for a name that the TypedDict lacks, or a value of another type. Ranges are checked by the
    settings that the values go into. No message holds a value, as that may be a secret.
    """
    known, found = declared(options), {}
    for name, value in given.items():
        if name not in known:
            raise InputError(unknown_option(name, list(known)))
        if value is None:
            continue
        hint, option = known[name]
        if option.alias_of and given.get(option.alias_of) is not None:
            raise InputError(f"Give {name} or {option.alias_of}, not both.")
        try:
            if not any(_is_a(value, each) for each in get_args(hint)):
                raise ValueError(f"it takes {_in_words(hint)}")
            found[option.alias_of or name] = option.convert(value) if option.convert else value
        except ValueError as error:
            raise InputError(f"Bad value for {name!r}: {error}.") from None
    return found


def takes_options(function: _Function) -> _Function:
    """Decorate a function that ends in `**options: Unpack[...]`, so that it gets them `checked`.

    `help` and `inspect.signature` then show each option.
    """
    signature = inspect.signature(function)
    *own, rest = signature.parameters.values()
    (options,) = get_args(rest.annotation)
    own_names = {each.name for each in own}

    def keywords(given: dict[str, Any]) -> dict[str, Any]:
        others = {name: given.pop(name) for name in own_names & given.keys()}
        return others | checked(given, options)

    def call(*arguments: Any, **given: Any) -> Any:
        return function(*arguments, **keywords(given))

    async def call_async(*arguments: Any, **given: Any) -> Any:
        return await function(*arguments, **keywords(given))

    wrapper = wraps(function)(call_async if inspect.iscoroutinefunction(function) else call)
    parameters = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=option.default, annotation=hint)
        for name, (hint, option) in declared(options).items()
    ]
    vars(wrapper)["__signature__"] = signature.replace(parameters=[*own, *parameters])
    lines = [f"    {name}: {option.described}" for name, (_, option) in declared(options).items()]
    wrapper.__doc__ = "\n".join([inspect.getdoc(function) or "", "", "Options (None means not given):", *lines])
    return cast(_Function, wrapper)


def unknown_option(name: str, known: list[str]) -> str:
    """Return the message for an unknown name, with the nearest known one."""
    from difflib import get_close_matches

    close = get_close_matches(name, known, n=1)
    hint = f"Did you mean {close[0]!r}?" if close else f"Known: {', '.join(known)}."
    return f"Unknown option {name!r}. {hint}"


def _is_a(value: object, hint: Any) -> bool:
    """Return whether a value has this type on the outside. numpy's numbers and arrays count as numbers and lists."""
    outer = get_origin(hint) or hint
    if isinstance(hint, ForwardRef):  # A class that is slow to import. The code that uses the object checks it.
        return not isinstance(value, Real)
    if outer is Literal:
        return isinstance(value, str) and value in get_args(hint)
    if outer in (int, float):
        return isinstance(value, Real) and not isinstance(value, bool)
    if outer is Sequence:
        return isinstance(value, Iterable) and not isinstance(value, str | Mapping)
    return isinstance(value, outer)


def _in_words(hint: Any) -> str:
    """Return what a union of types allows, for an error message."""
    words: list[str] = []
    for each in get_args(hint):
        outer = get_origin(each) or each
        if outer is Literal:
            words += get_args(each)
        elif outer in _IN_WORDS:
            words.append(_IN_WORDS[outer])
    return " or ".join(dict.fromkeys(words))
