"""JSON, JSON Lines, YAML, and folders of JSON files."""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, Self

from momha.base.decoding import Decoder
from momha.base.text import with_newlines
from momha.data.files.source import MOST_ROWS, DataFile, Record, Unnamed, check_counts, check_file_size, files_in
from momha.data.files.tables import USUAL_NAMES
from momha.errors import InputError
from momha.kit import normalise

SUFFIXES = (".json", ".jsonl", ".ndjson")
_NOT_JSON = "JSON has no comments, code fences or trailing commas."
_FILLED_LINE = re.compile(r"\S[^\n]*")


class SpelledNumber(float):
    """A number that Python would write otherwise. As labels, 1.10 and 1.1 are two."""

    spelling: str

    def __new__(cls, spelling: str) -> Self:
        number = super().__new__(cls, spelling)
        number.spelling = spelling
        return number


def read_json_lines(file: DataFile) -> Iterator[Record]:
    """Yield the object on each line."""
    text = file.text()
    is_one_list = text.lstrip().startswith("[") and text.rstrip().endswith("]")
    return _alike(_objects(_parsed(text, file.path), file.path) if is_one_list else _lines(text, file.path))


def read_json(file: DataFile) -> Iterator[Record]:
    """Yield the rows of a list, or of an object that holds them."""
    value = _parsed(file.text(), file.path)
    if isinstance(value, dict):
        value = _unwrapped(value, file)
    elif file.part:
        raise InputError(f"{file.path} is one list, so leave out #{file.part}.")
    return _alike(_objects(value, file.path))


def read_yaml(file: DataFile) -> Iterator[Record]:
    """Yield the rows as `read_json` does. Every value is text, so that `no` and `007` stay what they are."""
    import yaml

    try:
        value = yaml.load(file.text(), yaml.BaseLoader) or []
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{file.path} is not valid YAML: {' '.join(str(error).split()):.300}.") from None
    return _alike(_objects(_unwrapped(value, file) if isinstance(value, dict) else value, file.path))


def read_folder(folder: DataFile) -> Iterator[Record]:
    """Yield the rows of all the JSON files in and below a folder."""
    paths = sorted(path for path in files_in(folder.path) if path.suffix.lower() in SUFFIXES)
    if not paths:
        raise InputError(f"The folder {folder.path} holds no JSON files and no momha.toml. Name a file in it.")
    check_file_size(sum(path.stat().st_size for path in paths), folder.path)
    return _alike(record for path in paths for record in read_one_of_many(path, folder.decoder))


def read_one_of_many(path: Path, decoder: Decoder) -> list[Record]:
    """Return the rows of one of a folder's files.

    An object is a row, whatever lists it has, unless it has nothing else.
    """
    file = DataFile(path, decoder=decoder)
    if not (text := file.text()).strip():
        return []
    value = _parsed(text, path)
    return _objects(_unwrapped(value, file) if isinstance(value, dict) and len(value) == 1 else value, path)


def _number(spelling: str) -> float:
    return number if repr(number := float(spelling)) == spelling else SpelledNumber(spelling)


def _parsed(text: str, path: Path) -> Any:
    """Return the value of JSON text, or the rows of JSON Lines under another name."""
    try:
        return _DECODER.decode(text) if text.strip() else []
    except (ValueError, RecursionError) as error:
        if getattr(error, "msg", "") != "Extra data":
            at = getattr(error, "pos", 0)
            raise InputError(
                f"{path} is not valid JSON: {error}, near {text[max(0, at - 20) : at + 20]!r}. {_NOT_JSON}"
            ) from None
    return list(_lines(text, path))


def _lines(text: str, path: Path) -> Iterator[Record]:
    text = with_newlines(text)
    if text.count("\n") >= MOST_ROWS:
        check_counts(sum(1 for _ in islice(_FILLED_LINE.finditer(text), MOST_ROWS + 1)), 0, path)
    for line in _FILLED_LINE.finditer(text):
        try:
            record, reason = _DECODER.decode(line[0].lstrip("\ufeff")), "this is no object"
        except (ValueError, RecursionError) as error:
            record, reason = None, getattr(error, "msg", str(error))
        if not isinstance(record, dict):
            number = text.count("\n", 0, line.start()) + 1
            raise InputError(f"{path}, line {number}: {reason}. Each line must be one JSON object. {_NOT_JSON}")
        yield record


def _objects(value: object, path: Path) -> list[Record]:
    records: list[Any] = value if isinstance(value, list) else [value]
    check_counts(len(records), 0, path)
    if not all(isinstance(record, dict) for record in records):
        raise InputError(f"{path} must hold a list of JSON objects, one for each row.")
    return records


def _unwrapped(value: dict[str, Any], file: DataFile) -> object:
    """Return the rows that an object holds: in one list, by column or by id, as pandas also writes them."""
    if "tests" in value and value.keys() & {"prompts", "providers", "defaultTest"} and file.part in (None, "tests"):
        return _promptfoo_tests(value, file.path)
    lists = [name for name, each in value.items() if isinstance(each, list) and each and isinstance(each[0], dict)]
    parts = list(value.values())
    if file.part in lists:
        return value[str(file.part)]
    if file.part or len(lists) > 1:
        raise file.choose_part(lists, "list")
    if lists and (len(value) == 1 or len(value[lists[0]]) > 1):
        return value[lists[0]]
    if len(parts) > (not file.as_written) and all(isinstance(part, dict) for part in parts):
        if _is_by_column(value, file):
            value = {row: {name: column[row] for name, column in value.items()} for row in parts[0]}
        return [{Unnamed.at(0, row): key, **row} if file.as_written else row for key, row in value.items()]
    if parts and all(isinstance(part, list) and len(part) == len(parts[0]) for part in parts):
        return [dict(zip(value, row, strict=True)) for row in zip(*parts, strict=True)]
    return value


def _promptfoo_tests(config: dict[str, Any], path: Path) -> list[Record]:
    """Each with the `defaultTest` that applies to all."""
    tests = config["tests"]
    if not (isinstance(tests, list) and all(isinstance(test, dict) for test in tests)) or "scenarios" in config:
        raise InputError(f"{path} takes tests from other files or from scenarios. Name a file that lists the tests.")
    return [{**test, "defaultTest": config["defaultTest"]} for test in tests] if "defaultTest" in config else tests


def _is_by_column(value: dict[str, dict[str, Any]], file: DataFile) -> bool:
    """Return whether an object of objects has a key for each column.

    Only the keys can tell that from one for each row.
    """
    inner = next(iter(value.values()))
    if any(part.keys() != inner.keys() for part in value.values()):
        return False

    def like_columns(keys: Collection[str]) -> tuple[bool, ...]:
        names = set(map(normalise, keys))
        is_numbered = all(re.search(r"\d", name) for name in names)
        return (
            bool(names & file.expected),
            not all(map(str.isdecimal, names)),
            not is_numbered,
            bool(names & USUAL_NAMES),
        )

    if like_columns(value) == like_columns(inner):
        raise InputError(
            f"{file.path} does not show whether {next(iter(value))!r:.60} is a row or a column. "
            'Save it as a list of objects; in pandas, with to_json(orient="records").'
        )
    return like_columns(value) > like_columns(inner)


def _alike(records: Iterable[Record]) -> Iterator[Record]:
    """Yield the records with each key spelled one way, apart from two spellings that one row has."""
    first: dict[str, str] = {}
    usual: dict[str, str] = {}
    for record in records:
        for key in record:
            if key not in usual:
                usual[key] = first.setdefault(normalise(key), key if isinstance(key, Unnamed) else key.strip())
        renamed = {usual[key]: value for key, value in record.items()}
        yield renamed if len(renamed) == len(record) else record


_DECODER = json.JSONDecoder(parse_float=_number, parse_constant=lambda _: None)
