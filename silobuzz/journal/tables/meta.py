"""Single values that the journal keeps about itself."""

import functools
import secrets
import sqlite3
from collections.abc import Callable
from typing import Any

from silobuzz.journal.caching_connection import CachingConnection

FIRST_START = "first start"
PROTOTYPE_PATH = "prototype memories imported"
"""The path of onesilo-buzz's `memories.json`, once it has been imported."""
STORE_IN_USE = "store in use"
"""The remote store of the agent's latest start, if it had one."""
UNTRACKED_STORE = "store with untracked memories"
"""`STORE_IN_USE` if its policy has `may_hold_untracked_memories`, and otherwise NULL."""


def get_value(db: sqlite3.Connection, key: str) -> Any:
    row = db.execute("SELECT value FROM meta WHERE key = ?", (key,)).fetchone()
    return row[0] if row else None


def set_value(db: sqlite3.Connection, key: str, value: float | str | None) -> None:
    db.execute("INSERT OR REPLACE INTO meta VALUES (?, ?)", (key, value))


def bump_version(db: sqlite3.Connection, key: str) -> None:
    """Give `key` a new version. It is random, since a counter repeats after a rollback."""
    set_value(db, key, secrets.token_hex(8))


def cache_by_version[T](
    key: str,
) -> Callable[[Callable[[sqlite3.Connection], T]], Callable[[sqlite3.Connection], T]]:
    """Cache a read, per journal, until `bump_version(key)`.

    Threads and transactions share the cached value, so callers must not mutate it.
    """

    def decorate_reader(
        read: Callable[[sqlite3.Connection], T],
    ) -> Callable[[sqlite3.Connection], T]:
        @functools.wraps(read)
        def read_cached(db: sqlite3.Connection) -> T:
            if not isinstance(db, CachingConnection) or (version := get_value(db, key)) is None:
                return read(db)
            entry: tuple[str, T] | None = db.read_cache.get(read)
            if entry is None or entry[0] != version:
                entry = db.read_cache[read] = version, read(db)
            return entry[1]

        return read_cached

    return decorate_reader
