"""Vectors as they are stored. Fresh ones take the same way, so that the cache changes no result."""

from typing import NamedTuple

_STORED = "<f2"  # Half precision moves a cosine by less than 0.001.
_ROUNDING = 0.002  # The most that it moves a squared length, and some more.


class Vector(NamedTuple):
    packed: bytes
    tokens: int


def pack(values: list[float]) -> bytes:
    import numpy as np

    vector = np.array(values, dtype=np.float64)
    length = np.linalg.norm(vector)
    if not 0 < length < np.inf:
        raise ValueError("a vector is empty, zero or not finite")
    return (vector / length).astype(_STORED).tobytes()


def is_intact(vector: Vector) -> bool:
    """Whether a stored vector still has unit length and a count."""
    import numpy as np

    if len(vector.packed) % 2 or not isinstance(vector.tokens, int):
        return False
    with np.errstate(invalid="ignore"):
        values = np.frombuffer(vector.packed, dtype=_STORED).astype(np.float32)
        return bool(abs(values @ values - 1) < _ROUNDING)


def unpack(packed: bytes) -> list[float]:
    import numpy as np

    vector = np.frombuffer(packed, dtype=_STORED).astype(np.float64)
    unit: list[float] = (vector / np.linalg.norm(vector)).tolist()  # Rounding changed the length.
    return unit
