"""Finds the items and messages that are nearest to one in meaning. All of it blocks.

The sign bits in the search index narrow a window of rows to a few, whose stored vectors decide.
The result for one row does not depend on which others are looked up with it.
"""

import sqlite3
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from silobuzz.domain.ids import UserId
from silobuzz.journal.tables import work_items
from silobuzz.journal.tables.search_entries import hash_key
from silobuzz.journal.tables.work_items import WINDOW_SECONDS, Role, VectorRow
from silobuzz.models.message_encoder import DIMENSIONS, EXTRA
from silobuzz.models.vectors import Indices
from silobuzz.search.engine import ReadableChannels, SearchEngine
from silobuzz.search.index.vectors import VECTOR_SCALE, Signs

_WINDOW_ROWS_MAX = 4000
_SPARE_ROW_COUNT = 500
"""Loaded beyond a window, so that those of nearby rows are loaded too."""
_RESCORED_COUNT = 12
_RESCORED_OWNER_COUNT = 6
_SHORTLIST_LENGTH = 2
"""For each of: all later messages, those of an owner, and those in the item's thread."""
_SIMILARITY_MIN = 0.2
_SIGN_PART = slice(0, EXTRA.start)


class Match(NamedTuple):
    row: VectorRow
    alone: float
    """A cosine, like `contextual`."""
    contextual: float

    @property
    def similarity(self) -> float:
        return (self.alone + self.contextual) / 2


@attrs.frozen(eq=False)
class _Span:
    """The readable rows of one role from `start` on, as positions multiplied by a direction."""

    start: int
    end: int
    """No row up to this is missing."""
    positions: Indices
    seqs: Indices
    signs: Signs
    authors: NDArray[np.uint64]
    """Hashes."""


class NeighborFinder:
    """Caches what it reads, so it must not outlive the transaction of `db`."""

    def __init__(
        self, db: sqlite3.Connection, engine: SearchEngine, readable: ReadableChannels
    ) -> None:
        self._db = db
        self._engine = engine
        self._readable = readable
        self._spans: dict[tuple[Role, int], list[_Span]] = {}
        self._rows: dict[Role, dict[int, VectorRow | None]] = {role: {} for role in Role}

    def find_later(
        self, items: Sequence[VectorRow], owners: Sequence[Collection[UserId]], role: Role
    ) -> list[list[Match]]:
        """Return the shortlist of each of `items`, whose `owners` are given, oldest first."""
        threads = [work_items.list_later_replies(self._db, item) for item in items]
        nearest = self._select_by_signs(items, owners, role, 1)
        candidates = [{*seqs, *replies} for seqs, replies in zip(nearest, threads, strict=True)]
        shortlists = []
        for item, users, matches in zip(
            items, owners, self._compare_vectors(items, candidates, role), strict=True
        ):
            similar = [match for match in matches if match.similarity >= _SIMILARITY_MIN]
            subsets = (
                similar,
                [match for match in similar if match.row.author in users],
                [match for match in matches if item.root and match.row.root == item.root],
            )
            best = {m.row.position: m for subset in subsets for m in subset[:_SHORTLIST_LENGTH]}
            shortlists.append([best[position] for position in sorted(best)])
        return shortlists

    def find_earlier(self, messages: Sequence[VectorRow], role: Role) -> list[list[Match]]:
        """Return the preceding rows of `role` that are nearest to each message, nearest first."""
        candidates = self._select_by_signs(messages, [()] * len(messages), role, -1)
        return self._compare_vectors(messages, candidates, role)

    def _select_by_signs(
        self,
        queries: Sequence[VectorRow],
        authors: Sequence[Collection[UserId]],
        role: Role,
        direction: int,
    ) -> list[set[int]]:
        """Return the seqs that are roughly nearest to each query: of all, and of its `authors`."""
        selected = [set[int]() for _ in queries]
        for index in sorted(range(len(queries)), key=lambda i: direction * queries[i].position):
            query = queries[index]
            span, window = self._get_window(role, direction, query)
            if not len(seqs := span.seqs[window]):
                continue
            is_positive = np.frombuffer(query.vectors, np.int8, EXTRA.start) > 0
            signs = np.packbits(is_positive).view(np.uint64)[:, None]
            distances = np.bitwise_count(span.signs[:, window] ^ signs).sum(0, np.uint16)
            # Of equal distances, the row that is nearest in time wins.
            ranks = distances.astype(np.int32) << 16 | np.arange(len(seqs), dtype=np.int32)
            subsets = [(ranks, _RESCORED_COUNT)] + [
                (ranks[span.authors[window] == hash_key(author)], _RESCORED_OWNER_COUNT)
                for author in authors[index]
            ]
            for subset, count in subsets:
                best = np.partition(subset, count)[:count] if len(subset) > count else subset
                selected[index].update(seqs[best & 0xFFFF].tolist())
        return selected

    def _compare_vectors(
        self, queries: Sequence[VectorRow], candidates: Sequence[Iterable[int]], role: Role
    ) -> list[list[Match]]:
        """Return each query's `candidates` of `role` from other messages, nearest first."""
        known = self._rows[role]
        missing = set[int]().union(*candidates) - known.keys()
        known |= dict.fromkeys(missing)
        known |= {row.seq: row for row in work_items.load_role_vectors(self._db, role, missing)}
        compared = []
        for query, seqs in zip(queries, candidates, strict=True):
            found = filter(None, map(known.__getitem__, seqs))
            others = [row for row in found if not query.event or row.event != query.event]
            others.sort(key=lambda row: abs(row.position - query.position))
            packed = b"".join([row.vectors[: EXTRA.start] for row in (query, *others)])
            parts = np.frombuffer(packed, np.int8).reshape(-1, 2, DIMENSIONS).astype(np.float32)
            cosines = np.vecdot(parts[1:], parts[0]) / VECTOR_SCALE**2
            matches = [
                Match(row, *pair) for row, pair in zip(others, cosines.tolist(), strict=True)
            ]
            compared.append(sorted(matches, key=lambda match: -match.similarity))
        return compared

    def _get_window(self, role: Role, direction: int, query: VectorRow) -> tuple[_Span, slice]:
        """Return the first `_WINDOW_ROWS_MAX` rows within `WINDOW_SECONDS` of `query`."""
        start = direction * query.position
        end = _find_window_end(query, direction)
        spans = self._spans.setdefault((role, direction), [])
        while True:
            for span in spans:
                first, last = span.positions.searchsorted([start, end], "right").tolist()
                if span.start <= start and (end <= span.end or last - first >= _WINDOW_ROWS_MAX):
                    return span, slice(first, min(last, first + _WINDOW_ROWS_MAX))
            spans.append(self._load_span(role, direction, start))

    def _load_span(self, role: Role, direction: int, start: int) -> _Span:
        chunk_length, end = _WINDOW_ROWS_MAX + _SPARE_ROW_COUNT, start
        chunks: list[Indices] = []
        while (
            sum(chunk.size for chunk in chunks) < _WINDOW_ROWS_MAX and end < work_items.POSITION_MAX
        ):
            listed = work_items.list_positions(
                self._db, role, direction * end, direction, chunk_length
            )
            positions = np.fromstring(listed, np.intp, sep=",")
            with self._engine.open_retriever(self._db, self._readable) as retriever:
                is_readable = retriever.scan.match_readable(positions & work_items.SEQ_MASK)
            chunks.append(direction * positions[is_readable])
            is_last = len(positions) < chunk_length
            end = work_items.POSITION_MAX if is_last else int((direction * positions).max())
        positions = np.sort(np.concatenate(chunks))
        seqs = abs(positions) & work_items.SEQ_MASK
        with self._engine.open_retriever(self._db, self._readable) as retriever:
            signs, authors = (
                retriever.scan.get_signs(seqs, _SIGN_PART),
                retriever.scan.get_authors(seqs),
            )
        return _Span(start, end, positions, seqs, signs, authors)


def _find_window_end(query: VectorRow, direction: int) -> int:
    """Return the last position within `WINDOW_SECONDS` of `query`, multiplied by `direction`."""
    time = query.created_at + direction * WINDOW_SECONDS
    return direction * work_items.pack_position(time, work_items.SEQ_MASK if direction > 0 else 0)
