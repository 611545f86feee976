"""Reuses what was inferred for one set of readable channels, until the content changes."""

import sqlite3
import threading
from collections.abc import Callable, Hashable
from typing import Any, cast

from silobuzz.domain.ids import ChannelId
from silobuzz.journal.caching_connection import CachingConnection

_VERSION_QUERY = (
    "SELECT value FROM content_version"
    " UNION ALL SELECT value FROM meta WHERE key IN ('channels', 'encoder', 'people')"
)
_LOCK = threading.Lock()

type _Version = list[tuple[object]]
type _Entries = dict[Hashable, tuple[_Version, Any]]


class InferenceCache[T]:
    """An LRU cache with `entries_max` entries per journal. Callers must not mutate a value."""

    def __init__(self, entries_max: int) -> None:
        self._entries_max = entries_max

    def get_or_compute(
        self,
        db: sqlite3.Connection,
        readable: frozenset[ChannelId],
        arguments: Hashable,
        compute: Callable[[], T],
    ) -> T:
        """Return the result of `compute` for the snapshot of `db`.

        It may depend only on `readable`, `arguments`, the channels, the people and the tables that
        have triggers in `workspace_version.sql`, and so not on the current time.
        """
        if not isinstance(db, CachingConnection):
            return compute()
        key, version = (readable, arguments), _get_version(db)
        with _LOCK:
            entry = _get_caches(db).setdefault(self, {}).pop(key, None)
        value = cast("T", entry[1]) if entry and entry[0] == version else compute()
        with _LOCK:
            entries = _get_caches(db).setdefault(self, {})
            entries[key] = version, value
            if len(entries) > self._entries_max:
                del entries[next(iter(entries))]
        return value


def evict_outdated_entries(db: CachingConnection) -> None:
    """Drop the entries of other versions. They are never served, but may hold erased text."""
    if not (caches := _get_caches(db)):
        return
    version = _get_version(db)
    with _LOCK:
        for cache, entries in list(caches.items()):
            caches[cache] = {key: entry for key, entry in entries.items() if entry[0] == version}
            if not caches[cache]:
                del caches[cache]


def _get_caches(db: CachingConnection) -> dict[object, _Entries]:
    return cast("dict[object, _Entries]", db.read_cache.setdefault(InferenceCache, {}))


def _get_version(db: sqlite3.Connection) -> _Version:
    return db.execute(_VERSION_QUERY).fetchall()
