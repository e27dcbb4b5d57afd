"""Starting, reopening and ending a search."""

import shlex
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

from momha.api.evaluators import open_evaluator
from momha.api.reopening import Reached
from momha.base.errors import BudgetError, StoppedError
from momha.deploy.bundle import write_bundles
from momha.evaluation.runner import Evaluator
from momha.history.result import Result
from momha.history.run import Run
from momha.history.settings import Settings
from momha.models.gateway import Gateway
from momha.proposers.brief import Brief
from momha.proposers.leftovers import close_cut_short
from momha.report.page.live import kept_current
from momha.search.admission import Admission
from momha.search.allowance import Allowance
from momha.search.context import Observer, Search
from momha.search.finish import finish
from momha.tasks.task import Dataset


def new_search(run: Run, dataset: Dataset, evaluator: Evaluator, observer: Observer) -> Search:
    allowance = Allowance(evaluator.gateway, run, dataset)
    return Search(run, dataset, evaluator, allowance, Admission(evaluator, run.history, dataset.search), observer)


@asynccontextmanager
async def reopened(run: Run, reached: Reached, settings: Settings, observer: Observer) -> AsyncIterator[Search]:
    dataset, hidden = run.dataset(), [*map(Path, run.record.data_files), run.path]
    async with open_evaluator(
        dataset, reached.models, settings, run.ledger(), hidden, reached.judge, say=observer.say
    ) as evaluator:
        run.update(settled=None)
        close_cut_short(run, evaluator.gateway.budget.ledger, settings.proposer)
        yield new_search(run, dataset, evaluator, observer)


@contextmanager
def resumable(run: Run) -> Iterator[None]:
    """Keeps the report current, and says how to go on after a stop."""
    folder = shlex.quote(str(run.path))
    try:
        with kept_current(run):
            yield
    except BudgetError as error:
        raise BudgetError(f"{error} Nothing is lost; give a larger budget to: momha resume {folder}") from None
    except (StoppedError, OSError) as error:
        end = f"\nTo test what there is and end: momha finish {folder}" * (len(run.history.ranking()) > 1)
        raise StoppedError(f"{error}\nNothing is lost. To carry on: momha resume {folder}{end}") from error


def say_endpoints(search: Search, *more: Gateway) -> None:
    """Print each hosted model with the server that gets its requests."""
    gateways = filter(None, [search.evaluator.gateway, search.evaluator.judge.gateway, *more])
    hosted = dict.fromkeys(model.where for gateway in gateways for model in gateway.models.values() if model.base_url)
    if hosted:
        search.observer.say(f"Requests go to {', '.join(hosted)}.")


def hand_over(run: Run) -> None:
    run.workspace.prepare(Brief(run.shown(), run.skills() or {}).for_people())


async def conclude(search: Search, stopped: str) -> Result:
    result = await finish(search, stopped)
    write_bundles(search.run, result.best, search.run.best_folder)
    search.run.set_result(result)
    return result
