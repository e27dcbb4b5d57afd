"""Tables that are already in memory. They are known by their methods, so none of their libraries is needed."""

from collections.abc import Iterable, Mapping
from typing import Any

from momha.base.errors import InputError
from momha.tasks.files.limits import check_counts, within_limits
from momha.tasks.files.tables import column_names
from momha.tasks.files.values import plain_value, with_label_names

_SOURCE = "The table of examples"


def as_records(value: object) -> object:
    """A list of dicts, a pandas, polars or Arrow table or a Dataset as plain records. Anything else as it is."""
    if (rows := _rows(value)) is None:
        return value
    return within_limits(({str(name): plain_value(cell) for name, cell in row.items()} for row in rows), _SOURCE)


def _rows(table: Any) -> Iterable[Mapping[Any, Any]] | None:
    def has(*names: str) -> bool:
        return all(hasattr(type(table), name) for name in names)  # A pandas frame's columns are attributes too.

    if isinstance(table, list | tuple):
        return table if all(isinstance(row, Mapping) for row in table) else None
    if isinstance(table, dict) and has("with_format"):
        raise InputError(f"Give one split of the data set, such as data[{next(iter(table), 'train')!r}].")
    if has("collect", "collect_schema"):
        return _rows(table.collect())
    if has("features", "with_format"):
        features = table.features.to_dict() if table.features else {}
        return (with_label_names(row, features) for row in table.with_format(None))
    if not (has("itertuples") or has("iter_rows", "to_dicts") or has("to_pylist", "column_names")):
        return None
    check_counts(len(table), 0, _SOURCE)
    if has("to_pylist"):
        return list(table.to_pylist())
    if has("itertuples"):
        named_index = [name for name in table.index.names if name is not None and name not in table.columns]
        table = table.reset_index(named_index) if named_index else table
    names = column_names(list(table.columns), _SOURCE)
    rows = table.itertuples(index=False, name=None) if has("itertuples") else table.iter_rows()
    return (dict(zip(names, row, strict=True)) for row in rows)
