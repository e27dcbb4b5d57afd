"""From a file's records to a flat table: another tool's layout mapped, paths followed, lists of answers taken apart."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from momha import kinds
from momha.data import assertions, columns, conversations, inference
from momha.data.assertions import Assertion
from momha.data.columns import (
    decoded,
    in_row,
)
from momha.data.files import Record
from momha.data.files.json_files import SUFFIXES
from momha.data.files.source import listed, on_disk
from momha.data.prompt_templates import columns_named
from momha.data.task import Source, Task, TaskInfo
from momha.errors import InputError
from momha.kit import normalise
from momha.tasks import formats
from momha.tasks.formats import ASSISTANT, CHAT_COLUMNS, QUOTED, UNANSWERABLE, Format, Marked, matching

_SAMPLE_ROWS = 2000
_CHATS = "|".join(CHAT_COLUMNS)
_LIKE_AN_ANSWER = ".*(answer|expected|reference|truth|gold).*|label|target|output|ideal"
_HOLDERS_OF_INPUTS = ("inputs", "input", "vars", "data", "item")
_IF_UNANSWERABLE = 'Answer with words from the context. If it does not hold the answer, the answer is "unanswerable".'


@dataclass
class Table:
    """One source's records, with a column for everything that its task names."""

    task: Task  # With what the format settles, wherever the user chose nothing.
    records: list[Record]
    source: str
    form: Format | None = None
    hidden: set[str] = field(default_factory=set)  # Columns that are never inferred to be inputs or the answer.
    paths: dict[str, str] = field(default_factory=dict)  # Where in the file a column with a short name is.
    numbers: list[int] = field(default_factory=list)  # Each record's place in the file, if that is not its own.
    alternatives: dict[int, list[Any]] = field(default_factory=dict)  # Other right answers, by the record's index.
    assertions: dict[int, list[Assertion]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def offered(self) -> list[Record]:
        """Return the records as inference may see them."""
        if not self.hidden:
            return self.records
        hidden = self.hidden - {self.column(name) for name in _named_columns(self.task)}
        return [{name: cell for name, cell in record.items() if name not in hidden} for record in self.records]

    def column(self, name: str) -> str | None:
        """Return the column of this name, if there is one."""
        if self.records and name in self.records[0]:
            return name
        return columns.named(columns.names(self.records), (name, normalise(name)))

    def overlaps(self, name: str, others: list[str]) -> bool:
        """Whether a column is one of these columns or paths, or lies in one, or holds one."""
        places = (name, self.paths.get(name, name))
        return any(columns.is_within(own, other) or columns.is_within(other, own) for own in places for other in others)

    def settle(self, **settings: Any) -> None:
        """Fill in those of the task's settings that have no value."""
        unset = {name: value for name, value in settings.items() if value and not getattr(self.task, name)}
        self.task = self.task.model_copy(update=unset) if unset else self.task

    def put(self, name: str, cells: list[Any]) -> None:
        """Add or replace a column."""
        self.records = [{**record, name: cell} for record, cell in zip(self.records, cells, strict=True)]

    def number(self, index: int) -> int:
        """Return a record's place in the file."""
        return self.numbers[index] if self.numbers else index + 1


def read_table(task: Task, source: Source) -> Table:
    """Read one source of a task. A file of plain rows, with no path named, comes back as it was read."""
    table = _mapped(task, source)
    if table.form:
        _settle_columns(table, table.form)
    _follow_paths(table)
    column = _answer_column(table)
    if column and not task.scorer:
        is_json = isinstance(source, Path) and on_disk(source).suffix.lower() in SUFFIXES
        _read_answers(table, column, from_text=not is_json)
    if table.form:
        table.notes.insert(0, _format_note(table, table.form, task))
    return table


def usable_names(task: Task, names: list[str]) -> list[str]:
    """Return those of these columns and paths that the task's data has."""
    table = _mapped(task, task.data)
    return [
        name
        for name in names
        if table.column(name) or any(columns.value_at(record, name) is not None for record in table.records)
    ]


def with_inputs(example: Mapping[str, Any], info: TaskInfo) -> dict[str, Any]:
    """Return an example for a shipped harness, with the inputs that it nests brought to the top."""
    found = dict(example)
    for name in info.inputs:
        if name not in found or (name in _HOLDERS_OF_INPUTS and columns.value_at(found[name], name) is not None):
            places = (*(f"{holder}.{name}" for holder in _HOLDERS_OF_INPUTS), name)
            values = (columns.value_at(found, place) for place in places)
            if (value := next((each for each in values if each is not None), None)) is not None:
                found[name] = value
    if info.target == ASSISTANT:  # The reply that a conversation already holds is the answer.
        for name in matching(_CHATS, found.keys() & set(info.inputs)):
            found[name] = conversations.split_reply(conversations.read_turns(found[name]))[0]
    return found


def source_name(source: Source) -> str:
    """Return what a message calls a source."""
    return str(source) if isinstance(source, Path) else "the list of examples"


@contextmanager
def _naming_row(source: str, number: int, form: Format) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise in_row(error, source, number) from None
    except (LookupError, TypeError, AttributeError, ValueError):
        raise InputError(f"{source}, row {number}: it lacks a part that the rows of {form.name} have.") from None


def _named_columns(task: Task) -> list[str]:
    return [*(task.inputs or ()), *task.targets, *filter(None, [task.group])]


def _mapped(task: Task, source: Source) -> Table:
    """Read the rows that count, with a column of a short name for each key of the format's objects."""
    records, name = task.records(source), source_name(source)
    if not records or not (form := formats.format_of(records, task)):
        return Table(task, records, name)
    table, left_out = Table(task, [], name, form), Counter[str]()
    own_targets = set(map(normalise, task.targets)) - set(matching(form.answers, map(normalise, task.targets)))
    rules = [rule for rule in form.left_out if rule[0] not in own_targets]
    for number, record in enumerate(records, 1):
        reasons = [which for column, value, which in rules if normalise(columns.cell(record, column)) == value]
        with _naming_row(name, number, form):
            for row in reasons[:1] or form.rows(record):
                if isinstance(row, str):
                    left_out[row] += 1
                else:
                    table.records.append(row)
                    table.numbers.append(number)
    table.notes = [f"Left out: rows of {name} {which} ({count})." for which, count in left_out.items()]
    if not table.records:
        raise InputError(" ".join([f"{name} is read as {form.name}, and no row is left.", *table.notes]))
    _open_objects(table, form)
    return table


def _open_objects(table: Table, form: Format) -> None:
    opened = formats.opened_columns(form, table.records)
    if not opened:
        return
    holders = {holder for holder, _ in opened.values()}
    in_use = matching(f"{form.inputs}|{form.answers}|{form.undecided}", set(columns.names(table.records)) - holders)
    taken, places = {"target", *in_use}, {}
    for path, (holder, key) in opened.items():
        is_taken = key in taken or (key in holders and key != holder)
        name = path if is_taken and not (key == "target" and matching(form.answers, [path])) else key
        taken.add(name)
        table.paths[name], places[name] = path, (holder, key)
    table.hidden |= holders - places.keys()

    def with_keys(record: Record) -> Record:
        objects = {holder: decoded(record.get(holder)) or {} for holder in holders}
        return record | {name: objects[holder].get(key) for name, (holder, key) in places.items()}

    table.records = list(map(with_keys, table.records))


def _settle_columns(table: Table, form: Format) -> None:
    """Name the inputs and the answer that the format fixes, and hide its bookkeeping."""
    known = [name for name in columns.names(table.records) if name not in table.hidden]

    def those(pattern: str) -> list[str]:
        return [name for name in known if matching(pattern, [table.paths.get(name, name)])]

    varied = [name for name in those(form.if_varied) if len({_content(row.get(name)) for row in table.records}) > 1]
    inputs, given = [*those(form.inputs), *varied], those(form.answers)
    if not form.answers:
        given = [name for name in known if any(isinstance(record.get(name), Marked) for record in table.records)]
    undecided = [name for name in those(form.undecided) if name not in (*inputs, *given)]
    if not table.task.targets and (given or form.answers):
        table.settle(target=_one_answer(table, form, given))
    table.hidden.update(set(known) - set(_settle_inputs(table, form, inputs, undecided)))
    table.settle(group=form.settings.get("group"))
    if all(table.overlaps(name, table.task.targets) for name in given[:1]):
        label = "that is given" if varied else repr(table.records[0].get("label"))
        table.settle(description=form.settings.get("description", "").format(label=label))
        table.settle(kind=None if table.task.rubric else form.settings.get("kind"))


def _settle_inputs(table: Table, form: Format, inputs: list[str], undecided: list[str]) -> list[str]:
    """Name the inputs if the format leaves no doubt of them. Returns the columns that may be inputs."""
    task = table.task
    own = [name for name in inputs if not table.overlaps(name, task.targets)]
    undecided = [name for name in undecided if not table.overlaps(name, [*task.targets, task.group or ""])]
    if task.inputs:
        return own + undecided
    prompted = [] if undecided else columns_named(task.placeholders, own)
    quoted = [name for record in table.records for name in record.get(QUOTED, ()) if name in own]
    if quoted and not prompted:
        others = " ".join(f"--input {name}" for name in own if name not in quoted) or "--input NAME"
        raise InputError(
            f"An assertion in {table.source} quotes {quoted[0]!r}, which may give the answer away. "
            f"Name the inputs, as in: {others}"
        )
    # A test's variables may include one for the grader alone.
    is_doubtful = undecided or own != inputs or (form.asserted and matching(_LIKE_AN_ANSWER, own))
    if prompted or not is_doubtful or (task.targets and len(own + undecided) == 1):
        table.settle(inputs=prompted or own + undecided)
    return own + undecided


def _content(cell: Any) -> str:
    """Return a cell as text, whatever the order of its parts."""
    if isinstance(cell, dict):
        cell = list(cell.items())
    return repr(sorted(map(repr, cell)) if isinstance(cell, list) else cell)


def _one_answer(table: Table, form: Format, given: list[str]) -> str | None:
    """Return the format's answer column.

    An object of several keys is a record to extract, unless one is like `answer`.
    """
    task = table.task
    given = [name for name in given if any(record.get(name) not in (None, "") for record in table.records)]
    holder = table.paths.get(given[0], "").partition(".")[0] if given and not form.annotated else ""
    is_record = len(given) > 1 and (task.scorer or not columns.named(given, columns.ANSWER_NAMES))
    if holder and (task.kind == "extract" or task.json_schema or is_record):
        return holder
    if len(given) > 1:
        raise InputError(
            f"{table.source} is read as {form.name}, and has several answers: {listed(given)}. "
            "Name one with --target, or several to extract them as a record."
        )
    if not given and not (task.scorer or task.rubric or task.corpus):
        raise InputError(f"{table.source} is read as {form.name}, and no row has an answer. Name it with --target.")
    return next(iter(given), None)


def _follow_paths(table: Table) -> None:
    """Make a column for each path that the task names."""
    task = table.task
    for path in [name for name in dict.fromkeys(_named_columns(task)) if table.records and not table.column(name)]:
        place = next((short for short, long in table.paths.items() if normalise(long) == normalise(path)), path)
        try:
            cells = columns.column_at(table.records, place, table.source)
        except InputError:
            inference.check_header(table.records, table.source)
            raise
        if path in task.targets:
            _keep_out_of_inputs(table, path)
        table.put(path, cells)


def _keep_out_of_inputs(table: Table, answer: str) -> None:
    """Hide the column that the answer lies in."""
    holders = [name for name in columns.names(table.records) if columns.is_within(answer, name)]
    table.hidden.update(holders)
    if table.task.inputs:
        whole = [name for name in table.task.inputs if name != answer and columns.is_within(answer, name)]
    else:  # A conversation is the input, whatever other columns there are.
        whole = matching(_CHATS, holders)
    if whole:
        raise InputError(f"The input {whole[0]!r} holds the answer {answer!r}. Name its other parts with --input.")


def _answer_column(table: Table) -> str | None:
    """Return the one column of answers, if it is named, or is plain and holds lists."""
    task = table.task
    if task.targets:
        return table.column(task.targets[0]) if len(task.targets) == 1 else None
    sample = table.records[:: len(table.records) // _SAMPLE_ROWS + 1]
    free = [name for name in columns.names(sample) if name not in (*table.hidden, *(task.inputs or ()))]
    found = [name for name in free if inference.is_listing_name(name) or normalise(name) in columns.ANSWER_NAMES]
    if len(found) != 1 or all(inference.listed_answers(record.get(found[0]), True) is None for record in sample):
        return None
    if _lists_acceptable_answers(table, found[0]):
        table.settle(target=found[0])
    return found[0]


def _lists_acceptable_answers(table: Table, column: str) -> bool:
    """Return whether lists hold acceptable answers, and not a set of labels or the values of one answer in maths."""
    task = table.task
    if task.scorer or task.rubric or (task.kind and not kinds.get(task.kind).has_one_answer):
        return False
    return inference.is_listing_name(table.paths.get(column, column)) or task.kind not in (None, "math")


def _read_answers(table: Table, column: str, from_text: bool) -> None:
    form = table.form
    if form and form.asserted and matching(r"__expected\d*|assert", [column]):
        _read_assertions(table, form, column)
        return
    if form and form.annotated:
        _read_marks(table, form, column)
    elif form:
        table.put(column, [_reply_in(record.get(column)) for record in table.records])
    if _lists_acceptable_answers(table, column):
        _read_lists(table, column, from_text)
    elif normalise(column).rpartition(".")[2] in columns.ANSWER_NAMES and not (
        table.task.kind or table.task.labels or table.task.rubric
    ):
        _refuse_lists_of_free_text(table, column, from_text)
    if table.task.targets and (form or table.alternatives):
        _settle_free_text(table, column)


def _refuse_lists_of_free_text(table: Table, column: str, from_text: bool) -> None:
    """Refuse lists of answers whose items do not repeat, as they may be acceptable answers or a set."""
    sample = table.records[:: len(table.records) // _SAMPLE_ROWS + 1]
    lists = [each for record in sample if (each := inference.listed_answers(record.get(column), from_text))]
    items = [item for each in lists for item in each]
    if (
        2 * len(lists) > len(sample)
        and not inference.are_labels(items)
        and kinds.infer(table.task, sample, column) == "multilabel"
    ):
        raise InputError(
            f"The column {column!r} of {table.source} holds lists. "
            "Say --kind text if any listed answer is right, or --kind multilabel if all are wanted."
        )


def _reply_in(cell: Any) -> Any:
    """Return the text of an answer that is written as an assistant's message."""
    value = decoded(cell)
    last = value[-1] if isinstance(value, list) and value else value
    role, content = conversations.role_and_content(last)
    return content if conversations.ROLES.get(role) == "assistant" and isinstance(content, str) else cell


def _read_marks(table: Table, form: Format, column: str) -> None:
    """Read spans as entities, and choices as one label, or as a set if any row has several."""
    cells = [record.get(column) for record in table.records]
    marked = [cell for cell in cells if isinstance(cell, Marked)]
    if any(isinstance(item, dict) for cell in marked for item in cell):
        table.settle(kind="entities")
    elif any(len(cell) > 1 for cell in marked):
        table.settle(kind="multilabel")
    if table.task.kind in ("entities", "multilabel"):
        nothing: list[Any] | None = [] if form.omits_empty else None
        cells = [nothing if cell in (None, "") else cell if isinstance(cell, list) else [cell] for cell in cells]
    else:
        cells = [next(iter(cell), None) if isinstance(cell, Marked) and len(cell) < 2 else cell for cell in cells]
    table.put(column, cells)


def _read_lists(table: Table, column: str, from_text: bool) -> None:
    """Leave the first answer of each list in the column, and keep the others apart."""
    cells, has_lists = [record.get(column) for record in table.records], False
    for at, cell in enumerate(cells):
        if cell == [*UNANSWERABLE]:
            cells[at], *table.alternatives[at] = cell
            has_lists = True
        elif (given := inference.listed_answers(cell, from_text)) is not None:
            cells[at], table.alternatives[at] = next(iter(given), None), given[1:]
            has_lists = True
    if not has_lists:
        return
    table.put(column, cells)
    if several := sum(map(bool, table.alternatives.values())):
        table.notes.append(f"Rows of {table.source} with several acceptable answers, of which any is right: {several}.")
    if unanswerable := sum(others == [*UNANSWERABLE[1:]] for others in table.alternatives.values()):
        table.settle(description=_IF_UNANSWERABLE)
        table.notes.append(f"Questions whose right reply is 'unanswerable', 'no answer' or nothing: {unanswerable}.")


def _read_assertions(table: Table, form: Format, column: str) -> None:
    """Read the assertions.

    Rows that all ask for one of a few exact answers are labelled, as are any under another kind.
    """
    found = []
    for at, record in enumerate(table.records):
        with _naming_row(table.source, table.number(at), form):
            found.append(assertions.read_assertions(record.get(column)))
    examples = [assertions.example_answer(each) if each else None for each in found]
    table.put(column, examples)
    are_plain = all(map(assertions.only_equals, found))
    table.settle(kind=kinds.DEFAULT if are_plain and inference.are_labels([*filter(None, examples)]) else "text")
    if table.task.kind == "text":
        table.assertions = {at: each for at, each in enumerate(found) if each}
    elif not are_plain:
        raise InputError(f"{table.source} has assertions other than equals, which need --kind text or a --scorer.")


def _settle_free_text(table: Table, column: str) -> None:
    """Choose a kind for answers that none claims and that are no labels: `text` if they are short, else `assist`."""
    if table.task.kind or table.task.labels or kinds.infer(table.task, table.offered(), column) != kinds.DEFAULT:
        return
    firsts = [record[column] for record in table.records if columns.as_answer(record.get(column))]
    others = {normalise(each) for given in table.alternatives.values() for each in given}
    if not (inference.are_labels(firsts) and others <= set(map(normalise, firsts))):
        table.settle(kind="text" if others or inference.are_short(firsts) else "assist")


def _format_note(table: Table, form: Format, asked: Task) -> str:
    task = table.task
    settled = [
        f"{word} {listed(now)}"
        for word, now, before in (("input", task.inputs, asked.inputs), ("answer", task.targets, asked.targets))
        if now and not before
    ]
    if task.kind and not asked.kind:
        settled.append(f"kind {task.kind}")
    return f"Read {table.source} as {form.name}{': ' if settled else ''}{'; '.join(settled)}."
