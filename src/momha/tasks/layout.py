"""What a table's columns are for, and so which kind of task it is."""

from contextlib import suppress
from dataclasses import dataclass

from momha.base.errors import InputError
from momha.kit import normalise
from momha.tasks import columns, kinds
from momha.tasks.files import Record
from momha.tasks.task import Task


@dataclass(frozen=True)
class Layout:
    kind: str
    inputs: list[str]
    targets: list[str]
    notes: list[str]


def lay_out(task: Task, records: list[Record], source: str) -> Layout:
    known = columns.names(records)
    inputs, targets = (
        list(dict.fromkeys(columns.find(name, known, source) for name in names))
        for names in (task.inputs or (), task.targets)
    )
    taken = [*inputs, *([columns.find(task.group, known, source)] if task.group else [])]
    guess = next(iter(targets), None)
    with suppress(InputError):
        guess = guess or columns.infer_target(records, taken, source)
    name = task.kind or kinds.infer(task, records, guess)
    kind, notes = kinds.get(name), []
    targets = targets or kind.answer_columns(task, known)
    if not targets and (usual := columns.named(known, kind.answer_names)):
        targets = [usual]
    if not targets and kind.needs_answer and not task.scorer:
        targets = [columns.infer_target(records, taken, source)]
    elif not targets:  # There need be none, so only a column that is named like one counts.
        targets = [each for each in known if normalise(each) in columns.ANSWER_NAMES and each not in taken][:1]
    if len(targets) > 1 and name != "extract" and not task.scorer:
        raise InputError(f"Several answer columns make a task of the kind extract, not {name}.")
    if not inputs:
        reserved = [*taken, *(each for each in known if normalise(each) in kind.own_columns)]
        inputs, leaking = columns.infer_inputs(records, targets, reserved, source, kind.reveals)
        if task.scorer and not targets and len(inputs) > 1:
            raise InputError(
                f"Name the input columns of {source} with --input: the others may be for your scorer alone."
            )
        notes += [f"The column {each!r} gives the answer away, so it is not an input." for each in leaking]
    if both := [each for each in targets if each in inputs]:
        raise InputError(f"The answer column {both[0]!r} cannot also be an input.")
    if "target" in inputs:
        raise InputError("An input column cannot be named 'target', as learn() uses that name. Rename it.")
    if not (task.inputs and task.target):
        notes.append(
            f"Inferred: input {', '.join(map(repr, inputs))}; answer {', '.join(map(repr, targets)) or 'none'}."
        )
    notes += [f"Inferred: kind {name}."] * (not task.kind and name != kinds.DEFAULT)
    return Layout(name, inputs, targets, notes)
