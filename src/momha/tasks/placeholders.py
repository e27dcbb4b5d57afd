"""Which input, or the labels, each name in a user's prompt stands for."""

import re
from collections.abc import Iterable, Sequence
from string import ascii_lowercase

from pydantic import BaseModel, ConfigDict

from momha.base.errors import InputError
from momha.kit import normalise
from momha.kit.templates import LABEL_NAMES
from momha.tasks.task import TaskInfo

# Any other name may be a slot in the form of the reply, as in `Queue: {queue}`.
_FOR_ANY_INPUT = re.compile(r"0|(user_|input_)?(input|text|question|query|message|document|ticket)")


class Field(BaseModel):
    """A value that a template takes from a row."""

    model_config = ConfigDict(frozen=True)

    name: str  # Dotted, as the template calls it.
    column: str
    item: int | None = None  # For one of a question's options.


def columns_named(names: Iterable[str], columns: Sequence[str]) -> list[str]:
    """The columns that these dotted names stand for, in the columns' order."""
    named = {field.column for name in names if (field := _column_of(name, columns))}
    return [column for column in columns if column in named]


def _column_of(name: str, columns: Sequence[str]) -> Field | None:
    """The name may go on into the cell, and may begin with a word for the row, as `inputs.question` does."""
    spellings = {normalise(column): column for column in columns} | {column: column for column in columns}
    parts = name.split(".")
    for start in (0, 1):
        for end in range(start + 1, len(parts) + 1):
            wanted = ".".join(parts[start:end])
            if column := spellings.get(wanted) or spellings.get(normalise(wanted)):
                return Field(name=".".join(parts[:end]), column=column)
    # A template may leave out the object that holds a column, such as the `vars` of `vars.question`.
    inner = [column for column in columns if normalise(column.rpartition(".")[2]) == normalise(parts[0])]
    return Field(name=parts[0], column=inner[0]) if len(inner) == 1 else None


class Names:
    """The names that one prompt may use. `written` are all that look like placeholders in it."""

    def __init__(self, info: TaskInfo, written: Iterable[str]) -> None:
        self._info, self._stand_in = info, None
        self._answers = info.target.split(", ")
        written = set(written)
        if len(info.inputs) == 1 and not any(map(self.field, written)):
            usual = {name for name in written if _FOR_ANY_INPUT.fullmatch(normalise(name))}
            if len(usual) == 1 and not columns_named(usual, self._answers):
                self._stand_in = usual.pop()

    def field(self, name: str) -> Field | None:
        if name == self._stand_in:
            return Field(name=name, column=self._info.inputs[0])
        if found := _column_of(name, self._info.inputs):
            return found
        return self._option(name.partition(".")[0]) if self._info.kind == "choice" else None

    def is_labels(self, name: str) -> bool:
        return bool(self._info.labels) and normalise(name) in LABEL_NAMES and not self.field(name)

    @property
    def known(self) -> list[str]:
        return [*self._info.inputs, *(["labels"] if self._info.labels else [])]

    def unknown(self, name: str, form: str, to_keep: str) -> InputError:
        """`form` writes a name as a placeholder of the prompt's dialect."""
        known = ", ".join(form % each for each in self.known)
        if columns_named([name], self._answers):
            fix = "It names the answer, which the model must not see."
        elif normalise(name) in LABEL_NAMES:
            fix = "This task has no list of labels."
        else:
            fix = "If it stands for an input, write that input's name, or name its column with --input."
        return InputError(
            f"The prompt has the placeholder {form % name}, which is not one of: {known}. {fix} {to_keep}"
        )

    def _option(self, name: str) -> Field | None:
        """The columns of a question's options have become the one input `options`."""
        from momha.tasks.kinds.choice.options import is_column

        if not is_column(name):
            return None
        key = normalise(name).removeprefix("option").removeprefix("choice").strip("_ ")
        if normalise(name).endswith("s") and len(name) > 1:
            return Field(name=name, column="options")
        return Field(name=name, column="options", item=int(key) - 1 if key.isdigit() else ascii_lowercase.index(key))
