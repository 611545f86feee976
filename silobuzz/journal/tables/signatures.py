"""The signed requests that have been served, so that none is served twice, even after a restart."""

import sqlite3

from silobuzz.journal.tables.rows import select_column

# Far longer than a signed request stays valid, in case the clock is set back.
_RETENTION_SECONDS = 600


def is_replayed(db: sqlite3.Connection, signature_id: str, signed_at: int) -> bool:
    query = "SELECT 1 FROM spent_signatures WHERE signed_at = ? AND id = ?"
    return bool(select_column(db, query, signed_at, signature_id))


def record_signature(db: sqlite3.Connection, signature_id: str, signed_at: int, now: float) -> bool:
    """Record `signature_id`. Return False if it was already recorded."""
    db.execute("DELETE FROM spent_signatures WHERE signed_at < ?", (now - _RETENTION_SECONDS,))
    query = "INSERT OR IGNORE INTO spent_signatures VALUES (?, ?)"
    return db.execute(query, (signed_at, signature_id)).rowcount > 0
