"""Searches the index for a memory's other versions again only if a related row has changed.

Every list needs one search for each of its items, and most new messages concern none of them.
Only seqs are retained. The rows are loaded, and their channels checked, for each request.
"""

import sqlite3
from typing import TYPE_CHECKING, cast

import attrs

from silobuzz.common.memoization import DigestCache
from silobuzz.journal.caching_connection import get_read_cache
from silobuzz.journal.tables import change_logs, conversation
from silobuzz.journal.tables.change_logs import LogPosition
from silobuzz.journal.tables.rows import MemoryRow
from silobuzz.models.message_encoder import CONTEXTUAL
from silobuzz.search.candidates import Candidate
from silobuzz.search.engine import ReadableChannels
from silobuzz.search.index.vectors import compute_cosines

if TYPE_CHECKING:
    from silobuzz.search.retriever import Retriever

COSINE_MIN = 0.45
"""Below this, a memory is a version of another only if it follows that in a conversation."""
_RESULTS_MAX = 2000
_CHANGES_MAX = 100
"""Examining more changed rows takes as long as a search."""

type _Results = DigestCache[tuple[LogPosition, list[int]]]


@attrs.frozen
class VersionSearch:
    """`retriever` reads the snapshot of `db` within `channels`. Every method blocks."""

    _db: sqlite3.Connection
    _retriever: Retriever
    _channels: ReadableChannels

    def find_rows(self, own: Candidate, *, is_later: bool) -> list[MemoryRow]:
        """Return `Retriever.retrieve_versions`, or an earlier result that no change affects."""
        results = self._get_results()
        key = sorted(self._channels), own.memory.id, own.position, is_later
        try:
            position, seqs = results[key]
        except KeyError:
            is_reusable = False
        else:
            is_reusable = self._is_unaffected(own, seqs, position, is_later=is_later)
        if is_reusable:
            found = self._retriever.load_rows(seqs)
        else:
            found = self._retriever.retrieve_versions(own, is_later=is_later)
        if own.position[1]:  # The log has no changes of a memory that is not stored.
            results[key] = change_logs.get_position(self._db), [row.seq for row in found]
        return found

    def _is_unaffected(
        self, own: Candidate, seqs: list[int], position: LogPosition, *, is_later: bool
    ) -> bool:
        """Return whether the rows that changed after `position` are unrelated to `own`."""
        time, own_seq = own.position
        changed = change_logs.list_changed_seqs(self._db, position, _CHANGES_MAX)
        if len(changed) == _CHANGES_MAX or not {own_seq, *seqs}.isdisjoint(changed):
            return False
        loaded = self._retriever.load_rows(changed)
        times = self._retriever.scan.get_times([row.seq for row in loaded])
        in_scope = [
            row for row, other in zip(loaded, times, strict=True) if is_later or other <= time
        ]
        if not in_scope:
            return True
        if any(row.memory.channel == own.memory.channel for row in in_scope):
            return False
        if conversation.get_quoted_ids(self._db, [row.memory.id for row in in_scope]):
            return False
        vector = own.encoding.vectors
        cosines = compute_cosines(self._db, [row.seq for row in in_scope], vector, CONTEXTUAL)
        return all(cosines.get(row.seq, 1) < COSINE_MIN for row in in_scope)

    def _get_results(self) -> _Results:
        caches = get_read_cache(self._db)
        return cast("_Results", caches.setdefault(VersionSearch, DigestCache(_RESULTS_MAX)))
