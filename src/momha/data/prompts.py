"""Reading a user's prompt as they gave it: a text or a list of messages, in a file or not."""

import json
import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from momha.base.text import one_line, with_newlines
from momha.data.columns import decoded
from momha.data.conversations import ROLES, role_and_content
from momha.errors import InputError
from momha.kit.templates import CONVERSATION

BARE = ""  # The role of a prompt that is one text.

_JINJA = (".j2", ".jinja", ".jinja2", ".njk", ".prompty")
_YAML = (".yaml", ".yml")
_PROGRAMS = (".py", ".js", ".mjs", ".cjs", ".ts")
_FILE_NAME = re.compile(r"[!-z~]+(?<![.!?:])|\S*[/\\]\S*|[^\n]*\S\.[A-Za-z]\w{0,7}")
_FRONT_MATTER = re.compile(r"\A\s*---[ \t]*\n.*?^---[ \t]*\n", re.DOTALL | re.MULTILINE)
_ROLE_LINE = re.compile(r"^[ \t]*#?[ \t]*(system|developer|user|assistant)[ \t]*:[ \t]*$", re.IGNORECASE | re.MULTILINE)
_JSON_MESSAGES = re.compile(
    r"""\s*(\[\s*\{|\{.*?["']messages["']\s*:\s*\[).*?["']role["']\s*:|\s*\[\s*[(\[]\s*["'](system|user|human)["']""",
    re.DOTALL,
)
_YAML_MESSAGES = re.compile(r"\s*(messages:\s*)?- role:")
_SHAPES_THE_REPLY = ("tools", "functions", "response_format", "responseFormat", "output_config")
_MESSAGES = 'Give a list such as [{"role": "user", "content": "..."}].'


@dataclass(frozen=True)
class Prompt:
    """A user's prompt, before its placeholders are understood."""

    turns: list[tuple[str, str]]  # Each role and text.
    file: Path | None = None
    unused: tuple[str, ...] = ()  # What else the file holds.
    read: Callable[[Path], str] = Path.read_text  # For the files that it includes.

    @property
    def texts(self) -> list[str]:
        """Return the text of each turn that has one."""
        return [text for role, text in self.turns if role != CONVERSATION]

    @property
    def is_jinja_file(self) -> bool:
        """Return whether its file's name says that it is Jinja."""
        return self.file is not None and self.file.suffix.lower() in _JINJA


def names_file(given: str, folder: Path = Path()) -> bool:
    """Return whether a string is a file's name. A mistyped name must not become the prompt."""
    if os.path.exists(folder / given):
        return bool(given)
    if "{" in given or "\n" in given:
        return False
    return bool(_FILE_NAME.fullmatch(given)) or ("/" in given and os.path.isdir((folder / given).parent))


def read_prompt(given: object, read: Callable[[Path], str]) -> Prompt:
    """Read a prompt from a path, a text, a list of messages, or an object with `messages`."""
    if isinstance(given, str) and not names_file(given):
        return _parsed(given, None)
    if not isinstance(given, str | os.PathLike):
        return _from_messages(given, None)
    file = Path(given)
    if not os.path.exists(file):
        raise InputError(f"There is no prompt file {file}. If that is the prompt's own text, put it in a file.")
    if file.suffix.lower() in _PROGRAMS:
        raise InputError(f"{file} is a program. Give the prompt's text or messages, or write a --harness.")
    return replace(_parsed(with_newlines(read(file)), file), read=read)


def _parsed(text: str, file: Path | None) -> Prompt:
    where, suffix = file or "The prompt", file.suffix.lower() if file else ""
    if not text.strip():
        raise InputError(f"{where} is empty.")
    if suffix in _YAML or _YAML_MESSAGES.match(text):
        return _from_messages(_from_yaml(text, where), file)
    if suffix in (".json", ".jsonl") or _JSON_MESSAGES.match(text):
        try:
            return _from_messages(json.loads(text, strict=False), file)
        except ValueError as error:
            if not isinstance(literal := decoded(text), str):
                return _from_messages(literal, file)
            raise InputError(
                f"{where} begins as a list of messages, but is not JSON: {error}. Placeholders and Jinja's tags "
                "belong inside each message's quoted content."
            ) from None
    if suffix == ".toml" or re.match(r"\s*<message role=", text):
        raise InputError(f"{where} is in a form that momha does not read. {_MESSAGES} Or give the template's own text.")
    unused: tuple[str, ...] = ()
    if suffix in (".prompty", ".prompt") and (matter := _FRONT_MATTER.match(text)):
        if found := re.search(rf"^\s*({'|'.join(_SHAPES_THE_REPLY)}|output):", matter[0], re.MULTILINE):
            raise _cannot_send(where, found[1])
        text, unused = text[matter.end() :], ("front matter",)
    before, *parts = _ROLE_LINE.split(text)
    if parts and (suffix == ".prompty" or (suffix in _JINJA and not before.strip())):
        turns = [("system", before), *zip(parts[::2], parts[1::2], strict=True)]
        return Prompt([(ROLES[role.lower()], said.strip()) for role, said in turns if said.strip()], file, unused)
    return Prompt([(BARE, text)], file, unused)


def _from_yaml(text: str, where: object) -> Any:
    import yaml

    try:
        return yaml.load(text, yaml.BaseLoader)  # Every value stays text, as `content: no` should.
    except (yaml.YAMLError, RecursionError) as error:
        cause = one_line(error, 200)
        raise InputError(f"{where} is not valid YAML: {cause}. Quote a text that begins with a brace.") from None


def _from_messages(given: Any, file: Path | None) -> Prompt:
    where, unused = file or "The prompt", []
    if isinstance(given, dict) and isinstance(given.get("messages"), list):
        if shaping := [name for name in _SHAPES_THE_REPLY if given.get(name) not in (None, [], "text")]:
            raise _cannot_send(where, shaping[0])
        unused = [str(name) for name in given if name not in ("messages", "system")]
        opening = [("system", given["system"])] if given.get("system") else []
        given = opening + given["messages"]
    if not isinstance(given, list | tuple) or not given:
        keys = f" Its keys: {one_line(', '.join(map(str, given)), 200)}." if isinstance(given, dict) else ""
        raise InputError(
            f"{where} holds no list of messages.{keys} {_MESSAGES} Or put the text that the model gets, and nothing "
            "else, in a .txt file."
        )
    return Prompt([_turn(message, where) for message in given], file, tuple(unused))


def _turn(message: Any, where: object) -> tuple[str, str]:
    with suppress(ValueError):
        if isinstance(message, list | tuple):  # As LangChain writes it.
            message = dict(zip(("role", "content"), message, strict=True))
    role, content = role_and_content(message)
    if role == "placeholder" and isinstance(name := content or message.get("name"), str):
        return CONVERSATION, name.strip("{} ")
    if role not in ROLES or not isinstance(content, str) or message.get("tool_calls"):
        raise InputError(
            f"{where} has a message that cannot be sent: {one_line(message, 80)}. Each needs a role (system, user or "
            "assistant) and only text as its content; in YAML, quote a text that begins with a brace."
        )
    return ROLES[role], content


def _cannot_send(where: object, setting: str) -> InputError:
    return InputError(
        f"{where} sets {setting}, which a prompt cannot send, so the baseline would not be yours. Remove it, or "
        "write a --harness that passes schema= or tools=."
    )
