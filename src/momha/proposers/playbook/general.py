"""The playbook's evidence for the kinds whose harnesses come from templates."""

from collections.abc import Iterator
from statistics import fmean
from typing import Any

from momha.evaluation.records import Trace
from momha.history.candidates import History
from momha.tasks import kinds
from momha.tasks.kinds.general_moves import general_moves
from momha.tasks.kinds.recipes import BYTES_A_TOKEN, Move, Recipe, Seen, SeenRow

_SAMPLE = 200


def seen_of(history: History, candidate_id: str) -> Seen:
    train, candidate = history.train_rows(), history.find(candidate_id)
    scores, traces = candidate.measured, list(history.traces(candidate_id).by_row().values())
    probes = [_seen_row(trace) for trace in traces if trace.probe]
    rows = [_seen_row(trace) for trace in traces if not trace.probe] or probes
    shown = [row for row in train if row.target != ""]
    left_out = kinds.get(history.info.kind).sent_once
    texts = ([value for name, value in row.example().items() if name not in left_out] for row in shown[:_SAMPLE])
    sizes = [len(str(text).encode()) / BYTES_A_TOKEN for text in texts]
    tokens = scores.tokens if scores else 0
    return Seen(history.info, rows, tokens, len(shown), fmean(sizes or [1]), list(history.rules.models), probes)


def _seen_row(trace: Trace) -> SeenRow:
    notes = {name: fact for note in trace.notes for name, fact in note.items()}
    return SeenRow(trace.inputs, trace.score, trace.fault, trace.confidence, notes)


def moves_from(recipe: Recipe, seen: Seen) -> Iterator[Move[Any]]:
    kind = kinds.get(seen.info.kind)
    yield from kind.moves(recipe, seen)
    yield from (move for move in general_moves(recipe, seen) if move.name not in kind.without_moves)
