"""Fact verification: a claim, with or without evidence, gets one of the task's verdicts."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from momha.base.errors import InputError
from momha.kit import normalise
from momha.tasks.columns import as_answer, cell, names
from momha.tasks.files import Record
from momha.tasks.kinds.classify import Classify
from momha.tasks.kinds.kind import Bench, Cells, Example, Grade
from momha.tasks.kinds.recipes import Move, Recipe, Seen
from momha.tasks.kinds.verify import evidence
from momha.tasks.kinds.verify.moves import SURE, VerifyRecipe, verify_moves
from momha.tasks.task import Row, Task, TaskInfo

_FOR = {"supports", "supported", "support", "entailment"}
_AGAINST = {"refutes", "refuted", "refute", "contradict", "contradicts", "contradiction", "not_supported"}


class Verify(Classify):
    # One gives the verdict away, and the rest repeat the claim or the evidence.
    own_columns = ("verifiable", "evid", "sentence1", "sentence2")
    answer_names = ("verdict",)
    recipe = VerifyRecipe
    harnesses: Mapping[str, dict[str, Any]] = {"confidence-gated-verification": {"second_look_below": SURE}}

    def recognises(self, task: Task, records: list[Record], target: str | None) -> bool:
        """A claim may be an insurer's, so the labels must be verdicts too."""
        columns = {normalise(name) for name in names(records)}
        if task.scorer or "claim" not in columns:
            return False
        column = target if target and (task.target or "verdict" not in columns) else "verdict"
        labels = {normalise(as_answer(cell(record, column))) for record in records}
        return bool(labels & _FOR and labels & _AGAINST) or (evidence.COLUMN in columns and labels >= {"true", "false"})

    def read(self, cells: Cells, task: Task) -> Example | None:
        inputs = {
            name: value
            for name, value in evidence.as_texts(cells.inputs).items()
            if normalise(name) != evidence.COLUMN or not evidence.only_points(task, name)
        }
        if not inputs:
            raise InputError("the evidence holds no text, and there is no other input. Name the claim with --input")
        if cell(inputs, "claim") == "":
            return None
        return super().read(replace(cells, inputs=inputs), task)

    def complete(self, inputs: dict[str, Any], info: TaskInfo) -> dict[str, Any]:
        return {name: "" for name in info.inputs if normalise(name) == evidence.COLUMN} | evidence.as_texts(inputs)

    async def grade(self, prediction: Any, row: Row, bench: Bench) -> Grade:
        """No fault is named for None, so that the trace can name a reply that was cut off."""
        return Grade(0) if prediction is None else await super().grade(prediction, row, bench)

    def instruction(self, info: TaskInfo) -> str:
        if info.description:
            return info.description
        if evidence.COLUMN in map(normalise, info.inputs):
            return "Judge the claim by the evidence given, even where you believe otherwise."
        if info.documents:
            return "Judge the claim by the passages before it. If there are none, judge it by what you know."
        return "Judge whether the claim is true, by any evidence given and otherwise by what you know."

    def baseline(self, info: TaskInfo, prompt: str | None) -> Recipe:
        return VerifyRecipe(prompt=prompt, reply="free" if prompt else "verdict")

    def moves(self, recipe: Any, seen: Seen) -> Iterator[Move[Any]]:
        return verify_moves(recipe, seen)


KIND = Verify()
