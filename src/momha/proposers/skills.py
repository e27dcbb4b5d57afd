"""Skills: Markdown in three parts, which the user can replace, extend or empty."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import get_args

from momha.base.errors import InputError
from momha.base.storage import read_text
from momha.base.text import with_newlines
from momha.history.method import Method, SkillPart
from momha.proposers import reference
from momha.tasks import kinds
from momha.tasks.task import TaskInfo

PARTS: tuple[SkillPart, ...] = get_args(SkillPart)
LONGEST = 100_000


def compose(info: TaskInfo, method: Method, changes: Mapping[str, Path | None]) -> dict[str, str]:
    """In `changes`, a part's name replaces it, or with None empties it. A name that ends in + extends it."""
    for key, path in changes.items():
        if (name := key.removesuffix("+")) not in PARTS:
            raise InputError(f"Unknown skill {key!r}. The parts are {', '.join(PARTS)}; add + to extend one.")
        if name in method.without_skills and path:
            raise InputError(f"The method {method.name} leaves out the {name} skill that you gave.")
    own = kinds.get(info.kind)
    template = read_text(file) if (file := own.file("harness.py.jinja")).exists() else ""
    references = {
        "client": reference.client(),
        "kit": reference.kit(template),
        "guard": reference.guard_rules(own.guard),
    }
    files: dict[str, Path | None] = {"kind": own.file("skill.md"), "safety": own.file("safety.md")}
    files["general"] = Path(__file__).with_name("general.md")
    files |= changes
    risks = [kinds.get("safety").file(f"risks/{risk}.md") for risk in info.risks]
    skills: dict[str, str] = {}
    for part in PARTS:
        ours = risks if part == "safety" and part not in changes else []
        text = "\n\n".join(_read(path) for path in (files[part], *ours, files.get(f"{part}+")) if path).strip()
        if text and part not in method.without_skills:
            skills[part] = re.sub(r"\{\{(client|kit|guard)\}\}", lambda found: references[found[1]], text) + "\n"
    return skills


def _read(path: Path) -> str:
    text = read_text(path)
    if len(text) > LONGEST:
        raise InputError(f"{path} is over {LONGEST:,} characters. A skill is sent with every round's prompt.")
    return with_newlines(text).strip()
