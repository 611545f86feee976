"""The stored deny list: keys that are refused over MCP and HTTP and in the console."""

import secrets
import sqlite3
from collections.abc import Iterable

from silobuzz.domain.ids import UserId
from silobuzz.journal import erasure
from silobuzz.journal.tables import console_credentials
from silobuzz.journal.tables.rows import has_table, select_column

Denial = tuple[str, UserId, int]
"""A row: its id, the key and the time."""


def add_key(db: sqlite3.Connection, key: UserId, now: float) -> None:
    add_denials(db, [(secrets.token_hex(8), key, int(now))])


def add_denials(db: sqlite3.Connection, denials: Iterable[Denial]) -> None:
    """Store those of `denials` that have no tombstone, and end their keys' console sessions."""
    query = "INSERT OR IGNORE INTO denied_keys SELECT ?1, ?2, ?3 WHERE ?1 NOT IN tombstones"
    for denial in denials:
        if db.execute(query, denial).rowcount:
            console_credentials.delete_by_member(db, denial[1])


def remove_key(db: sqlite3.Connection, key: UserId) -> None:
    query = "DELETE FROM denied_keys WHERE key = ? RETURNING id"
    erasure.add_tombstones(db, select_column(db, query, key))


def get_denial_times(db: sqlite3.Connection) -> dict[UserId, int]:
    """Return when each key was denied, oldest first."""
    return {key: created_at for _, key, created_at in _select_denials(db)}


def list_denials(db: sqlite3.Connection) -> list[Denial]:
    """Return the denials in force."""
    return _select_denials(db) if has_table(db, "denied_keys") else []


def _select_denials(db: sqlite3.Connection) -> list[Denial]:
    query = "SELECT * FROM denied_keys WHERE id NOT IN tombstones ORDER BY created_at, rowid"
    return db.execute(query).fetchall()
