"""What every experiment is given: a folder, the data, the models and the size."""

import json
from dataclasses import dataclass
from pathlib import Path

import momha
from momha.base.files import write_json

SMALL, TARGET, LARGE = (f"local/HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "360M", "1.7B"))


@dataclass(frozen=True)
class Setting:
    folder: Path
    data: Path
    model: str = TARGET
    reflection_model: str = LARGE
    base_url: str | None = None  # For those of the two models that are not local.
    proposer: str = "playbook"
    scale: float = 1  # Of rows, budgets and proposals.

    @property
    def cheap_model(self):
        """For the eighteen searches of the ablations."""
        return SMALL if self.model == TARGET else self.model

    def scaled(self, number):
        return max(round(number * self.scale), 1)

    def reached(self, name, **options):
        return momha.Model(name, base_url=None if name.startswith("local/") else self.base_url, **options)

    def keep(self, step, figures):
        path = self.folder / f"{step}.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        write_json(path, figures)

    def kept(self, step):
        """A finished step's figures, or None."""
        path = self.folder / f"{step}.json"
        return json.loads(path.read_text()) if path.exists() else None
