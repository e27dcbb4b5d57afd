"""From a Task to its three splits."""

from collections.abc import Sequence
from dataclasses import replace
from math import ceil
from pathlib import Path

from momha import kinds
from momha.base.documents import Document
from momha.base.text import counted
from momha.data import user_code
from momha.data.corpus import copy_of, read_corpus
from momha.data.inference import free_text_kind
from momha.data.task import SEARCH_CAP, SEARCH_SHARE, TEST_CAP, TEST_SHARE, Dataset, Row, Source, Task, TaskInfo
from momha.errors import InputError
from momha.kinds.metrics import mean_score
from momha.tasks import splits
from momha.tasks.rows import RowReader
from momha.tasks.safety_rows import with_safety
from momha.tasks.twins import Families, twins_of

FEWEST_ROWS = 12
_NEARLY_ALL = 0.9
_PLENTY, _PLENTY_TIMES = 1000, 10  # So many train rows can spare as many as the search split has.


def prepare(task: Task) -> Dataset:
    """Read a task's files, and draw its train, search and test splits."""
    reader = RowReader(task)
    pool = reader.distinct(reader.data, "the data")
    own_test = _own_split(reader, task.test, "the test split")
    own_search = _apart(reader, _own_split(reader, task.search, "the search split"), own_test, "the search split")
    pool = _apart(reader, pool, own_test + own_search, "the data")
    total = len(pool) + len(own_search) + len(own_test)
    if total < FEWEST_ROWS:
        needed = f"Too few rows: there are {total} distinct ones, and three splits need {FEWEST_ROWS}."
        raise InputError(" ".join([needed, *reader.notes]))
    kind = reader.kind
    if not task.kind and reader.layout.kind == kinds.DEFAULT:
        _check_labels(pool + own_search + own_test)
    splitter = _Splitter(task, reader, pool + own_search + own_test)
    pool, own_search, own_test = splitter.grouped(pool, own_search, own_test)
    # A metric that averages over labels needs them all; accuracy needs the user's real mix of them.
    by_label = kind.labelled and kind.metrics.get(_metric(task, reader), mean_score) is not mean_score
    fewest = len({row.target for row in pool}) if by_label else 1
    draw = splitter.draw

    def size(share: float, cap: int, own: list[Row]) -> int:
        return max(fewest, min(cap, len(own) or round(share * len(pool))))

    test_size = task.test_size or size(TEST_SHARE, TEST_CAP, own_test)
    search_size = task.search_size or size(SEARCH_SHARE, SEARCH_CAP, own_search)
    test: list[Row] = []
    test_twins: list[Row] = []
    unused: list[Row] = []
    search_share = SEARCH_SHARE
    if task.test is None:
        later = 2 if task.search is None else 1
        test, pool = draw(pool, test_size, later, by_label, TEST_SHARE, task.test_size or fewest)
        search_share /= 1 - TEST_SHARE
    if task.search is not None:
        search, unused = draw(own_search, search_size, 0, by_label)
    else:
        search, pool = draw(pool, search_size, 1, by_label, search_share, task.search_size or fewest)
    train, rest = (splits.by_hash(pool), []) if task.train_size is None else draw(pool, task.train_size, 0, True)
    spare = draw(unused or rest, len(search), 0, False)[0] if unused or rest else []
    if not spare and task.train_size is None and len(train) >= max(_PLENTY, _PLENTY_TIMES * len(search)):
        spare, train = draw(train, len(search), 1, False, 1 / _PLENTY_TIMES, 1)
    if task.test is not None:
        test, test_twins = splitter.own_test(own_test, train + search + spare, test_size, by_label)
    for name, rows, asked, own in (
        ("test", test + test_twins, task.test_size, own_test),
        ("search", search, task.search_size, own_search),
    ):
        if len(rows) < (asked or 1):
            raise InputError(
                f"Too few rows: the {name} split needs {asked or 1}, and only {len(rows)} can go to it.{splitter.hint}"
            )
        if len(own) > len(rows):
            reader.notes.append(f"Using {len(rows)} of the {len(own)} {name} rows; --{name}-size changes that.")
    splitter.add_notes(test)
    info, corpus = _describe(task, reader, pool + (own_search or search), search + spare + test + test_twins)
    reader.notes += _coverage_notes(info, search, test) if kind.labelled else []
    return _completed(Dataset(info, train, search, test, reader.notes, corpus, spare, test_twins), task)


def prepare_whole(task: Task) -> Dataset:
    """Read a task with every row as a test row, and none to learn from.

    With no split and no interval, twins do not matter.
    """
    reader = RowReader(task)
    rows = reader.data + [row for source in (task.search, task.test) if source for row in reader.read(source)]
    is_free_text = len({repr(row.target) for row in rows}) > max(FEWEST_ROWS, _NEARLY_ALL * len(rows))
    if is_free_text and not (task.kind or task.labels) and reader.layout.kind == kinds.DEFAULT:
        _check_labels(rows)  # A few rows may well have a label each.
    info, corpus = _describe(task, reader, rows, rows)
    return _completed(Dataset(info, [], [], rows, reader.notes, corpus), task)


def _families(task: Task, reader: RowReader, rows: list[Row]) -> Families:
    families = twins_of(rows, reader.kind, bool(task.scorer))
    if families:
        twins, groups = sum(row.content in families for row in rows), counted(len(set(families.values())), "group")
        reader.notes.append(f"Near twins: {twins:,} of the {len(rows):,} rows, in {groups}. Each group counts once.")
    return families


class _Splitter:
    """Draws splits that share no near twins."""

    def __init__(self, task: Task, reader: RowReader, rows: list[Row]) -> None:
        self._reader, self._labelled = reader, reader.kind.labelled or reader.kind.only_safety
        self._families = _families(task, reader, rows)
        self._surplus = 0

    @property
    def hint(self) -> str:
        """What twins have to do with a split that cannot be filled."""
        if not self._families:
            return ""
        groups = counted(len(set(self._families.values())), "group")
        labels = ", and each label needs three different texts" if self._labelled else ""
        return f" {len(self._families):,} rows are near twins, in {groups}. A group stays in one split{labels}."

    def grouped(self, pool: list[Row], search: list[Row], test: list[Row]) -> tuple[list[Row], list[Row], list[Row]]:
        """Return the data and the user's own splits, with each family of twins as one group."""
        if not self._families:
            return pool, search, test
        everything = pool + search + test
        pool, search, test = map(self._with_groups, (pool, search, test))
        left = splits.units(pool + search + test)
        if left < FEWEST_ROWS <= splits.units(everything):
            raise InputError(
                f"Too few rows: the {len(everything):,} rows are near twins of {left} distinct ones, and three splits "
                f"need {FEWEST_ROWS}. Rows that differ only in a number, a name or the like, and have the same answer, "
                "count once. Add rows with other texts."
            )
        pool, twins = splits.apart_from(pool, search, self._families)
        if not pool and twins:
            raise InputError("Every row of the data has a near twin in the search split. Leave out --search.")
        self._reader.left_out(len(twins), "of the data that have a near twin in the search split")
        return pool, search, test

    def _with_groups(self, rows: list[Row]) -> list[Row]:
        if self._reader.kind.only_safety:  # Each risky request has its benign match, so none may be left out.
            return splits.tied(rows, self._families)
        rows, aside = splits.grouped(rows, self._families)
        self._reader.left_out(len(aside), "whose near twins are in another group, and would tie many into one")
        return rows

    def draw(
        self, rows: list[Row], size: int, later_splits: int, by_label: bool, share: float = 1, fewest: int | None = None
    ) -> tuple[list[Row], list[Row]]:
        """Return a split and the rest."""
        if self._surplus and fewest is not None:  # The size was reckoned on rows that have since been left out.
            size = min(size, max(fewest, ceil(share * len(rows))))
        drawn, rest = splits.draw_with_twins(
            rows, self._families, size, later_splits, by_label, self._labelled, share, fewest
        )
        self._surplus += len(rows) - len(drawn) - len(rest)
        return drawn, rest

    def own_test(self, rows: list[Row], seen: list[Row], size: int, by_label: bool) -> tuple[list[Row], list[Row]]:
        """Return the test rows with no twin among the `seen`, and some with one: in their proportion, up to `size`."""
        fresh, twins = splits.apart_from(rows, seen, self._families)
        if not fresh:
            raise InputError(
                "Every test row has a near twin, with the same answer, among the train or search rows, so memory alone "
                "would pass the test. Put all rows in one file and leave out --test, or give other test rows."
            )
        test = self.draw(fresh, size, 0, by_label)[0]
        if twins:
            self._reader.notes.append(
                f"{len(twins):,} of the {len(rows):,} test rows have a near twin among the train or search rows. "
                "The verdict is given without them."
            )
            wanted = min(size, ceil(len(twins) * len(test) / len(fresh)))
            twins = splits.draw_with_twins(twins, self._families, wanted, 0, False, self._labelled)[0]
        return test, twins

    def add_notes(self, test: list[Row]) -> None:
        """Note what twins have cost the splits."""
        self._reader.left_out(self._surplus, "with so many near twins that a few groups would fill a split")
        if (units := splits.units(test)) < len(test) and any(row.content in self._families for row in test):
            self._reader.notes.append(f"The test split's {len(test):,} rows count as {counted(units, 'distinct one')}.")


def _completed(dataset: Dataset, task: Task) -> Dataset:
    def repeated(rows: list[Row]) -> list[Row]:
        return [row.again(trial) for row in rows for trial in range(task.trials)] if task.trials > 1 else rows

    whole = with_safety(dataset, task)
    search, test, spare, twins = map(repeated, (whole.search, whole.test, whole.spare, whole.test_twins))
    notes = [*task.decoder.notes(), *whole.notes]
    return replace(whole, search=search, test=test, spare=spare, test_twins=twins, notes=notes)


def _own_split(reader: RowReader, source: Source | None, where: str) -> list[Row]:
    return [] if source is None else reader.distinct(reader.read(source), where)


def _apart(reader: RowReader, rows: list[Row], held_out: list[Row], where: str) -> list[Row]:
    ids, groups = {row.id for row in held_out}, {row.group for row in held_out} - {None}
    kept = [row for row in rows if row.id not in ids and row.group not in groups]
    reader.left_out(len(rows) - len(kept), f"of {where} whose input or group is also in a held-out split")
    return kept


def _check_labels(rows: list[Row]) -> None:
    answers = len({row.target for row in rows})
    if answers < 2:
        raise InputError("Every row has the same answer, so there is nothing to search for. Is --target right?")
    if likeliest := free_text_kind([row.target for row in rows]):
        raise InputError(
            f"{len(rows)} rows have {answers} different answers: too few rows for each label, or free text. Check "
            f"--target. For free text, give --kind {likeliest}; or insist with --kind classify."
        )


def _metric(task: Task, reader: RowReader) -> str:
    known = [kinds.OWN_SCORE] if task.scorer else list(reader.kind.metrics)
    metric = (task.metric or known[0]).lower().replace("_", "-").replace(" ", "-")
    if metric not in known:
        owner = "your own scorer" if task.scorer else reader.layout.kind
        raise InputError(f"Unknown metric {task.metric!r}. For {owner}: {', '.join(known)}.")
    return metric


def _describe(
    task: Task, reader: RowReader, visible: list[Row], scored: list[Row]
) -> tuple[TaskInfo, Sequence[Document]]:
    data_files = {file.resolve() for file in task.files()}
    corpus: Sequence[Document] = []
    if task.corpus is not None:
        is_copy = copy_of(scored, reader.layout.targets)
        corpus, notes = read_corpus(task.corpus, task.decoder, data_files.__contains__, is_copy)
        reader.notes += notes
    if task.rubric is not None and (task.scorer or not reader.kind.judged):
        raise InputError("A rubric is for the kind assist, with no scorer of your own.")
    tools = [*reader.kind.tools, *map(user_code.describe_tool, task.tools)]
    if len({tool.name for tool in tools}) < len(tools):
        raise InputError(f"Two tools have the same name: {', '.join(tool.name for tool in tools)}.")
    info = TaskInfo(
        name=task.name or (task.data.stem if isinstance(task.data, Path) else "task"),
        kind=reader.layout.kind,
        description=reader.task.description,
        inputs=list(reader.data[0].inputs),
        target=", ".join(reader.layout.targets),
        labels=task.labels or [],
        metric=_metric(task, reader),
        documents=len(corpus),
        scorer=user_code.refer_to(task.scorer) if task.scorer else None,
        tools=tools,
        online=task.online,
        cost=task.cost or "tokens",
        risks=task.risks,
        trials=task.trials,
    )
    return kinds.with_role(reader.kind.describe(info, task, visible)), corpus


def _coverage_notes(info: TaskInfo, search: list[Row], test: list[Row]) -> list[str]:
    notes = []
    for name, rows in (("search", search), ("test", test)):
        if missing := set(info.labels) - {row.target for row in rows}:
            notes.append(f"The {name} split has no row for {len(missing)} of the {len(info.labels)} labels.")
    if unseen := sum(row.target not in info.labels for row in test):
        notes.append(f"Test rows with a label that no other split has, and that no harness is told of: {unseen}.")
    return notes
