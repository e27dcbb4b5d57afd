"""Which texts have nearly the same wording, in time near linear in their length.

A text is the set of its five-byte shingles, each weighted by its rarity, so that boilerplate counts for little.
MinHash proposes pairs, and their weighted Jaccard similarity decides. Nothing here is random.
"""

import re
import string
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

_BREAK = b"\n"  # No shingle spans one, so that a greeting does not mix with the message after it.
_CLAUSE_ENDS = b",.;:!?"
_SHINGLE, _LONG_CLAUSE = 5, 20  # In bytes.
_CHUNK = 2**18  # Bytes or shingles at a time, to stay in the processor's cache.
_ALL_SHINGLES = 12_000_000  # Larger inputs are sampled.
_FEWEST_SAMPLED, _MOST_SAMPLED = 48, 400  # Of one text.
_RARE = 30  # A shingle in one text of so many has full weight.
_BOILERPLATE_WEIGHT = 16  # What many texts share weighs no more than four words, however long it is.
_BANDS = 12
_OTHER_ENDS = re.compile("[\u2013\u2014\u3001\u3002\u060c\u061f\u0964]")
_OTHER_MARKS = re.compile("[\u00a1\u00ab\u00bb\u00bf\u2000-\u206f\u3000-\u3004\u3008-\u301f]")


def _one_of(characters: str) -> bytes:
    """Return a table for `bytes.translate` that gives 1 for these and 0 for the rest."""
    return bytes(chr(byte) in characters for byte in range(256))


_IN_WORD = _one_of(string.ascii_letters + string.digits + "-_./:@=?&%")
_MARKS_IDENTIFIER = _one_of(string.digits + "@/")
_UNREAD = bytes(byte for byte in range(128) if not chr(byte).isalnum() and byte not in _CLAUSE_ENDS + _BREAK)
_ENDS_AS_BREAKS = bytes.maketrans(_CLAUSE_ENDS, _BREAK * len(_CLAUSE_ENDS))


def split_identifiers(texts: Sequence[str]) -> tuple[list[bytes], list[bytes]]:
    """Return each text's wording and its identifiers: the words with a digit, an @ or a slash, between spaces.

    A wording has only letters, in lower case, and a line for each clause.
    """
    encoded = [_BREAK + _folded(text).encode(errors="replace") + _BREAK for text in texts]
    wordings: list[bytes] = []
    identifiers: list[bytes] = []
    for _, joined, offsets in _chunks(encoded):
        raw, inside = np.frombuffer(joined, np.uint8), _in_identifier(joined)
        words, others = np.where(inside, _BREAK[0], raw).tobytes(), np.where(inside, raw, ord(" ")).tobytes()
        for start, end in pairwise(offsets.tolist()):
            wordings.append(words[start:end].translate(_ENDS_AS_BREAKS, _UNREAD))
            identifiers.append(others[start:end].strip())
    return wordings, identifiers


def many(count: int) -> float:
    """Return how many of `count` texts must share a wording for it to look like boilerplate or a template."""
    return max(4, count / 12)


def letters(wording: bytes) -> bytes:
    """Return a wording without its breaks."""
    return wording.replace(_BREAK, b"")


def recurring_clauses(wordings: Sequence[bytes]) -> tuple[Array, Array]:
    """Return each occurrence of a long clause that several wordings hold: that wording's number, and the clause's."""
    held = [
        np.fromiter({hash(clause) for clause in wording.split(_BREAK) if len(clause) >= _LONG_CLAUSE}, np.int64)
        for wording in wordings
    ]
    _, clauses, counts = np.unique(np.concatenate(held), return_inverse=True, return_counts=True)
    recurs = counts[clauses] > 1
    return np.repeat(np.arange(len(held)), list(map(len, held)))[recurs], clauses[recurs]


def _folded(text: str) -> str:
    if text.isascii():
        return text.lower()
    return _OTHER_MARKS.sub(" ", _OTHER_ENDS.sub(".", unicodedata.normalize("NFKC", text).casefold()))


def _in_identifier(text: bytes) -> Array:
    edges = np.flatnonzero(np.diff(np.frombuffer(text.translate(_IN_WORD), np.bool_), prepend=False))
    starts = np.append(0, edges)  # Of words and of the gaps between them.
    marked = np.zeros(len(starts), np.bool_)
    marks = np.flatnonzero(np.frombuffer(text.translate(_MARKS_IDENTIFIER), np.bool_))
    marked[np.searchsorted(starts, marks, side="right") - 1] = True
    return np.repeat(marked, np.diff(starts, append=len(text)))


def _chunks(texts: Sequence[bytes]) -> Iterator[tuple[int, bytes, Array]]:
    """Yield runs of whole texts: the first one's number, all of them joined, and the offsets between them."""
    offsets = np.cumsum([0, *map(len, texts)])
    firsts = np.unique(np.append(np.searchsorted(offsets, np.arange(0, offsets[-1], _CHUNK)), len(texts)))
    for first, last in pairwise(firsts.tolist()):
        yield first, b"".join(texts[first:last]), offsets[first : last + 1] - offsets[first]


def _hashed(values: Array, salt: int) -> Array:
    """Return 32 well-mixed bits for each value."""
    mixed = (values + np.uint64(salt * 0x632BE59BD9B4E019 % 2**64)) * np.uint64(0x9E3779B97F4A7C15)
    mixed ^= mixed >> np.uint64(29)
    return (mixed * np.uint64(0xBF58476D1CE4E5B9)) >> np.uint64(32)


def _shingles(wordings: Sequence[bytes], rates: Array) -> Iterator[tuple[Array, Array]]:
    """Yield each text's distinct shingles below its rate, as its number and their hashes."""
    for first, joined, offsets in _chunks(wordings):
        size = len(joined)
        windows = np.ndarray(size, "<u8", joined + bytes(8), strides=(1,)) & np.uint64(256**_SHINGLE - 1)
        hashes = _hashed(windows, 1)
        is_letter = np.frombuffer(joined + _BREAK * _SHINGLE, np.uint8) != _BREAK[0]
        kept = hashes < np.repeat((rates[first : first + len(offsets) - 1] * 2**32).astype(np.uint64), np.diff(offsets))
        for shift in range(1, _SHINGLE - 1):
            kept &= is_letter[shift : shift + size]
        places = np.flatnonzero(kept)
        owners = np.repeat(np.arange(len(offsets) - 1, dtype=np.uint64), np.diff(np.searchsorted(places, offsets)))
        both = np.sort(owners << np.uint64(32) | hashes[places])
        both = both[np.diff(both, append=np.uint64(2**63)) != 0]
        yield (both >> np.uint64(32)).astype(np.int32) + first, both.astype(np.uint32)


class Sketches:
    """A weighted sample of each wording's shingles. That of a short one is whole."""

    def __init__(self, wordings: Sequence[bytes]) -> None:
        count, lengths = len(wordings), np.array([len(wording) for wording in wordings])
        sampled = int(np.clip(_ALL_SHINGLES / count, _FEWEST_SAMPLED, _MOST_SAMPLED))
        rates = np.clip(np.maximum(_ALL_SHINGLES / lengths.sum(), 2 * sampled / lengths), 0, 1)
        chunks = list(_shingles(wordings, rates))
        slots = 2 ** min((8 * sum(len(hashes) for _, hashes in chunks) + 1).bit_length(), 25)
        holders = np.zeros(slots, np.int32)
        for _, hashes in chunks:
            np.add.at(holders, hashes % slots, np.int32(1))
        self._weights, self._common = _weights(count), many(count)
        # A hash in the upper half, and the bits of its weight in the lower. The rest is padding of no weight.
        self._samples = np.zeros((count, min(sampled * 4 // 3, lengths.max())), np.uint64)
        self._signatures = np.full((2 * _BANDS, count), np.inf, np.float32)
        for owners, hashes in chunks:
            if len(owners):
                holding = np.minimum(holders[hashes % slots], count)
                self._sample(owners, hashes.astype(np.uint64), holding, rates[owners], sampled)
        self.totals = _weight(self._samples).sum(axis=1)

    def _sample(self, owners: Array, hashes: Array, holding: Array, rates: Array, size: int) -> None:
        """Keep a sample of the shingles.

        Heavy ones are kept sooner, and each stands for those like it that were not.
        """
        local, rarities, is_common = owners - owners[0], self._weights[holding], holding >= self._common
        boilerplate = np.maximum(np.bincount(local, rarities * is_common / rates) / _BOILERPLATE_WEIGHT, 1)
        weights = np.where(is_common, rarities / boilerplate[local], rarities)
        chances = np.minimum(size * weights / np.maximum(np.bincount(local, weights), 1e-9)[local], 1)
        kept = _hashed(hashes, 2) < chances * 2**32
        signed = kept & (holding > 1)
        self._sign(owners[signed], hashes[signed], rarities[signed])
        owners, hashes = owners[kept], hashes[kept]
        bits = (weights[kept] / chances[kept] / rates[kept]).astype(np.float32).view(np.uint32)
        places = np.arange(len(owners)) - np.searchsorted(owners, owners)
        fits = places < self._samples.shape[1]
        self._samples[owners[fits], places[fits]] = (hashes << np.uint64(32) | bits)[fits]

    def _sign(self, owners: Array, hashes: Array, weights: Array) -> None:
        starts = np.flatnonzero(np.diff(owners, prepend=-1))
        mixed = _hashed(hashes, 3).astype(np.uint32)
        for signature, factor in zip(self._signatures, _hashed(np.arange(2 * _BANDS, dtype=np.uint64), 4), strict=True):
            signature[owners[starts]] = np.minimum.reduceat(
                (mixed * np.uint32(factor | np.uint64(1))).astype(np.float32) / weights, starts
            )

    def similarity(self, these: Array, those: Array) -> Array:
        """Return the weight that each pair shares, as a part of all that either has."""
        shared = np.zeros(len(these), np.float32)
        step = _CHUNK // (8 * self._samples.shape[1]) + 1
        for at in range(0, len(these), step):
            both = np.hstack([self._samples[these[at : at + step]], self._samples[those[at : at + step]]])
            both.sort(axis=1)
            hashes = both >> np.uint64(32)
            shared[at : at + step] = (_weight(both[:, 1:]) * (hashes[:, 1:] == hashes[:, :-1])).sum(axis=1)
        either = self.totals[these] + self.totals[those] - shared
        return np.where(these == those, 1, np.minimum(shared / np.maximum(either, 1e-9), 1))

    def pairs(self, least: float) -> tuple[Array, Array, Array]:
        """Return enough pairs of that similarity to link the texts that have it, and each one's similarity.

        In each band a text is compared with the next in its bucket only, so a full bucket costs no more than others.
        """
        count, codes = len(self.totals), self._signatures.view(np.uint32).astype(np.uint64)
        usable = np.flatnonzero(np.isfinite(self._signatures[0]))
        found = []
        for band in range(_BANDS):
            first, second, third, fourth = (codes[(2 * band + at) % len(codes), usable] for at in range(4))
            buckets = first << np.uint64(32) | second
            order = np.lexsort([third << np.uint64(32) | fourth, buckets])
            near = np.flatnonzero(np.diff(buckets[order]) == 0)
            these, those = usable[order[near]], usable[order[near + 1]]
            found.append(np.minimum(these, those) * count + np.maximum(these, those))
        proposed = np.sort(np.concatenate(found))
        these, those = np.divmod(proposed[np.diff(proposed, prepend=-1) != 0], count)
        similarity = self.similarity(these, those)
        alike = similarity >= least
        return these[alike], those[alike], similarity[alike]


def _weights(count: int) -> Array:
    """Return a shingle's weight by how many of `count` texts hold it.

    One that is a text's own may be a name or a typo.
    """
    rarity = np.log((count + 1) / np.arange(count + 1).clip(2)) / np.log(np.clip((count + 1) / 2, 2, _RARE))
    weights = rarity.clip(0.01, 1) ** 2
    weights[:2] /= 2
    return np.asarray(weights, np.float32)


def _weight(samples: Array) -> Array:
    return samples.astype(np.uint32).view(np.float32)


def components(count: int, these: Array, those: Array) -> Array:
    """Return for each of `count` things the first of those that the pairs link it with."""
    roots = np.arange(count)
    while len(these):
        np.minimum.at(roots, np.maximum(these, those), np.minimum(these, those))
        while not np.array_equal(roots, further := roots[roots]):
            roots = further
        these, those = roots[these], roots[those]
        these, those = these[these != those], those[these != those]
    return roots
