"""The queue of message versions to read from the relay again after an edit was deleted."""

import sqlite3

import attrs

from silobuzz.domain.ids import ChannelId, MessageId
from silobuzz.domain.memory import MemoryId
from silobuzz.journal.tables import channels
from silobuzz.journal.tables.rows import IN_LIST, encode_list

_RETRY_SECONDS_MAX = 6 * 3600


@attrs.frozen
class VersionFetch:
    target: MemoryId
    version: MemoryId
    """The id of an edit, or `target` for the original text."""
    channel: ChannelId
    target_event: MessageId
    created_at: int
    """The timestamp of the edit."""
    attempts: int


def enqueue_fetch(
    db: sqlite3.Connection, target: MemoryId, version: MemoryId, channel: ChannelId
) -> None:
    query = "INSERT OR REPLACE INTO version_fetches (target, version, channel) VALUES (?, ?, ?)"
    db.execute(query, (target, version, channel))


def cancel_fetch(db: sqlite3.Connection, target: MemoryId) -> None:
    db.execute("DELETE FROM version_fetches WHERE target = ?", (target,))


def get_next_fetch(db: sqlite3.Connection, now: float) -> VersionFetch | None:
    if not db.execute("SELECT 1 FROM version_fetches WHERE retry_at <= ?", (now,)).fetchone():
        return None
    row = db.execute(
        "SELECT f.target, f.version, f.channel, m.event, a.created_at, f.attempts"
        " FROM version_fetches f JOIN memories m ON m.id = f.target"
        " JOIN amendments a ON a.id = f.version"
        f" WHERE retry_at <= ? AND f.channel {IN_LIST} ORDER BY retry_at LIMIT 1",
        (now, encode_list(channels.get_joined_channels(db))),
    ).fetchone()
    return VersionFetch(*row) if row else None


def postpone_fetch(db: sqlite3.Connection, fetch: VersionFetch, now: float) -> None:
    """Back off exponentially. Requests in the channel wait for the first attempt only."""
    db.execute(
        "UPDATE version_fetches SET attempts = attempts + 1, retry_at = ?"
        " WHERE target = ? AND version = ?",
        (now + min(2**fetch.attempts, _RETRY_SECONDS_MAX), fetch.target, fetch.version),
    )
