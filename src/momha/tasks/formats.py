"""The layouts in which other tools export examples: how each is known, and where its inputs and answers are.

`FORMATS` has them all. Where a record is not yet a row, a function yields its rows, or a text that says which are left
out.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

from momha.data import columns, conversations
from momha.data.columns import decoded, value_at
from momha.data.files import Record
from momha.data.inference import are_labels, are_short
from momha.data.task import Task
from momha.errors import InputError
from momha.kit import normalise

Rows = Iterator[Record | str]
ASSISTANT = "assistant"  # The column of a conversation's last reply.
QUOTED = "__quoted"  # The column that lists the variables which a test's assertions quote.
UNANSWERABLE = ("unanswerable", "no answer", "")
CHAT_COLUMNS = ("messages", "conversations", "contents")
_SYSTEM_COLUMNS = ("system", "systeminstruction", "system_instruction", "system_prompt")
_CHAT_BOOKKEEPING = re.compile(
    r"(.*_)?id|tools|tool_choice|parallel_tool_calls|functions|metadata|split|source|system.*|schemaversion"
)
_JUDGED_BY = ("reference", "reply", "response", "ideal", "rubric")
_VARIABLE = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_CHANGES_A_TEST = (
    "threshold",
    "prefix",
    "suffix",
    "transform",
    "postprocess",
    "transformVars",
    "assertScoringFunction",
)
_MOST_COMBINATIONS = 1000
_RESULT_KEYS = {"labels", "choices", "taxonomy", "rating", "number"}
_SAMPLE_ROWS = 200
_PRODIGY = ("_input_hash|_task_hash|_view_id", "answer", "text")
_IGNORED = ("answer", "ignore", "that were ignored")


@dataclass(frozen=True)
class Format:
    """One layout.

    Its patterns match whole column names in lower case, and a key of an `opened` object is `object.key`.
    """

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


def format_of(records: list[Record], task: Task) -> Format | None:
    """Return the first format that the records have, if any."""
    sample = records[:: len(records) // _SAMPLE_ROWS + 1]
    known = columns.names(sample)
    for form in FORMATS:
        names = [*known, *opened_columns(form, sample)]
        if all(matching(mark, names) for mark in form.marks) and form.fits(sample, task):
            return form
    return None


def matching(pattern: str, names: Iterable[str]) -> list[str]:
    """Return the names that a pattern matches."""
    return [name for name in names if pattern and re.fullmatch(pattern, normalise(name))]


def opened_columns(form: Format, records: list[Record]) -> dict[str, tuple[str, str]]:
    """Return for each `object.key` those two. A column is opened if it holds only objects, and no chat messages."""
    found: dict[str, tuple[str, str]] = {}
    for name in matching("|".join(form.opened), columns.names(records)):
        cells = [decoded(record[name]) for record in records if record.get(name) not in (None, "")]
        if all(isinstance(cell, dict) and not {"role", "content"} <= cell.keys() for cell in cells):
            found |= {f"{name}.{key}": (name, key) for key in columns.names(cells)}
    return found


class Marked(list[Any]):
    """The choices or the spans that an annotator has marked."""


def promptfoo_table(record: Record) -> Rows:
    """Yield a row of promptfoo's CSV, with its assertions in one list."""
    variables = {name: cell for name, cell in record.items() if not name.startswith("__")}
    own = {normalise(name): cell for name, cell in record.items() if name not in variables}
    _check_settings({name.removeprefix("__"): cell for name, cell in own.items()})
    asserted = {name: cell for name, cell in own.items() if name.startswith("__expected")}
    filled = _filled(asserted, variables)
    yield variables | own | filled | {"__expected": [*filled.values()]} | _quoted([*asserted.values()], variables)


def promptfoo_test(record: Record) -> Rows:
    """Yield a test with the configuration's `defaultTest`, once for each combination of its listed values."""
    tests = [columns.cell(record, "defaultTest") or {}, record]
    for test in tests:
        _check_settings({**test, **(test.get("options") or {})})
    given = {name: value for test in tests for name, value in decoded(test.get("vars") or {}).items()}
    asserted = [each for test in tests for each in decoded(test.get("assert") or [])]
    expands = not any(value_at(test, "options.disableVarExpansion") in (True, "true") for test in tests)
    choices = (
        value if expands and isinstance(value, list) and value and isinstance(value[0], str) else [value]
        for value in given.values()
    )
    for count, values in enumerate(product(*choices)):
        if count == _MOST_COMBINATIONS:
            raise InputError(f"its lists of values make over {_MOST_COMBINATIONS:,} tests")
        own = dict(zip(given, values, strict=True))
        yield {**record, "vars": own, "assert": _filled(asserted, own), **_quoted(asserted, own)}


def label_studio_task(record: Record) -> Rows:
    """Yield a row for each annotation, or only for those marked as ground truth.

    Predictions and drafts are no answers.
    """
    annotations = decoded(columns.cell(record, "annotations") or [])
    done = [each for each in annotations if not each.get("was_cancelled")]
    if not done:
        yield "that were skipped" if annotations else "that nobody has annotated"
    for annotation in [each for each in done if each.get("ground_truth")] or done:
        controls = defaultdict(list)
        for result in annotation["result"]:
            if "from_name" in result:  # A relation has none.
                controls[result["from_name"]].append(result["value"])
        yield {**record, "result": {name: _control_answer(values) for name, values in controls.items()}}


def label_studio_line(record: Record) -> Rows:
    """Yield a line of JSON-MIN or CSV, which is one annotation."""
    if columns.cell(record, "annotation_id") in (None, ""):
        yield "that were skipped, or that nobody has annotated"
        return
    row = dict(record)
    for name, cell in record.items():
        values = value if isinstance(value := decoded(cell), list) else [value]
        if values and all(
            isinstance(each, dict) and (each.keys() & _RESULT_KEYS or [*each] == ["text"]) for each in values
        ):
            row[name] = _control_answer(values)
    yield row


def prodigy(record: Record) -> Rows:
    """Yield one of Prodigy's tasks, with its spans or choices as the answer."""
    view = record.get("_view_id")
    if view in ("ner", "spans"):
        yield "that judge one suggested span, and so do not list a text's entities"
        return
    row = {name: value for name, value in record.items() if name != "spans"}  # Beside choices, they only highlight.
    if view in ("ner_manual", "spans_manual") or (view != "choice" and record.keys() & {"spans", "tokens"}):
        row["spans"] = _spans(decoded(record.get("spans") or []))
    if "accept" in record:
        texts = {option["id"]: option.get("text", option["id"]) for option in decoded(record.get("options") or [])}
        are_named = all(isinstance(key, str) for key in texts)
        row["options"] = texts if are_named else list(texts.values())
        row["accept"] = Marked(key if are_named else texts[key] for key in decoded(record["accept"] or []))
    yield row


def has_paragraphs(record: Record) -> bool:
    """Return whether a record is one of SQuAD's articles, or a list of them."""
    tops = {"paragraphs": "paragraphs", "data": "data.0.paragraphs"}
    return any(
        isinstance(record.get(key), list) and value_at(record, f"{top}.0.qas") is not None for key, top in tops.items()
    )


def questions(record: Record) -> list[Record]:
    """Return the questions of SQuAD's articles, each with its passage. Any other record is its own."""
    if not has_paragraphs(record):
        return [record]
    return [
        {"title": article.get("title"), "context": paragraph["context"], **question}
        for article in record.get("data", [record])
        for paragraph in article["paragraphs"]
        for question in paragraph["qas"]
    ]


def squad(record: Record) -> Rows:
    """Yield each question with its acceptable answers."""
    for question in questions(record):
        if (given := columns.cell(question, "answers")) in (None, ""):
            yield "that have no answers"
        else:
            texts = value_at(given, "text") or UNANSWERABLE
            yield {
                **question,
                **dict.fromkeys(("answers", "answers.text"), texts if isinstance(texts, str) else [*texts]),
            }


def completion(record: Record) -> Rows:
    """Yield a row without the stop sequence that such files put after each answer."""
    yield {
        name: re.sub(r"\s(END|###)\s*$", "", cell)
        if normalise(name) == "completion" and isinstance(cell, str)
        else cell
        for name, cell in record.items()
    }


def chat(record: Record) -> Rows:
    """Yield the turns up to the user's last, after any system message that stands beside them, and the reply."""
    column = columns.named(record, CHAT_COLUMNS) or ""
    cell = decoded(record.get(column))
    try:
        turns, reply = conversations.split_reply(conversations.read_turns(cell))
        if turns and (system := record.get(columns.named(record, _SYSTEM_COLUMNS) or "")):
            content = system.get("parts") if isinstance(system, dict) else system
            turns = [*conversations.read_turns({"role": "system", "content": content}), *turns]
    except InputError:
        yield "whose messages hold tool calls, images or other things than text"
        return
    if value_at(cell, "-1.weight") == 0:
        yield "whose last reply has the weight 0"
    else:
        yield {**record, column: turns or None, ASSISTANT: reply}


def ends_in_answers(sample: list[Record], task: Task) -> bool:
    """Return whether the last replies are answers to compare with.

    Prose is for a judge, and beside a label it is input.
    """
    if task.targets:
        return list(map(normalise, task.targets)) == [ASSISTANT] and not columns.named(sample[0], [ASSISTANT])
    others = [name for name in columns.names(sample) if normalise(name) not in CHAT_COLUMNS]
    if task.rubric or task.kind in ("assist", "safety") or columns.named(others, (*columns.ANSWER_NAMES, *_JUDGED_BY)):
        return False
    rows = [row for record in sample for row in chat(record) if isinstance(row, dict)]
    replies = [row[ASSISTANT] for row in rows if row[ASSISTANT]]
    if 2 * len(replies) <= len(rows):
        return False
    if are_labels(replies) and are_short(replies):
        return True
    is_closed = are_short(replies) or all(isinstance(decoded(reply), dict | list) for reply in replies)
    has_no_others = all(_CHAT_BOOKKEEPING.fullmatch(normalise(name)) for name in others)
    return has_no_others and bool(task.kind or task.scorer or task.json_schema or is_closed)


def _check_settings(settings: Record) -> None:
    for name in _CHANGES_A_TEST:
        if settings.get(name) not in (None, ""):
            raise InputError(f"momha cannot apply promptfoo's setting {name!r}. Take it out")


def _filled(value: Any, variables: Record) -> Any:
    """Return an assertion with the test's values in the place of `{{name}}`."""
    if isinstance(value, str):
        return _VARIABLE.sub(lambda found: columns.as_answer(variables.get(found[1], found[0])), value)
    if isinstance(value, dict):
        return {key: _filled(each, variables) for key, each in value.items()}
    return [_filled(each, variables) for each in value] if isinstance(value, list) else value


def _quoted(asserted: list[Any], variables: Record) -> Record:
    names = [name for name in _VARIABLE.findall(str(asserted)) if name in variables]
    return {QUOTED: names} if names else {}


def _control_answer(values: list[Record]) -> Any:
    first = values[0]
    if "labels" in first:
        return _spans([{**value, "label": label} for value in values for label in value["labels"]])
    if "choices" in first:
        return Marked(choice for value in values for choice in value["choices"])
    if "taxonomy" in first:
        return Marked(" > ".join(path) for value in values for path in value["taxonomy"])
    if isinstance(first.get("text"), list):
        return "\n".join(line for value in values for line in value["text"])
    return next(iter(first.values())) if len(values) == len(first) == 1 else values


def _spans(spans: list[Record]) -> Marked:
    """Return the spans in the text's order, so that annotators who agree have equal answers."""
    if not all("text" in span or "start" in span for span in spans):
        raise InputError("its regions are not spans of a text")
    kept = (
        {key: span[key] for key in ("start", "end", "text", "label") if span.get(key) is not None} for span in spans
    )
    return Marked(sorted(kept, key=lambda span: (str(span.get("start")).zfill(12), str(span["label"]))))


def _has_no_other_answer(sample: list[Record], task: Task) -> bool:
    """Return whether there is no column such as `label`, beside which everyday names do not prove a layout."""
    return columns.named(columns.names(sample), columns.ANSWER_NAMES) is None


def _has_only(pattern: str) -> Callable[[list[Record], Task], bool]:
    return lambda sample, task: len(matching(pattern, known := columns.names(sample))) == len(known)


def _other_than(bookkeeping: str) -> str:
    return rf"(?!({bookkeeping})(\..*)?$).*"


_SQUAD = Format(
    "SQuAD",
    marks=("context", "question", r"answers\.answer_start"),
    opened=("answers",),
    inputs="context|question",
    answers="answers",
    rows=squad,
    settings={"kind": "text", "group": "context"},
)
FORMATS = (
    Format(
        "promptfoo tests",
        marks=(r"__expected\d*",),
        inputs="(?!__).*",
        answers="__expected",
        rows=promptfoo_table,
        asserted=True,
    ),
    Format(
        "promptfoo tests",
        marks=(r"vars\..*", "assert|defaulttest"),
        opened=("vars",),
        inputs=r"vars\..*",
        answers="assert",
        rows=promptfoo_test,
        asserted=True,
    ),
    Format(
        "a Label Studio export",
        marks=(r"data\..*", "annotations"),
        opened=("data", "result"),
        answers=r"result\..*",
        undecided=r"data\..*",
        rows=label_studio_task,
        annotated=True,
        omits_empty=True,
    ),
    Format(
        "a Label Studio export",
        marks=("annotator", "annotation_id", "lead_time"),
        undecided=_other_than("id|annotator|annotation_id|created_at|updated_at|lead_time|agreement|history"),
        rows=label_studio_line,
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
        rows=prodigy,
        annotated=True,
    ),
    _SQUAD,
    replace(_SQUAD, marks=("paragraphs|data",), fits=lambda sample, task: has_paragraphs(sample[0])),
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
        rows=completion,
    ),
    Format(
        "a fine-tuning file",
        marks=("|".join(CHAT_COLUMNS),),
        fits=ends_in_answers,
        inputs="|".join(CHAT_COLUMNS),
        answers=ASSISTANT,
        rows=chat,
    ),
)
