"""Groups of options that several commands take. A command reads them from its context."""

import inspect
from collections.abc import Callable
from typing import Any

from momha.cli import options as o

Command = Callable[..., None]

TASK = {
    "inputs": o.Inputs,
    "target": o.Target,
    "group": o.Group,
    "encoding": o.Encoding,
    "kind": o.Kind,
    "description": o.Description,
    "metric": o.Metric,
    "search": o.SearchFile,
    "test": o.TestFile,
    "train_size": o.TrainSize,
    "search_size": o.SearchSize,
    "test_size": o.TestSize,
    "data_dir": o.DataDir,
    "json_schema": o.Schema,
    "databases": o.Databases,
    "corpus": o.Corpus,
    "scorer": o.Scorer,
    "tools": o.Tools,
    "online": o.Online,
    "cost": o.Cost,
    "rubric": o.Rubric,
    "safety": o.Safety,
    "probes": o.Probes,
    "safety_size": o.SafetySize,
    "trials": o.Trials,
    "environment": o.Environment,
    "keep_processes": o.KeepProcesses,
    "turns": o.Turns,
    "commands": o.Commands,
}
ENDPOINT = {"base_url": o.BaseUrl, "headers": o.Headers}
PRICES = {"input_price": o.InputPrice, "output_price": o.OutputPrice}
MODEL = {
    "model": o.ModelName,
    **ENDPOINT,
    **PRICES,
    "models": o.Models,
    "embed_model": o.EmbedModel,
}
JUDGE = {"judge_model": o.JudgeModel, "judge_base_url": o.JudgeBaseUrl}
LIMITS = {"min_accuracy": o.MinAccuracy, "min_safety": o.MinSafety, "max_example_tokens": o.MaxExampleTokens}
PROPOSER = {
    "proposer": o.Proposer,
    "proposer_model": o.ProposerModel,
    "proposer_base_url": o.ProposerBaseUrl,
    "proposer_context": o.ProposerContext,
    "proposer_timeout": o.ProposerTimeout,
    "proposer_reads": o.ProposerReads,
    "proposer_env": o.ProposerEnv,
}
METHOD = {
    "method": o.Method,
    "per_round": o.PerRound,
    "skills": o.Skills,
    "safety_weight": o.SafetyWeight,
    "token_weight": o.TokenWeight,
    "dollar_weight": o.DollarWeight,
    "race": o.Race,
    "patience": o.Patience,
    **LIMITS,
}
BUDGET = {"max_tokens": o.MaxTokens, "max_cost": o.MaxCost, "max_time": o.MaxTime, "concurrency": o.Concurrency}
CLUSTER = {"ray": o.Ray}
RUNNING = {"seed": o.Seed, "timeout": o.Timeout}


def takes(*groups: dict[str, Any]) -> Callable[[Command], Command]:
    """Put these options in the place of the command's `**_`."""

    def extend(command: Command) -> Command:
        added = {name: annotation for group in groups for name, annotation in group.items()}
        *own, _ = inspect.signature(command).parameters.values()
        keyword = inspect.Parameter.KEYWORD_ONLY
        more = [inspect.Parameter(name, keyword, default=None, annotation=added[name]) for name in added]
        vars(command)["__signature__"] = inspect.Signature([*own, *more])
        command.__annotations__.update(added)
        return command

    return extend
