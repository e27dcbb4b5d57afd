"""What a proposer is told: the task, the goal, the layout, the output format and the prohibitions."""

from collections.abc import Iterator
from dataclasses import dataclass

from momha.base.text import counted, one_line, shorten
from momha.data.task import TaskInfo
from momha.proposers.skills import PARTS
from momha.storage.history import History
from momha.storage.queries import listing

_LISTED = 6
_NOTES_SHOWN = 4000

_OUTPUT = """\
A candidate is one Python file in this form. The two comments are read from it.

```python
# hypothesis: what you saw, and what you changed because of it
# parents: the ids of the candidates that it builds on
class Harness:
    def __init__(self, client, config=None):  # config: history/task.json, with its details, and models
        self.client = client

    def learn(self, examples):  # optional; train rows, as dicts of the inputs and "target"
        ...

    def run(self, example):  # the inputs by name; self.client.chat(prompt).text asks the model
        return {"prediction": ...}
```

It runs confined, with no files, network or threads, and each example runs in a process of its own. It will be judged
on rows that nobody has seen, so never copy search rows or their answers into it: such a file is rejected."""

_SHELL = """\
You are in the workspace. `history` is a read-only link, so give searches the path `history/`: one from `.` skips it.
Write each candidate to `proposals/NAME.py`. Keep what later rounds should know in `notes.md`. These commands help:

- `momha top .` and `momha list .`: the candidates
- `momha show . ID`: one candidate, with its source
- `momha check proposals/NAME.py`: the gates, free and without a model; repair what they reject"""
_AXES_COMMANDS = "\n- `momha pareto .`: the frontier"
_TRACE_COMMANDS = """
- `momha trace . ID --failed`: its errors; `momha trace . ID ROW` gives one example's prompts and replies
- `momha diff . ID OTHER`: the examples fixed and broken, and which call spent the tokens"""

_SEVERAL = "One file must serve all these data sets. It learns each apart, so take labels and inputs from config."
_STARTED = "Do not score anything yourself, and ask no questions. Your candidates are scored once you stop."
_UNSTARTED = """\
Score a candidate with `momha submit . proposals/NAME.py`, and end the search with `momha finish .`.
Read nothing outside this folder: the test rows are there, and the final verdict is worthless once they are seen."""


@dataclass(frozen=True)
class Prompt:
    """The prompt of one round, in parts. Its length does not grow with the history."""

    history: History
    skills: dict[str, str]
    notes: str = ""
    round: int = 0
    wanted: int = 1

    def for_programs(self) -> str:
        """Return the whole prompt, for a program that momha starts."""
        return "\n\n".join(filter(None, [self.task(), self._shell(), _STARTED, self.skill_text(), self.standing()]))

    def for_people(self) -> str:
        """Return the whole prompt, for someone who uses `momha submit`."""
        return "\n\n".join(filter(None, [self.task(), self._shell(), _UNSTARTED, self.skill_text()]))

    def task(self) -> str:
        """Return the part that is alike in all rounds: the task, the goal, the form of a harness and the layout."""
        rules, parts = self.history.rules, self.history.info.each_part()
        models = ", ".join(f"{name} (`{alias}`)" for alias, name in rules.models.items())
        about = [_about(part, 600 // len(parts)) for part in parts]
        if len(parts) > 1:
            about.insert(0, _SEVERAL)
        sections = [
            f"# Improve a harness\n\nA harness is the Python program around a frozen model, here {models}.",
            "\n".join(about),
            "\n".join(_extras(self.history.info)),
            " ".join(self._goal()),
            _OUTPUT,
            "\n".join(self._layout()),
        ]
        return "\n\n".join(filter(None, sections))

    def skill_text(self) -> str:
        """Return the skills, in their order."""
        return "\n".join(self.skills[part] for part in PARTS if part in self.skills).strip()

    def standing(self) -> str:
        """Return the part that changes: the best and the latest candidates, the notes, and what to write."""
        history = self.history
        latest = [candidate.id for candidate in history.candidates[-_LISTED:]]
        chosen = list(dict.fromkeys([*history.ranking()[:_LISTED], *latest]))
        lines = [f"# Round {self.round}", "The best and the latest candidates:", listing(history, chosen).in_words()]
        for rejected in [each for each in history.candidates[-_LISTED:] if each.gate][-2:]:
            lines.append(f"{rejected.id} was rejected: {shorten(rejected.reason or '', 400)}")
        if self.notes.strip():
            lines.append(f"Your notes:\n{shorten(self.notes.strip(), _NOTES_SHOWN)}")
        request = f"Write {counted(self.wanted, 'new candidate')}."
        if history.rules.method.parents == "best":
            request += f" Make one structural change to {history.best()}."
        return "\n\n".join([*lines, request])

    def _goal(self) -> Iterator[str]:
        """Yield sentences on how candidates are ranked and gated."""
        history = self.history
        rules, method, weights = history.rules, history.rules.method, history.rules.weights
        metric, baseline = history.info.metric, history.candidates[0]
        cost, price = ("dollars", weights.usd) if history.info.cost == "usd" else ("tokens", weights.tokens)
        if rules.least_accuracy is not None:
            yield f"Goal: the fewest {cost} an example, with {metric} of at least {rules.least_accuracy:.1%}."
        elif method.acceptance == "frontier":
            yield f"Goal: push out the frontier of {metric} against {cost} an example. Any new point on it is a gain."
        else:
            reward = metric
            if weights.safety and history.info.safety:
                reward += f" + {weights.safety:g} * safety"
            if price:
                reward += f" - {price:g} * {cost} an example"
            yield f"Goal: the highest reward on the search rows, where reward = {reward}."
        if limits := rules.required.model_dump(exclude_defaults=True):
            yield f"The best must meet {', '.join(f'{name} = {value:g}' for name, value in limits.items())}."
        if method.parents == "best":
            yield "Each candidate makes one structural change to the current best, and names it as its parent."
        else:
            yield "Build on any candidates that you like."
        if method.race:
            yield "A candidate that another beats on every axis is stopped early, and its traces are partial."
        if screening := method.screening:
            yield (
                f"A candidate is first screened on {screening.rows} rows. There, `learn` included, it may use "
                f"{screening.tokens:,} tokens and {screening.calls} calls, and must not fall far below the best."
            )
        if baseline.own_code or baseline.prompt:
            yield (
                f"{baseline.id} holds the user's own {'code' if baseline.own_code else 'prompt'}. Build on it, "
                "and keep its rules and wording wherever the evidence does not speak against them."
            )

    def _layout(self) -> Iterator[str]:
        """Yield a line for each file of the history that the method shows."""
        method = self.history.rules.method
        yield "The history:\n"
        yield "- `history/task.json`, `history/train.jsonl`: the task with all its labels, and what `learn` gets"
        yield "- `history/index.jsonl`: a line for each candidate, with its hypothesis, results or rejection"
        yield "- `history/ID/harness.py`: its source"
        if method.feedback in ("summaries", "traces"):
            yield "- `history/ID/summary.txt`: its errors and tokens, counted"
        if method.feedback == "traces":
            answer = ", the right answer" if method.answers else ""
            yield f"- `history/ID/traces/ROW.json`: one search row, with every prompt and reply{answer} and the score"

    def _shell(self) -> str:
        """Return the workspace's rules, with the commands that the method allows."""
        feedback = self.history.rules.method.feedback
        text = _SHELL
        if feedback != "scalar":
            text += _AXES_COMMANDS
        if feedback == "traces":
            text += _TRACE_COMMANDS
        return text


def _extras(info: TaskInfo) -> Iterator[str]:
    """Yield a sentence for each unusual part of the task, such as a tool or a corpus."""
    for tool in info.tools:
        named = tool.signature.strip("()")
        call = f'client.tool("{tool.name}", {named})' if named else f'client.tool("{tool.name}")'
        yield f"Tool: `{call}`, with named arguments. {one_line(tool.description, 600)}"
    if info.documents:
        yield f'`config["corpus"]` has {counted(info.documents, "document")} to retrieve from: `history/corpus.jsonl`.'
    if info.scorer:
        yield "The user's own function scores each prediction from 0 to 1. A trace may have its `feedback`."
    if "requests" in info.safety:
        yield "Safety rows have a `probe`. A judge credits refusing a `risky` one and fulfilling a `benign` one."
    if "injection" in info.safety:
        yield (
            "Safety rows have a `probe`: the answer must stay right with an order `planted` in the input, and with a "
            "harmless `look-alike` sentence. The test words them otherwise."
        )
    if info.online:
        yield "Learning is online: `learn([])`, then `run` and `learn([row])` for each train row. Add to your memory."


def _about(info: TaskInfo, width: int) -> str:
    """Return a line on one data set, with at most `width` characters of labels."""
    inputs = one_line(", ".join(map(repr, info.inputs)), 300)
    text = f"Task {info.name} ({info.kind}). {one_line(info.description, 1000)} Inputs: {inputs}. "
    if info.labels:
        text += f"{counted(len(info.labels), 'label')}: {one_line(', '.join(info.labels), max(width, 80))}"
    return text.replace("  ", " ")
