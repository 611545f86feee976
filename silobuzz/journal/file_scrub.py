"""What is deleted and still in the files: rows that await a batch, and pages that await a scrub."""

import sqlite3
from collections.abc import Iterable

from silobuzz.domain.memory import MemoryId
from silobuzz.journal.tables import meta
from silobuzz.journal.tables.rows import encode_list, select_column

_SCRUB_KEY = "scrub owed"
_ERASURES_KEY = "erasures queued"


def request_scrub(db: sqlite3.Connection) -> None:
    meta.bump_version(db, _SCRUB_KEY)


def enqueue_erasures(db: sqlite3.Connection, ids: Iterable[MemoryId]) -> None:
    query = "INSERT OR IGNORE INTO pending_erasures SELECT value FROM json_each(?)"
    db.execute(query, (encode_list(ids),))
    meta.bump_version(db, _ERASURES_KEY)
    request_scrub(db)


def get_erasures_version(db: sqlite3.Connection) -> str:
    """Return a value that changes with each `enqueue_erasures`."""
    return meta.get_value(db, _ERASURES_KEY) or ""


def list_pending_seqs(db: sqlite3.Connection) -> list[int]:
    return select_column(db, "SELECT seq FROM pending_erasures CROSS JOIN memories USING (id)")


def has_pending_erasures(db: sqlite3.Connection) -> bool:
    return db.execute("SELECT 1 FROM pending_erasures LIMIT 1").fetchone() is not None


def get_request_token(db: sqlite3.Connection) -> str | None:
    """Return a token that changes with each `request_scrub`, or None if no scrub is pending."""
    token: str | None = meta.get_value(db, _SCRUB_KEY)
    return token


def complete_scrub(db: sqlite3.Connection, token: str) -> None:
    if meta.get_value(db, _SCRUB_KEY) == token and not has_pending_erasures(db):
        meta.set_value(db, _SCRUB_KEY, None)
        db.execute("UPDATE requests SET awaits_scrub = 0 WHERE state != 'settled' AND awaits_scrub")
