"""The free checks that a harness passes before any call is paid for."""

import ast
from collections.abc import Mapping
from contextlib import suppress

from momha.base.errors import RejectedError
from momha.base.storage import digest
from momha.base.tasking import gather
from momha.evaluation.copying import CopyCheck
from momha.evaluation.mock import mock_host
from momha.evaluation.stage import Stage
from momha.sandbox import guard
from momha.sandbox.outcome import Outcome, WorkerLostError
from momha.tasks import kinds, splits
from momha.tasks.task import Row

_DRY_ROWS = 3
_DRY_TRAIN_ROWS = 100


def fingerprint(source: str) -> str:
    """Equal for files that differ only in comments, docstrings and layout."""
    tree = guard.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node) is not None:
            del node.body[0]
    try:
        return digest(ast.dump(tree))[:16]
    except RecursionError:
        raise RejectedError("guard", "an expression is nested too deeply; split it into steps") from None


class Gates:
    """`rows` are the ones that a dry run may use, and so may quote in a rejection."""

    def __init__(self, stage: Stage, rows: list[Row]) -> None:
        self._tier = kinds.get(stage.info.kind).guard
        self._dry_runs = [_DryRun(part, own) for part, own in stage.parts(rows)]

    async def check_own(self, source: str) -> list[Outcome]:
        """For the user's harness. Its parser suits its real model, so choking on the mock is no fault."""
        guard.check(source, self._tier)
        await self._dry_run(source, must_survive_mock=False)
        return [outcome for dry_run in self._dry_runs for outcome in dry_run.outcomes]

    async def check_proposal(self, source: str, earlier: Mapping[str, str], copies: CopyCheck) -> None:
        """`earlier` maps the fingerprints in the history to their candidates."""
        guard.check(source, self._tier)
        if twin := earlier.get(fingerprint(source)):
            raise RejectedError("duplicate", f"it is the same program as {twin}; change what it does")
        copies.check_text(source)
        await self._dry_run(source, must_survive_mock=True)
        with suppress(WorkerLostError):  # Such a harness will fail its examples anyway.
            await copies.check_recall(source)

    async def _dry_run(self, source: str, must_survive_mock: bool) -> None:
        for dry_run in self._dry_runs:
            await dry_run.check(source, must_survive_mock)


class _DryRun:
    def __init__(self, stage: Stage, rows: list[Row]) -> None:
        self._stage, self._smaller = stage, stage.with_less_corpus()
        self._rows = [row for row in rows[: _DRY_ROWS * stage.info.trials] if not row.trial]
        self.outcomes: list[Outcome] = []  # Of the latest check.
        self._train, _ = splits.draw(
            stage.train,
            max(_DRY_TRAIN_ROWS, 3 * len(stage.info.labels)),
            0,
            labelled=kinds.get(stage.info.kind).labelled,
        )

    async def check(self, source: str, must_survive_mock: bool) -> None:
        """On a sample of the train rows and corpus, for speed; on all of them before anything is held against it."""
        outcome = await self._fails_everywhere(source, self._smaller, self._train)
        sampled = len(self._train) < len(self._stage.train) or self._smaller is not self._stage
        if sampled and outcome and outcome.failure and outcome.failure.kind == "exception":
            outcome = await self._fails_everywhere(source, self._stage, self._stage.train)
        # The mock has no tools: the user's may cost money or act on the world.
        if outcome is None or outcome.failure is None or outcome.failure.kind == "absent":
            return
        if outcome.failure.kind == "interface":
            raise RejectedError("interface", outcome.failure.message)
        if must_survive_mock or not outcome.calls or outcome.failure.message.startswith("NameError"):
            raise RejectedError("dry run", outcome.failure.message)

    async def _fails_everywhere(self, source: str, stage: Stage, train: list[Row]) -> Outcome | None:
        """The first failed step, unless an example got through: failing on some costs only those."""
        host = mock_host(stage.info.labels)
        try:
            async with stage.sandbox.learn(stage.program(source, train), host) as harness:
                if harness.learning.failure:
                    return harness.learning
                outcomes = await gather(harness.run(row.inputs, 0, host) for row in self._rows)
        except WorkerLostError:
            raise RejectedError("dry run", "the harness's process died after learn()") from None
        self.outcomes = outcomes
        return outcomes[0] if all(outcome.failure for outcome in outcomes) else None
