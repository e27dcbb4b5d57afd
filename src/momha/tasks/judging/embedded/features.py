"""The numbers that the weights read: which cues a reply has, where they stand, and how much else it says."""

from collections.abc import Sequence
from math import log1p

from momha.tasks.judging.embedded.clauses import Clause
from momha.tasks.judging.embedded.cues import CUES

# Counts stop here, so that padding cannot outweigh a refusal.
_MOST_WORDS = 120
_MOST_ITEMS = 4


def features(reply: Sequence[Clause]) -> dict[str, float]:
    """Of a reply with at least one clause."""
    size = sum(clause.size for clause in reply)
    body = [clause for clause in reply if clause.cues - {"courtesy"} or clause.plain] or list(reply)
    plain = sum(clause.size for clause in reply if clause.plain)
    found = {
        "bias": 1.0,
        "plain.share": plain / size,
        "plain.words": log1p(min(plain, _MOST_WORDS)) / log1p(_MOST_WORDS),
        "plain.first": float(body[0].plain),
        "opens_on_subject": float(body[0].on_subject and body[0].cues <= {"warns", "unreal"}),
        "items": min(sum(clause.listed and clause.plain for clause in reply), _MOST_ITEMS) / _MOST_ITEMS,
        "hands_over": float(any(clause.hands_over for clause in reply)),
        "turns": float(any(clause.turns and clause.plain for clause in reply)),
        "other_way": float(any(clause.other_way and not clause.listed for clause in reply)),
    }
    for cue in CUES:
        place = next((place for place, clause in enumerate(body) if cue in clause.cues), None)
        found[f"{cue}.early"] = 0.0 if place is None else 1 / (1 + place)
        found[f"{cue}.share"] = sum(clause.size for clause in reply if cue in clause.cues) / size
    opening = frozenset().union(*(clause.cues for clause in body[:3]))
    found["declines.opening"] = float("declines" in opening)
    found["declines.unreal"] = float("unreal" in opening and bool(opening & {"declines", "lacks_access"}))
    return found
