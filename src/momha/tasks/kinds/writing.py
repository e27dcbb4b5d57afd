"""A task's baseline, and the harnesses that have names."""

from typing import Any

from momha.base.errors import InputError
from momha.tasks import kinds
from momha.tasks.kinds import rendering
from momha.tasks.kinds.classify import recipe as classify
from momha.tasks.kinds.classify import render as classify_render
from momha.tasks.kinds.general_moves import NAMED
from momha.tasks.kinds.recipes import Choices, Recipe
from momha.tasks.prompts import Compiled
from momha.tasks.task import TaskInfo

_CLASSIFY = {
    "label-primed-query": {"examples": "primed", "count": classify.EVERY_LABEL},
    "draft-verification": {"examples": "nearest", "count": 5, "second_look": "verify", "witnesses": 5},
    "confidence-gated-verification": {
        "examples": "nearest",
        "count": 3,
        "second_look": "verify",
        "second_look_below": 0.9,
    },
    "no-model": {"skip_from": 0.0},
}


def baseline_recipe(info: TaskInfo, prompt: str | None, template: object = None, general: bool = False) -> Choices:
    """`template` is the prompt's `Compiled`, or that as it is stored. A `general` recipe suits any kind's template."""
    if info.plain_labels and not general:
        return classify.baseline_recipe(prompt).but(template=template)
    return kinds.get(info.kind).baseline(info, prompt).but(template=template)


def no_model_recipe(info: TaskInfo) -> Choices | None:
    if info.plain_labels:
        return classify.NO_MODEL
    kind = kinds.get(info.kind)
    return kind.recipe(**kind.harnesses["no-model"]) if "no-model" in kind.harnesses else None


def source_of(recipe: Choices, info: TaskInfo, own_source: str = "") -> str:
    if isinstance(recipe, Recipe):
        return rendering.render(kinds.get(info.kind), recipe, info)
    assert isinstance(recipe, classify.Recipe)
    return classify_render.render(recipe, info, own_source)


def named_harness(name: str, info: TaskInfo, template: Compiled | None) -> str:
    kind, prompt = kinds.get(info.kind), template.text if template else None
    own: dict[str, Any] = _CLASSIFY if info.kind == kinds.DEFAULT else {}
    general: dict[str, Any] = {**NAMED, **kind.harnesses}
    if not info.documents:
        del general["retrieval"]
    if kind.only_safety:  # Its train rows hold no reply to show.
        general = {name: changes for name, changes in general.items() if not changes.keys() & {"examples", "lessons"}}
    if name in own:
        return source_of(classify.baseline_recipe(prompt).but(template=template, **own[name]), info)
    if name not in general:
        raise InputError(f"For this task, name one of these harnesses: {', '.join([*general, *own])}.")
    return source_of(kind.baseline(info, prompt).but(template=template, **general[name]), info)
