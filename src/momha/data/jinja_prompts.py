"""What a Jinja prompt takes from a row, and which files it includes."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from jinja2 import Environment, TemplateSyntaxError, meta, nodes

from momha.data.prompts import Prompt
from momha.errors import InputError


@dataclass
class Uses:
    """The names, files and literal text of a Jinja prompt."""

    names: list[str] = field(default_factory=list)  # Dotted, as far as the template spells out the way.
    optional: set[str] = field(default_factory=set)  # Those that it sets itself, or can do without.
    files: dict[str, str] = field(default_factory=dict)
    literals: list[str] = field(default_factory=list)  # The text around the tags.


def uses_of(prompt: Prompt) -> Uses:
    """Return what a prompt uses. Included files are read now, so that a run and its exports never need them again."""
    uses, waiting = Uses(), [("The prompt", text) for text in prompt.texts]
    while waiting:
        where, text = waiting.pop(0)
        try:
            tree = Environment().parse(text)
            free = meta.find_undeclared_variables(tree)
        except TemplateSyntaxError as error:
            raise InputError(
                f"{where} is not valid Jinja, in line {error.lineno}: {str(error.message).rstrip('.')}. Write "
                "an input as {{ name }}, Mustache or Handlebars sections as {% if %} and {% for %}, and Nunjucks' dump "
                "as tojson. Put braces that the model should read between {% raw %} and {% endraw %}."
            ) from None
        uses.names += [name for name in _names(tree) if name.partition(".")[0] in free]
        uses.optional.update(_optional(tree))
        uses.literals += [node.data for node in tree.find_all(nodes.TemplateData)]
        for name in meta.find_referenced_templates(tree):
            if (path := _included(name, prompt.file)).exists() and name and name not in uses.files:
                uses.files[name] = prompt.read(path)
                waiting.append((str(path), uses.files[name]))
    return uses


def _included(name: str | None, file: Path | None) -> Path:
    if name is None:
        raise InputError("The prompt includes a file by a computed name. Name each file in quotes, under {% if %}.")
    if file is None:
        raise InputError(f"The prompt includes {name}, so it must itself be a file, in the same folder.")
    path = file.parent / name
    if not Path(os.path.realpath(path)).is_relative_to(file.parent.resolve()):
        raise InputError(f"The prompt includes {name}, which lies outside its folder. Move it into {file.parent}.")
    return path


def _names(node: nodes.Node) -> Iterator[str]:
    if name := _dotted(node):
        yield name
    else:
        for child in node.iter_child_nodes():
            yield from _names(child)


def _dotted(node: nodes.Node | None) -> str | None:
    match node:
        case nodes.Name(name=name, ctx="load"):
            return name
        case nodes.Getattr(node=inner, attr=key) | nodes.Getitem(node=inner, arg=nodes.Const(value=key)):
            return (start := _dotted(inner)) and f"{start}.{key}"
    return None


def _optional(tree: nodes.Template) -> Iterator[str]:
    """Yield the names that a template sets or can do without. An included file sees those that another sets."""
    yield from (node.name for node in tree.find_all(nodes.Name) if node.ctx != "load")
    yield from (node.name for node in tree.find_all(nodes.Macro))
    yield from (node.target for node in tree.find_all(nodes.Import))
    for imported in tree.find_all(nodes.FromImport):
        yield from (name if isinstance(name, str) else name[1] for name in imported.names)
    for check in (*tree.find_all(nodes.Filter), *tree.find_all(nodes.Test)):
        if check.name in ("default", "d", "defined", "undefined") and (name := _dotted(check.node)):
            yield name
    yield from ("loop", "super", "caller")
