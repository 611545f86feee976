"""Which memories were added, edited, deleted or encoded since an earlier snapshot."""

import sqlite3
from typing import NamedTuple

from silobuzz.journal.tables.rows import select_column


class LogPosition(NamedTuple):
    entries_version: int
    signs_version: int


def get_position(db: sqlite3.Connection) -> LogPosition:
    return LogPosition._make(
        db.execute(
            "SELECT (SELECT ifnull(max(version), 0) FROM search_entries),"
            " (SELECT ifnull(max(version), 0) FROM encoding_signs)"
        ).fetchone()
    )


def list_changed_seqs(db: sqlite3.Connection, after: LogPosition, limit: int) -> list[int]:
    """Return up to `limit` seqs, in any channel. One may be listed twice."""
    return select_column(
        db,
        "SELECT seq FROM search_entries WHERE version > ?"
        " UNION ALL SELECT seq FROM encoding_signs WHERE version > ? LIMIT ?",
        *(*after, limit),
    )
