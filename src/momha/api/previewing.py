"""A harness's first request, for the user to read before anything is paid for."""

from momha.base.text import plain, shorten
from momha.evaluation.mock import mock_host
from momha.models.config import MAIN
from momha.sandbox.host import open_sandbox
from momha.sandbox.limits import Limits
from momha.sandbox.outcome import Outcome, Program
from momha.tasks.task import Dataset

_LONGEST_TURN, _MOST_TURNS = 1200, 8
_TRAIN_ROWS = 100


def first_request(dry_run: list[Outcome]) -> str:
    """In words, from a harness's run on a stand-in model."""
    request = next((outcome.calls[0].request for outcome in dry_run if outcome.calls), None)
    if request is None:
        return "First request: none in a dry run."
    turns = [f"[{turn.role}] {shorten(turn.content, _LONGEST_TURN)}" for turn in request.messages]
    if len(turns) > _MOST_TURNS:
        half = _MOST_TURNS // 2
        turns[half:-half] = [f"[messages left out: {len(turns) - _MOST_TURNS}]"]
    return plain("\n".join(["First request:", *turns]).replace("\n", "\n  "))


async def dry_run(source: str, dataset: Dataset, limits: Limits) -> list[Outcome]:
    """On the first search row and a sample of the rest, for a command that has no evaluator."""
    info = dataset.info.each_part()[0]
    host, train = mock_host(info.labels), dataset.info.rows_of(info, dataset.train)[:_TRAIN_ROWS]
    config = info.harness_config([MAIN], dataset.corpus[:_TRAIN_ROWS])
    program = Program(source, config, [row.example() for row in train])
    async with open_sandbox(limits) as sandbox, sandbox.learn(program, host) as harness:
        return [] if harness.learning.failure else [await harness.run(dataset.search[0].inputs, 0, host)]
