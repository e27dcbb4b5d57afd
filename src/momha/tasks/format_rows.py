"""For the formats whose records are not yet rows: each record's rows, or a text that says which are left out."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from typing import Any

from momha.base.errors import InputError
from momha.kit import normalise
from momha.tasks import columns, conversations
from momha.tasks.answers import are_labels, are_short
from momha.tasks.files import Record
from momha.tasks.paths import value_at
from momha.tasks.structured import decoded
from momha.tasks.task import Task

Rows = Iterator[Record | str]

ASSISTANT = "assistant"  # The column of a conversation's last reply.
QUOTED = "__quoted"  # The column that lists the variables which a test's assertions quote.
UNANSWERABLE = ("unanswerable", "no answer", "")
CHAT_COLUMNS = ("messages", "conversations")
_CHAT_BOOKKEEPING = re.compile(r"(.*_)?id|tools|tool_choice|parallel_tool_calls|functions|metadata|split|source")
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


class Marked(list[Any]):
    """The choices or the spans that an annotator has marked."""


def promptfoo_table(record: Record) -> Rows:
    """`__expected` gets the assertions of all such columns."""
    variables = {name: cell for name, cell in record.items() if not name.startswith("__")}
    own = {normalise(name): cell for name, cell in record.items() if name not in variables}
    _check_settings({name.removeprefix("__"): cell for name, cell in own.items()})
    asserted = {name: cell for name, cell in own.items() if name.startswith("__expected")}
    filled = _filled(asserted, variables)
    yield variables | own | filled | {"__expected": [*filled.values()]} | _quoted([*asserted.values()], variables)


def promptfoo_test(record: Record) -> Rows:
    """The configuration's `defaultTest` is part of each test, and a list of values gives a test for each."""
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


def _check_settings(settings: Record) -> None:
    for name in _CHANGES_A_TEST:
        if settings.get(name) not in (None, ""):
            raise InputError(f"momha cannot apply promptfoo's setting {name!r}. Take it out")


def _filled(value: Any, variables: Record) -> Any:
    """An assertion with the test's values in the place of `{{name}}`."""
    if isinstance(value, str):
        return _VARIABLE.sub(lambda found: columns.as_answer(variables.get(found[1], found[0])), value)
    if isinstance(value, dict):
        return {key: _filled(each, variables) for key, each in value.items()}
    return [_filled(each, variables) for each in value] if isinstance(value, list) else value


def _quoted(asserted: list[Any], variables: Record) -> Record:
    names = [name for name in _VARIABLE.findall(str(asserted)) if name in variables]
    return {QUOTED: names} if names else {}


def label_studio_task(record: Record) -> Rows:
    """A row for each annotation, or only for those marked as ground truth. Predictions and drafts are no answers."""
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
    """Of JSON-MIN or CSV, which have a line for each annotation."""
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
    """In the text's order, so that annotators who agree have equal answers."""
    if not all("text" in span or "start" in span for span in spans):
        raise InputError("its regions are not spans of a text")
    kept = (
        {key: span[key] for key in ("start", "end", "text", "label") if span.get(key) is not None} for span in spans
    )
    return Marked(sorted(kept, key=lambda span: (str(span.get("start")).zfill(12), str(span["label"]))))


def prodigy(record: Record) -> Rows:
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
    """Whether it is one of SQuAD's articles, or a list of them."""
    tops = {"paragraphs": "paragraphs", "data": "data.0.paragraphs"}
    return any(
        isinstance(record.get(key), list) and value_at(record, f"{top}.0.qas") is not None for key, top in tops.items()
    )


def questions(record: Record) -> list[Record]:
    """Those of SQuAD's articles, each with its passage. Any other record is its own."""
    if not has_paragraphs(record):
        return [record]
    return [
        {"title": article.get("title"), "context": paragraph["context"], **question}
        for article in record.get("data", [record])
        for paragraph in article["paragraphs"]
        for question in paragraph["qas"]
    ]


def squad(record: Record) -> Rows:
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
    """Without the stop sequence that such files put after each answer."""
    yield {
        name: re.sub(r"\s(END|###)\s*$", "", cell)
        if normalise(name) == "completion" and isinstance(cell, str)
        else cell
        for name, cell in record.items()
    }


def chat(record: Record) -> Rows:
    """The turns up to the user's last, and the reply to them."""
    column = columns.named(record, CHAT_COLUMNS) or ""
    cell = decoded(record.get(column))
    try:
        turns, reply = conversations.split_reply(conversations.read_turns(cell))
    except InputError:
        yield "whose messages hold tool calls, images or other things than text"
        return
    if value_at(cell, "-1.weight") == 0:
        yield "whose last reply has the weight 0"
    else:
        yield {**record, column: turns or None, ASSISTANT: reply}


def ends_in_answers(sample: list[Record], task: Task) -> bool:
    """Whether the last replies are answers to compare with. Prose is for a judge, and beside a label they are input."""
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
