"""Reuses what was derived from one memory alone, until that memory changes."""

import sqlite3
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import attrs

from silobuzz.domain.memory import Memory
from silobuzz.journal.caching_connection import get_read_cache
from silobuzz.journal.tables import change_logs, rows
from silobuzz.journal.tables.rows import IN_LIST, encode_list, select_column

_STATE_QUERY = (
    "SELECT seq, version, text, kind, support, credit"
    " FROM memories LEFT JOIN encoding_signs USING (seq) WHERE seq " + IN_LIST
)
_PRECOMPUTED_COUNT_MAX = 50
_PRECOMPUTED_AGE_SECONDS_MAX = 86400
_LOCK = threading.Lock()


class _Entry(NamedTuple):
    state: tuple[object, ...]
    """Its row of `_STATE_QUERY`: all that can change about a memory and its encoding."""
    memory: Memory
    value: Any


@attrs.define
class _Caches:
    entries: dict[MemoryCache[Any], dict[int, _Entry]] = attrs.Factory(dict)
    """For each cache that has been used, by seq."""
    checked_version: int = 2**62
    """The entries reflect every edit and deletion up to this version of `search_entries`."""
    precomputed_version: int | None = None
    """Of `encoding_signs`."""


class MemoryCache[T]:
    """An LRU cache with `entries_max` entries per journal. Callers must not mutate a value.

    `compute` returns a value for each memory, which may depend only on that memory and its
    encoding. So every audience shares the entries, and a new message invalidates none.
    """

    def __init__(
        self,
        compute: Callable[[sqlite3.Connection, Sequence[Memory]], Sequence[T]],
        entries_max: int,
    ) -> None:
        self._compute = compute
        self._entries_max = entries_max

    def get_values(self, db: sqlite3.Connection, memories: Sequence[Memory]) -> list[T]:
        """Return a value for each of `memories`, which need not be stored or current."""
        seqs = self._get_seqs(db, memories)
        stored = {memory.id: (memory, value) for memory, value in self.load_values(db, seqs)}
        values = {
            index: known[1]
            for index, memory in enumerate(memories)
            if (known := stored.get(memory.id)) and (known[0] is memory or known[0] == memory)
        }
        if others := [index for index in range(len(memories)) if index not in values]:
            values.update(
                zip(others, self._compute(db, [memories[i] for i in others]), strict=True)
            )
        return [values[index] for index in range(len(memories))]

    def load_values(self, db: sqlite3.Connection, seqs: Sequence[int]) -> list[tuple[Memory, T]]:
        """Return the memories of those of `seqs` that exist, in that order, with their values."""
        states = {state[0]: state for state in db.execute(_STATE_QUERY, (encode_list(seqs),))}
        caches, found = _get_caches(db), {}
        with _LOCK:
            entries = caches.entries.setdefault(self, {})
            for seq, state in states.items():
                if (entry := entries.pop(seq, None)) and entry.state == state:
                    found[seq] = entries[seq] = entry
        if missing := rows.load_rows_by_seq(
            db, [s for s in seqs if s in states and s not in found]
        ):
            values = self._compute(db, [row.memory for row in missing])
            added = {
                row.seq: _Entry(states[row.seq], row.memory, value)
                for row, value in zip(missing, values, strict=True)
            }
            found |= added
            version = change_logs.get_position(db).entries_version
            with _LOCK:
                # An erasure may have committed since the snapshot of `db` began.
                caches.checked_version = min(caches.checked_version, version)
                entries |= {seq: entry for seq, entry in added.items() if entry.state[1]}
                for seq in list(entries)[: -self._entries_max]:
                    del entries[seq]
        return [found[seq][1:] for seq in seqs if seq in found]

    def _get_seqs(self, db: sqlite3.Connection, memories: Sequence[Memory]) -> list[int]:
        """Look up only the ids that have no entry: each costs a random read of the id index."""
        with _LOCK:
            entries = _get_caches(db).entries.get(self, {})
            cached = {entry.memory.id: seq for seq, entry in entries.items()}
        ids = {memory.id for memory in memories}
        stored = rows.get_seqs(db, ids.difference(cached))
        return sorted([*stored.values(), *(cached[id_] for id_ in ids if id_ in cached)])


def evict_changed_memories(db: sqlite3.Connection) -> None:
    """Drop the entries of edited and deleted memories, which hold their earlier text."""
    caches = _get_caches(db)
    with _LOCK:
        if not any(caches.entries.values()):
            return
        # In this order, since another process may commit between the two reads.
        version = change_logs.get_position(db).entries_version
        query = "SELECT seq FROM search_entries WHERE version > ?"
        changed_seqs = select_column(db, query, caches.checked_version)
        caches.checked_version = version
        for entries in caches.entries.values():
            for seq in entries.keys() & changed_seqs:
                del entries[seq]


def precompute_values(db: sqlite3.Connection, now: float) -> None:
    """Give the caches that are in use a few of the recent messages encoded since the last call."""
    caches = _get_caches(db)
    previous, caches.precomputed_version = (
        caches.precomputed_version,
        change_logs.get_position(db).signs_version,
    )
    if previous in (None, caches.precomputed_version):
        return
    seqs = select_column(
        db,
        "SELECT seq FROM (SELECT seq FROM encoding_signs WHERE version > ? ORDER BY version DESC"
        " LIMIT ?) CROSS JOIN memories USING (seq) WHERE created_at >= ?",
        *(previous, _PRECOMPUTED_COUNT_MAX, now - _PRECOMPUTED_AGE_SECONDS_MAX),
    )
    for cache in list(caches.entries):
        cache.load_values(db, seqs)


def _get_caches(db: sqlite3.Connection) -> _Caches:
    return cast("_Caches", get_read_cache(db).setdefault(MemoryCache, _Caches()))
