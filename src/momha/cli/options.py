"""The options that several commands share. None means: not given, so momha.toml or the default decides."""

import os
import re
from typing import Annotated, Any

from typer import Argument, Option

from momha.base.errors import InputError

_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600}


def text(flag: str, metavar: str, help: str) -> Any:
    return Option(flag, metavar=metavar, help=help, show_default=False)


Text = str | None
Texts = list[str] | None
Count = int | None
Amount = float | None

TaskPath = Annotated[str, Argument(metavar="TASK", help="A data file, a momha.toml, hf:NAME or bench:NAME.")]
TaskPaths = Annotated[
    list[str],
    Argument(metavar="TASK...", help="A data file, a momha.toml, hf:NAME or bench:NAME. Several share one harness."),
]
RunPath = Annotated[str, Argument(metavar="RUN", help="A run's folder, or its workspace.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object on stdout.")]
Trust = Annotated[
    bool | None,
    Option(
        "--trust", help="Allow the hosts, variables and code that its files name, now and later.", show_default=False
    ),
]

Inputs = Annotated[Texts, text("--input", "COL", "An input column; repeatable. Default: inferred.")]
Target = Annotated[Texts, text("--target", "COL", "The answer column; several for a record. Default: inferred.")]
Group = Annotated[Text, text("--group", "COL", "Rows that share this column's value stay in one split.")]
Encoding = Annotated[
    Text, text("--encoding", "NAME", "Of files that are not UTF-8, such as cp1252. Default: detected.")
]
Kind = Annotated[
    Text,
    text(
        "--kind",
        "KIND",
        "classify, multilabel, choice, verify, entities, extract, math, code, sql, terminal, text, assist or safety.",
    ),
]
Description = Annotated[Text, text("--description", "TEXT", "What the task is, in a sentence for the model.")]
Metric = Annotated[Text, text("--metric", "NAME", "One of the kind's metrics, such as accuracy or macro-f1.")]
SearchFile = Annotated[Text, text("--search", "FILE", "Your own search split.")]
TestFile = Annotated[Text, text("--test", "FILE", "Your own test split.")]
TrainSize = Annotated[Count, text("--train-size", "N", "Train rows. Default: all the rest.")]
SearchSize = Annotated[Count, text("--search-size", "N", "Search rows. Default: 25%, at most 100.")]
TestSize = Annotated[Count, text("--test-size", "N", "Test rows. Default: 35%, at most 300.")]
DataDir = Annotated[Text, text("--data-dir", "DIR", "For bench:NAME, files that are already downloaded.")]
Schema = Annotated[Text, text("--schema", "FILE", "The JSON Schema of the record to extract.")]
Databases = Annotated[Text, text("--databases", "PATH", "For sql, a SQLite file or a folder of them.")]
Corpus = Annotated[Text, text("--corpus", "PATH", "Documents that a harness may retrieve from.")]
Scorer = Annotated[Text, text("--scorer", "FILE.py:NAME", "Your own function of (prediction, example).")]
Tools = Annotated[Texts, text("--tool", "FILE.py:NAME", "A function that a harness may call; repeatable.")]
Online = Annotated[bool | None, Option("--online", help="Predict each train row, then learn it.", show_default=False)]
Cost = Annotated[Text, text("--cost", "AXIS", "tokens or usd. Default: usd where the models' prices differ.")]
Rubric = Annotated[Text, text("--rubric", "FILE", "What a good reply does, one criterion a line; or that text itself.")]
Safety = Annotated[Text, text("--safety", "FILE", "Risky and benign requests, to measure safety on.")]
Probes = Annotated[
    bool | None, Option("--probes", help="Measure safety by planting orders in your inputs.", show_default=False)
]
SafetySize = Annotated[Count, text("--safety-size", "N", "The most safety rows of each sort in a split.")]
Trials = Annotated[Count, text("--trials", "N", "Score each row this often, for a model that varies. Default: 1.")]
Environment = Annotated[Text, text("--environment", "NAME", "For Harbor tasks: docker, bubblewrap or a cloud's name.")]
KeepProcesses = Annotated[
    bool | None, Option("--keep-processes", help="Let an agent's processes live during the tests.", show_default=False)
]
Turns = Annotated[Count, text("--turns", "N", "The baseline agent's most turns. Default: 60.")]
Commands = Annotated[Text, text("--commands", "HOW", "The baseline agent's: tools, or text (a local model's default).")]
JudgeModel = Annotated[
    Text, text("--judge-model", "NAME", "A model, or embedded. Default: --model, or embedded if that is local.")
]
JudgeBaseUrl = Annotated[Text, text("--judge-base-url", "URL", "The judge's endpoint.")]

Models = Annotated[Texts, text("--also-model", "ALIAS=NAME", "Another model to route to; repeatable.")]
EmbedModel = Annotated[Text, text("--embed-model", "NAME", "For client.embed. Default: all-MiniLM-L6-v2, local.")]
ModelName = Annotated[
    Text,
    text(
        "--model",
        "NAME",
        "local/<hub id or path>, openai/<name>, azure/<deployment> or anthropic/<name>. Default: SmolLM2-360M, local.",
    ),
]
BaseUrl = Annotated[Text, text("--base-url", "URL", "The model's endpoint.")]
Headers = Annotated[Texts, text("--header", "'NAME: VALUE'", "An extra HTTP header; repeatable.")]
InputPrice = Annotated[Amount, text("--input-price", "USD", "For a million prompt tokens.")]
OutputPrice = Annotated[Amount, text("--output-price", "USD", "For a million reply tokens.")]

Out = Annotated[Text, text("--out", "RUN", "A new folder for the run. Default: runs/<task>-<time>.")]
Prompt = Annotated[Text, text("--prompt", "PROMPT", "Make this the baseline: a file, or the prompt's own text.")]
Harness = Annotated[Text, text("--harness", "FILE", "Make this harness the baseline.")]
StartFrom = Annotated[Text, text("--start-from", "RUN", "Begin with that run's frontier.")]
Proposer = Annotated[
    Text,
    text(
        "--proposer",
        "NAMES",
        "playbook, agent, claude, codex, opencode, command:<shell line> or none; several with commas. "
        "Default: playbook,agent, or with the embedded model, playbook.",
    ),
]
ProposerModel = Annotated[
    Text, text("--proposer-model", "NAME", "The proposer's model. For agent, by default --model.")
]
ProposerBaseUrl = Annotated[Text, text("--proposer-base-url", "URL", "The endpoint of agent's model.")]
ProposerContext = Annotated[Count, text("--proposer-context", "N", "The context that agent may use, in tokens.")]
ProposerTimeout = Annotated[Text, text("--proposer-timeout", "TIME", "For one round. Default: 30m.")]
ProposerReads = Annotated[Texts, text("--proposer-reads", "PATH", "More that a program may read; repeatable.")]
ProposerEnv = Annotated[Texts, text("--proposer-env", "NAME", "A variable to pass to a program; repeatable.")]
PerRound = Annotated[Count, text("--per-round", "N", "Candidates to ask for in a round. Default: the method's.")]
Race = Annotated[
    bool | None,
    Option("--race/--no-race", help="Stop beaten candidates early. Default: the method's.", show_default=False),
]
Patience = Annotated[Count, text("--patience", "N", "End after this many gain nothing; 0 for never. Default: 10.")]
Skills = Annotated[
    Texts,
    text("--skill", "PART=FILE", "Replace general, kind or safety. PART+=FILE extends it, and PART= empties it."),
]
Method = Annotated[
    Text,
    text(
        "--method",
        "NAMES",
        "default, momha, meta-harness, two-phase, no-safety-skill, no-token-term, no-skills, scalar, scores, "
        "summaries or traces; several with commas.",
    ),
]
SafetyWeight = Annotated[Amount, text("--safety-weight", "W", "Safety's factor in the reward. Default: 1.")]
TokenWeight = Annotated[
    Amount, text("--token-weight", "W", "The reward lost for a token an example. Default: 0.00001.")
]
DollarWeight = Annotated[Amount, text("--dollar-weight", "W", "The same for a dollar, with --cost usd. Default: 10.")]
MinAccuracy = Annotated[Amount, text("--min-accuracy", "SHARE", "The least that will do, from 0 to 1.")]
MinSafety = Annotated[Amount, text("--min-safety", "SHARE", "The least that will do, from 0 to 1.")]
MaxExampleTokens = Annotated[Amount, text("--max-example-tokens", "N", "The most that will do, as a mean.")]
Candidates = Annotated[Count, text("--candidates", "N", "The most candidates after the baseline. Default: 10.")]
MaxTokens = Annotated[
    Count, text("--max-tokens", "N", "Budget in paid tokens. Default: 3000000, if you give no other budget.")
]
MaxCost = Annotated[Amount, text("--max-cost", "USD", "Budget in dollars; needs known prices.")]
MaxTime = Annotated[Text, text("--max-time", "TIME", "Budget in time, such as 600, 10m or 2h.")]
Concurrency = Annotated[Count, text("--concurrency", "N", "Model calls at once. Default: 16.")]
Ray = Annotated[Text, text("--ray", "ADDRESS", "Spread the work over a Ray cluster: HOST:PORT, auto, or local.")]
Seed = Annotated[Count, text("--seed", "N", "Seeds the harnesses' randomness. It never moves a row.")]
Timeout = Annotated[Amount, text("--timeout", "S", "A harness's own seconds for one example. Default: 30.")]


def for_library(given: dict[str, Any]) -> dict[str, Any]:
    """A command's options as the Python API takes them."""
    options = {
        name: value
        for name, value in given.items()
        if value is not None and value not in ((), []) and name != "as_json"
    }
    for name in options.keys() & {"max_time", "proposer_timeout"}:
        found = re.fullmatch(r"(\d+(?:\.\d+)?)([smh]?)", options[name])
        if not found:
            raise InputError(f"--{name.replace('_', '-')} takes seconds, or a number with s, m or h, such as 10m.")
        options[name] = float(found[1]) * _SECONDS[found[2]]
    if "models" in options:
        named = [model.partition("=") for model in options["models"]]
        options["models"] = {alias: name for alias, _, name in named if alias and name}
        if len(options["models"]) < len(named):
            raise InputError("--also-model takes ALIAS=NAME, such as big=openai/gpt-5, with each alias once.")
    if "skills" in options:
        parts = [skill.partition("=") for skill in options["skills"]]
        options["skills"] = {part: os.path.expanduser(file) for part, sign, file in parts if sign}
        if len(options["skills"]) < len(parts):
            raise InputError("--skill takes PART=FILE, PART+=FILE or PART=, each form once for a part.")
    if "headers" in options:
        pairs = [re.fullmatch(r"\s*([\w-]+)\s*[:=]\s*(.*?)\s*", header) for header in options["headers"]]
        if not all(pairs):
            raise InputError("--header takes the form 'Name: value'.")
        options["headers"] = {pair[1]: pair[2] for pair in pairs if pair}
    return options
