"""A SQLite connection that carries its journal's read cache."""

import sqlite3
from typing import Any


class CachingConnection(sqlite3.Connection):
    read_cache: dict[object, Any]
    """For `meta.cache_by_version`, `InferenceCache` and `MemoryCache`. A `Journal` has one."""


def get_read_cache(db: sqlite3.Connection) -> dict[object, Any]:
    """Return the `read_cache` of `db`, or a temporary one if `db` has none."""
    return db.read_cache if isinstance(db, CachingConnection) else {}
