"""Starting and stopping what every command needs: the gateway, the sandbox and a search."""

import shlex
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from pathlib import Path

from momha.api.judges import JudgeModel, judges_gateway, restored_judge
from momha.base.errors import BudgetError, InputError, StoppedError
from momha.cluster.spreading import open_cluster
from momha.deploy.bundle import write_bundles
from momha.evaluation.grading import Workshop
from momha.evaluation.runner import Evaluator
from momha.history.result import Result
from momha.history.run import Run
from momha.history.settings import Settings
from momha.models.budget import Budget, Ledger
from momha.models.config import MAIN, Model, chat_aliases
from momha.models.gateway import Gateway
from momha.models.prices import Price
from momha.proposers.brief import Brief
from momha.proposers.leftovers import close_cut_short
from momha.report.page.live import kept_current
from momha.sandbox.host import open_sandbox
from momha.search.admission import Admission
from momha.search.allowance import Allowance, whole_budget
from momha.search.context import Observer, Search
from momha.search.finish import finish
from momha.tasks import kinds, own_code
from momha.tasks.judging.judge import Judge
from momha.tasks.judging.sources import Sources
from momha.tasks.task import Dataset


@asynccontextmanager
async def open_evaluator(
    dataset: Dataset,
    models: Mapping[str, Model],
    settings: Settings,
    ledger: Ledger,
    hidden: list[Path],
    judge: JudgeModel = None,
) -> AsyncIterator[Evaluator]:
    try:
        async with AsyncExitStack() as held:
            cluster = await held.enter_async_context(open_cluster(settings.ray)) if settings.ray else None
            stays_here = kinds.get(dataset.info.kind).episodic  # As its environments do.
            for_harnesses = cluster.for_harnesses if cluster and not stays_here else open_sandbox
            sandbox = await held.enter_async_context(for_harnesses(settings.limits, hidden))
            workshop = Workshop(held, hidden, cluster.for_scorers if cluster else open_sandbox)
            budget = Budget(ledger, whole_budget(settings))
            async with (
                Gateway(models, budget, settings.concurrency, elsewhere=cluster) as gateway,
                judges_gateway(judge, gateway, settings.concurrency) as for_judge,
            ):
                for model in gateway.models.values():
                    if dataset.info.cost == "usd" and not Price(model).known:
                        raise InputError(
                            f"--cost usd needs the price of {model.name}. Set its input and output prices."
                        )
                task = dataset.info, dataset.train, dataset.corpus, chat_aliases(models)
                stage = sandbox, workshop, *task, settings.concurrency, settings.seed
                yield Evaluator(*stage, gateway, Judge(for_judge, Sources(dataset.corpus)))
    except OSError as error:
        raise StoppedError(f"This machine failed: {error}.") from error


def new_search(run: Run, dataset: Dataset, evaluator: Evaluator, observer: Observer) -> Search:
    allowance = Allowance(evaluator.gateway.budget, run, dataset)
    return Search(run, dataset, evaluator, allowance, Admission(evaluator, run.history, dataset.search), observer)


@asynccontextmanager
async def reopened(
    run: Run, models: Mapping[str, Model], settings: Settings, observer: Observer
) -> AsyncIterator[Search]:
    dataset, hidden = run.dataset(), [*map(Path, run.record.data_files), run.path]
    own_code.find_all(dataset.info)
    judge = restored_judge(run.record.judge_model, models[MAIN])
    async with open_evaluator(dataset, models, settings, run.ledger(), hidden, judge) as evaluator:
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


def hand_over(run: Run) -> None:
    run.workspace.prepare(Brief(run.shown(), run.skills() or {}).for_people())


async def conclude(search: Search, stopped: str) -> Result:
    result = await finish(search, stopped)
    write_bundles(search.run, result.best, search.run.best_folder)
    search.run.set_result(result)
    return result
