"""Telling a model that has changed from one that only varies.

Where a stored and a live answer differ, the model is asked once more. If it has not changed, the stored answer is
no more often the odd one out of the three than the first live one. So the check is a sequential sign test.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from momha.models.calls import Reply
from momha.models.vectors import Vector, unpack

CHECKS = 8  # Requests that are asked again, unless their answers raise a doubt.
MOST_CHECKS = 32
_DECISIVE_LEAD = 6
_AGAINST = 2  # What a sign against a change takes off the lead.
_CLEARLY_CLOSER = 0.75
_SAME_CONFIDENCE = 0.1
_SAME_DIRECTION = 0.01
_COMPARED_CHARACTERS = 4000


@dataclass
class Check:
    """The evidence on whether the model that gave some stored answers is the one that answers now."""

    asked: int = 0
    under_way: int = 0
    signs_for: int = 0
    signs_against: int = 0
    changed: bool | None = None

    def passes(self, size: int) -> bool:
        """Whether that many answers, or more, have left no doubt."""
        if self.changed is not None:
            return not self.changed
        return self.asked >= size and not self.under_way and not self._in_doubt

    def has_room(self, size: int) -> bool:
        """Whether another request should be asked. A doubt gets further rounds."""
        wanted = min(MOST_CHECKS, (self.asked // CHECKS + 1) * CHECKS) if self._in_doubt else size
        return self.changed is None and self.asked + self.under_way < wanted

    def count(self, sign: int) -> None:
        self.asked += 1
        self.signs_for += sign > 0
        self.signs_against += sign < 0

    def verdict(self) -> bool | None:
        """Whether the model has changed; None until the evidence is enough."""
        if self.signs_for - _AGAINST * self.signs_against >= _DECISIVE_LEAD:
            return True
        if self.passes(CHECKS):
            return False
        return self.leans_to_change() if self.asked >= MOST_CHECKS else None

    def leans_to_change(self, least: int = 2) -> bool:
        """The verdict when no more evidence will come."""
        return self.signs_for >= least and not self.signs_against

    @property
    def _in_doubt(self) -> bool:
        return self.signs_for > self.signs_against


def differ(one: Reply, other: Reply) -> bool:
    """A fingerprint alone is no difference: one hosted model has many at a time."""
    return _name_gap(one, other) > 0 or _answer_gap(one, other) > 0


def reply_sign(stored: Reply, live: Reply, control: Reply) -> int:
    """1 if the stored reply is the odd one out, -1 if the first live one is, and otherwise 0."""
    for gap in (_name_gap, _answer_gap, _input_gap, _fingerprint_gap):
        if sign := _odd_one(gap(stored, live), gap(stored, control), gap(live, control)):
            return sign
    return 0


def vectors_differ(ones: Sequence[Vector], others: Sequence[Vector]) -> bool:
    return _direction_gap(ones, others) > _SAME_DIRECTION


def vectors_sign(stored: Sequence[Vector], live: Sequence[Vector], control: Sequence[Vector]) -> int:
    return _odd_one(_direction_gap(stored, live), _direction_gap(stored, control), _direction_gap(live, control))


def _odd_one(stored_to_live: float, stored_to_control: float, live_to_control: float) -> int:
    if live_to_control < _CLEARLY_CLOSER * min(stored_to_live, stored_to_control):
        return 1
    if stored_to_control < _CLEARLY_CLOSER * min(stored_to_live, live_to_control):
        return -1
    return 0


def _answer_gap(one: Reply, other: Reply) -> float:
    said, said_too = _said(one), _said(other)
    if said != said_too:
        from rapidfuzz.distance import Indel

        apart = Indel.normalized_distance(said[:_COMPARED_CHARACTERS], said_too[:_COMPARED_CHARACTERS])
        return max(apart, 1 / _COMPARED_CHARACTERS)
    if one.confidence is None or other.confidence is None:
        return 0
    apart = abs(one.confidence - other.confidence)
    return apart if apart > _SAME_CONFIDENCE else 0


def _said(reply: Reply) -> str:
    return reply.text + "".join(f"{call.name}{call.arguments}" for call in reply.tool_calls)


def _name_gap(one: Reply, other: Reply) -> float:
    return bool(one.served_by and other.served_by) and one.served_by != other.served_by


def _fingerprint_gap(one: Reply, other: Reply) -> float:
    return bool(one.fingerprint and other.fingerprint) and one.fingerprint != other.fingerprint


def _input_gap(one: Reply, other: Reply) -> float:
    """Another count for the same prompt shows another tokenizer or template."""
    return bool(one.input_tokens and other.input_tokens) and one.input_tokens != other.input_tokens


def _direction_gap(ones: Sequence[Vector], others: Sequence[Vector]) -> float:
    def gap(one: Vector, other: Vector) -> float:
        if len(one.packed) != len(other.packed):
            return 1
        return max(0, 1 - sum(a * b for a, b in zip(unpack(one.packed), unpack(other.packed), strict=True)))

    return max(map(gap, ones, others))
