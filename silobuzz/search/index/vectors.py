"""How encodings are stored: int8 vectors on disk, and their sign bits in memory."""

import sqlite3
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from silobuzz.journal.tables import encodings
from silobuzz.journal.tables.encodings import PackedEncoding
from silobuzz.journal.tables.rows import MemoryRow
from silobuzz.models.message_encoder import EXTRA, Encoding
from silobuzz.models.vectors import Floats

type Signs = NDArray[np.uint64]

VECTOR_SCALE = 400
"""A component of a unit vector of 384 dimensions seldom exceeds 127 / 400."""

_ROWS_IN_CPU_CACHE = 1 << 15


def pack_encoding(
    row: MemoryRow, context: Sequence[MemoryRow], encoding: Encoding
) -> PackedEncoding:
    vectors = (encoding.vectors * VECTOR_SCALE).round().clip(-127, 127).astype(np.int8)
    signs = pack_signs(encoding.vectors)
    return PackedEncoding(
        row, context, vectors.tobytes(), signs.tobytes(), encoding.labels, encoding.token_signs
    )


def load_encodings(
    db: sqlite3.Connection, seqs: Iterable[int], has_extra: bool
) -> dict[int, Encoding]:
    """Return the encodings of those of `seqs` that have one, with `EXTRA` if `has_extra`."""
    if not (rows := encodings.load_encodings(db, seqs)):
        return {}
    found, vectors, labels, token_signs = zip(*rows, strict=True)
    scaled = _unpack_vectors(vectors, slice(None if has_extra else EXTRA.start))
    return dict(zip(found, map(Encoding, scaled, labels, token_signs, strict=True), strict=True))


def compute_cosines(
    db: sqlite3.Connection, seqs: Sequence[int], vector: Floats, part: slice
) -> dict[int, float]:
    """Return the cosine with `vector`, in its `part`, of those of `seqs` that are encoded."""
    if not (rows := encodings.load_vectors(db, seqs)):
        return {}
    found, vectors = zip(*rows, strict=True)
    return dict(zip(found, (_unpack_vectors(vectors, part) @ vector[part]).tolist(), strict=True))


def _unpack_vectors(packed: Sequence[bytes], part: slice) -> Floats:
    matrix = np.frombuffer(b"".join(packed), np.int8).reshape(len(packed), -1)
    return matrix[:, part] * np.float32(1 / VECTOR_SCALE)


def pack_signs(vector: Floats) -> Signs:
    is_positive = np.append(vector > 0, np.zeros(-len(vector) % 64, bool))
    return np.packbits(is_positive).view(np.uint64)


def count_sign_matches(stored: Signs, vector: Floats, part: slice) -> NDArray[np.int16]:
    """For each row of `stored`, return 1 more than the signs of `part` that `vector` shares."""
    words = slice(part.start // 64, part.stop and part.stop // 64)
    expected, columns = pack_signs(vector)[words], stored[:, words].T
    matches = np.full(len(stored), 1 + 64 * len(columns), np.int16)
    for start in range(0, len(matches), _ROWS_IN_CPU_CACHE):
        rows = slice(start, start + _ROWS_IN_CPU_CACHE)
        for column, word in zip(columns, expected, strict=True):
            matches[rows] -= np.bitwise_count(column[rows] ^ word)
    return matches
