"""Search for the best program around a frozen language model, and prove it on held-out data."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

# Names load on first use: `momha --help` and the confined worker need none of them.
if TYPE_CHECKING:
    from momha.api.caching import cache as cache
    from momha.api.checking import check as check
    from momha.api.diagnosing import doctor as doctor
    from momha.api.evaluating import evaluate as evaluate
    from momha.api.initialising import init as init
    from momha.api.judge_checking import judge_check as judge_check
    from momha.api.reading import diff as diff
    from momha.api.reading import list_candidates as list_candidates
    from momha.api.reading import pareto as pareto
    from momha.api.reading import show as show
    from momha.api.reading import top as top
    from momha.api.reading import trace as trace
    from momha.api.reporting import write_report as write_report
    from momha.api.searching import optimize as optimize
    from momha.api.searching import resume as resume
    from momha.api.submitting import finish as finish
    from momha.api.submitting import submit as submit
    from momha.api.synthesising import synth as synth
    from momha.api.transferring import transfer as transfer
    from momha.api.writing import harness as harness
    from momha.base.errors import BudgetError as BudgetError
    from momha.base.errors import ColumnsError as ColumnsError
    from momha.base.errors import HarnessError as HarnessError
    from momha.base.errors import InputError as InputError
    from momha.base.errors import MomhaError as MomhaError
    from momha.base.errors import RejectedError as RejectedError
    from momha.base.errors import StoppedError as StoppedError
    from momha.demo_task import demo as demo
    from momha.deploy.exporting import export as export
    from momha.deploy.loading import aload as aload
    from momha.deploy.loading import load as load
    from momha.deploy.predicting import predict as predict
    from momha.deploy.refreshing import refresh as refresh
    from momha.deploy.serving import serve as serve
    from momha.history.candidates import Proposal as Proposal
    from momha.history.result import Result as Result
    from momha.history.result import Waiting as Waiting
    from momha.models.config import Model as Model
    from momha.tasks.task import Task as Task

_NAMES = {
    "api.caching": "cache",
    "api.checking": "check",
    "api.evaluating": "evaluate",
    "api.diagnosing": "doctor",
    "api.initialising": "init",
    "api.judge_checking": "judge_check",
    "api.reporting": "write_report",
    "api.transferring": "transfer",
    "deploy.exporting": "export",
    "deploy.predicting": "predict",
    "deploy.serving": "serve",
    "api.reading": "diff list_candidates pareto show top trace",
    "api.searching": "optimize resume",
    "api.submitting": "finish submit",
    "api.synthesising": "synth",
    "api.writing": "harness",
    "base.errors": "BudgetError ColumnsError HarnessError InputError MomhaError RejectedError StoppedError",
    "demo_task": "demo",
    "deploy.loading": "aload load",
    "deploy.refreshing": "refresh",
    "history.candidates": "Proposal",
    "history.result": "Result Waiting",
    "models.config": "Model",
    "tasks.task": "Task",
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names.split()}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'momha' has no attribute {name!r}")
    return getattr(import_module(f"momha.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
