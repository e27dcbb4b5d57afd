"""The layouts in which other tools export examples: how each is known, and where its inputs and answers are."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace

from momha.kit import normalise
from momha.tasks import columns, format_rows
from momha.tasks.files import Record
from momha.tasks.structured import decoded
from momha.tasks.task import Task

_SAMPLE_ROWS = 200


@dataclass(frozen=True)
class Format:
    """Its patterns match whole column names in lower case. A key of an `opened` object is the column `object.key`."""

    name: str
    marks: tuple[str, ...]  # A file is of this format if it has a column for each, and `fits`.
    inputs: str = ""
    answers: str = ""
    undecided: str = ""  # The user's own columns, of which the layout does not tell. All others are bookkeeping.
    if_varied: str = ""  # Inputs, unless all rows have the same value.
    opened: tuple[str, ...] = ()
    left_out: tuple[tuple[str, str, str], ...] = ()  # A column, its value, and which rows those are.
    rows: Callable[[Record], Iterable[Record | str]] = lambda record: [record]  # Or which rows are left out.
    fits: Callable[[list[Record], Task], bool] = lambda sample, task: True
    settings: Mapping[str, str] = field(default_factory=dict)  # The task's, unless the user chose otherwise.
    annotated: bool = False  # Several people may have answered one example.
    omits_empty: bool = False  # An annotation with nothing marked has no cell.
    asserted: bool = False  # The answers are promptfoo's assertions.


def _has_no_other_answer(sample: list[Record], task: Task) -> bool:
    """A layout whose names are everyday words is not taken for granted beside a column such as `label`."""
    return columns.named(columns.names(sample), columns.ANSWER_NAMES) is None


def _has_only(pattern: str) -> Callable[[list[Record], Task], bool]:
    return lambda sample, task: len(matching(pattern, known := columns.names(sample))) == len(known)


def _other_than(bookkeeping: str) -> str:
    return rf"(?!({bookkeeping})(\..*)?$).*"


_PRODIGY = ("_input_hash|_task_hash|_view_id", "answer", "text")
_IGNORED = ("answer", "ignore", "that were ignored")
_SQUAD = Format(
    "SQuAD",
    marks=("context", "question", r"answers\.answer_start"),
    opened=("answers",),
    inputs="context|question",
    answers="answers",
    rows=format_rows.squad,
    settings={"kind": "text", "group": "context"},
)

FORMATS = (
    Format(
        "promptfoo tests",
        marks=(r"__expected\d*",),
        inputs="(?!__).*",
        answers="__expected",
        rows=format_rows.promptfoo_table,
        asserted=True,
    ),
    Format(
        "promptfoo tests",
        marks=(r"vars\..*", "assert|defaulttest"),
        opened=("vars",),
        inputs=r"vars\..*",
        answers="assert",
        rows=format_rows.promptfoo_test,
        asserted=True,
    ),
    Format(
        "a Label Studio export",
        marks=(r"data\..*", "annotations"),
        opened=("data", "result"),
        answers=r"result\..*",
        undecided=r"data\..*",
        rows=format_rows.label_studio_task,
        annotated=True,
        omits_empty=True,
    ),
    Format(
        "a Label Studio export",
        marks=("annotator", "annotation_id", "lead_time"),
        undecided=_other_than("id|annotator|annotation_id|created_at|updated_at|lead_time|agreement|history"),
        rows=format_rows.label_studio_line,
        annotated=True,
        omits_empty=True,
    ),
    Format(
        "Prodigy's decisions on labels",
        marks=(*_PRODIGY, "label"),
        fits=lambda sample, task: all(
            record.get("_view_id", "classification") == "classification" and "accept" not in record for record in sample
        ),
        inputs="text",
        if_varied="label",
        answers="answer",
        left_out=(_IGNORED,),
        settings={"description": "Decide whether the label {label} applies to the text: accept or reject."},
        annotated=True,
    ),
    Format(
        "Prodigy's annotations",
        marks=_PRODIGY,
        inputs="text",
        if_varied="options",
        answers="spans|accept|user_input",
        left_out=(_IGNORED, ("answer", "reject", "that were rejected")),
        rows=format_rows.prodigy,
        annotated=True,
    ),
    _SQUAD,
    replace(_SQUAD, marks=("paragraphs|data",), fits=lambda sample, task: format_rows.has_paragraphs(sample[0])),
    Format(
        "a LangSmith data set",
        marks=(r"inputs\..*", r"outputs\..*"),
        opened=("inputs", "outputs"),
        inputs=r"inputs\..*",
        answers=r"outputs\..*",
    ),
    Format(
        "input_ and output_ columns",
        marks=("input_.+", "output_.+"),
        fits=_has_only(r"(input|output|metadata)_.+|(example_|dataset_)?(id|split)s?|metadata|(created|modified)_at"),
        inputs="input_.+",
        answers="output_.+",
    ),
    Format(
        "Langfuse data set items",
        marks=(r"input(\..*)?", r"expected[ _]?output(\..*)?"),
        fits=_has_no_other_answer,
        opened=("input", "expectedoutput", "expected_output", "expected output"),
        inputs=r"input(\..*)?",
        answers=r"expected[ _]?output(\..*)?",
        undecided=_other_than("status|metadata|(.*[ _]|project|dataset|source.*)?id|dataset_?name|.*ated_?at|media.*"),
        left_out=(("status", "archived", "that are archived"),),
    ),
    Format(
        "OpenAI evals",
        marks=("input", "ideal"),
        fits=_has_no_other_answer,
        inputs="input",
        answers="ideal",
        undecided=_other_than("id|metadata"),
    ),
    Format(
        "OpenAI evals",
        marks=(r"item\..*",),
        fits=_has_only("item|sample|id"),
        opened=("item",),
        undecided=r"item\..*",
    ),
    Format(
        "preference pairs",
        marks=(r"input\.messages", "preferred_output"),
        opened=("input",),
        inputs=r"input\.messages",
        answers="preferred_output",
    ),
    Format("preference pairs", marks=("prompt", "chosen", "rejected"), inputs="prompt", answers="chosen"),
    Format(
        "a fine-tuning file",
        marks=("prompt", "completion"),
        fits=_has_no_other_answer,
        inputs="prompt",
        answers="completion",
        undecided=_other_than("id"),
        rows=format_rows.completion,
    ),
    Format(
        "a fine-tuning file",
        marks=("messages|conversations",),
        fits=format_rows.ends_in_answers,
        inputs="messages|conversations",
        answers=format_rows.ASSISTANT,
        rows=format_rows.chat,
    ),
)


def format_of(records: list[Record], task: Task) -> Format | None:
    """The first that the records have, if any."""
    sample = records[:: len(records) // _SAMPLE_ROWS + 1]
    known = columns.names(sample)
    for form in FORMATS:
        names = [*known, *opened_columns(form, sample)]
        if all(matching(mark, names) for mark in form.marks) and form.fits(sample, task):
            return form
    return None


def matching(pattern: str, names: Iterable[str]) -> list[str]:
    return [name for name in names if pattern and re.fullmatch(pattern, normalise(name))]


def opened_columns(form: Format, records: list[Record]) -> dict[str, tuple[str, str]]:
    """For each `object.key`, those two. A column is opened if it holds only objects, and no chat messages."""
    found: dict[str, tuple[str, str]] = {}
    for name in matching("|".join(form.opened), columns.names(records)):
        cells = [decoded(record[name]) for record in records if record.get(name) not in (None, "")]
        if all(isinstance(cell, dict) and not {"role", "content"} <= cell.keys() for cell in cells):
            found |= {f"{name}.{key}": (name, key) for key in columns.names(cells)}
    return found
