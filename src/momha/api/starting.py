"""What a new run starts with: its baseline, another run's frontier, and a folder."""

from dataclasses import dataclass
from datetime import datetime
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any

from momha.api.judges import JudgeModel, stored_judge
from momha.api.project import Job
from momha.base.errors import InputError
from momha.base.storage import read_harness
from momha.base.trust import require
from momha.evaluation.gates import fingerprint
from momha.evaluation.runner import Evaluator
from momha.history.candidates import IMPORTED, USER, Candidate, Proposal
from momha.history.fingerprints import fingerprints
from momha.history.links import outside_links
from momha.history.run import Run, RunRecord
from momha.models.config import MAIN
from momha.models.stored import store
from momha.proposers.playbook.proposals import recipe_of
from momha.proposers.skills import compose
from momha.sandbox import guard
from momha.tasks import kinds
from momha.tasks.combining import without_seen
from momha.tasks.kinds.writing import baseline_recipe, source_of
from momha.tasks.task import Dataset


@dataclass(frozen=True)
class Start:
    job: Job
    dataset: Dataset
    baseline: Proposal
    skills: dict[str, str]
    earlier: Run | None
    judge: JudgeModel

    @staticmethod
    def of(job: Job) -> "Start":
        """Reads and checks all of the user's files."""
        dataset, earlier = job.dataset(), None
        if job.start_from:
            earlier = Run(job.start_from)
            require(earlier.path, outside_links(earlier.path), job.trust)
            if not earlier.history.frontier():
                raise InputError(f"{earlier.path} has no scored candidate to start from.")
            dataset = without_seen(dataset, earlier.seen_rows(), str(earlier.path), earlier.seen_in_full())
        baseline = baseline_of(job, dataset)
        guard.check(baseline.source, kinds.get(dataset.info.kind).guard)
        skills = compose(dataset.info, job.settings.method, job.skills)
        return Start(job, dataset, baseline, skills, earlier, job.judge(dataset))

    def new_folder(self) -> Path:
        stem = f"runs/{self.dataset.info.name}-{datetime.now():%Y%m%d-%H%M%S}"
        return next(path for n in count(1) if not (path := Path(stem if n == 1 else f"{stem}-{n}")).exists())

    def create(self, path: Path, evaluator: Evaluator, proposer_model: dict[str, Any] | None) -> None:
        """Models are stored as they were reached, so that no later command sends the data elsewhere."""
        job, earlier, models = self.job, self.earlier, evaluator.gateway.models
        judge = evaluator.judge.gateway.models[MAIN] if evaluator.judge.gateway else self.judge
        record = RunRecord(
            momha=version("momha"),
            models=store(models),
            proposer_model=proposer_model,
            judge_model=stored_judge(judge, models[MAIN]),
            settings=job.settings,
            data_files=[str(file.resolve()) for file in job.files()] + (earlier.record.data_files if earlier else []),
            fingerprints=fingerprints([*job.files(), *(task.databases for task in job.tasks if task.databases)]),
            started_from=[str(earlier.path.resolve()), *earlier.record.started_from] if earlier else [],
        )
        with Run.creating(path, record, self.dataset, earlier, self.skills) as history:
            history.add(self.baseline, USER)
            if earlier:
                confined = all(candidate.confined for candidate in earlier.history.candidates)
                for candidate in map(earlier.history.find, earlier.history.frontier()):
                    if candidate.fingerprint != fingerprint(self.baseline.source):
                        history.add(self._imported(earlier, candidate), IMPORTED, confined)

    def _imported(self, earlier: Run, candidate: Candidate) -> Proposal:
        """Its old hypothesis stays behind: that may quote what this run's method hides."""
        recipe, info = recipe_of(candidate, earlier.history), earlier.history.info
        alike = all(
            getattr(info, name) == getattr(self.dataset.info, name) for name in ("kind", "inputs", "plain_labels")
        )
        fits = alike and not candidate.memo.get("own") and not candidate.memo.get("recipe", {}).get("own_harness")
        return Proposal(
            name=candidate.id.partition("-")[2].replace("baseline", "earlier-baseline"),
            source=earlier.history.source(candidate.id),
            hypothesis=f"{candidate.id} on the frontier of the run {earlier.path.resolve().name}.",
            memo={"recipe": recipe.model_dump(exclude_defaults=True), "general": candidate.memo.get("general")}
            if recipe and fits
            else {},
        )


def baseline_of(job: Job, dataset: Dataset) -> Proposal:
    if job.harness:
        source = read_harness(job.harness)
        return Proposal(name="baseline", source=source, hypothesis="Your harness, as it is.", memo={"own": True})
    info, template = dataset.info, job.template(dataset)
    prompt = template.text if template else None
    zero_shot = "Zero-shot: list the labels and allow only those." if info.kind == kinds.DEFAULT else "Zero-shot."
    return Proposal(
        name="baseline",
        source=source_of(baseline_recipe(info, prompt, template), info),
        hypothesis="Your prompt, as it is." if prompt else zero_shot,
        memo={"prompt": prompt, "template": template.model_dump(mode="json")} if template else {"prompt": None},
    )
