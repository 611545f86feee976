"""The index of received Slack messages, with which history is compared."""

import sqlite3

import attrs

from silobuzz.domain.ids import ChannelId, MessageId
from silobuzz.domain.memory import Origin

_COLUMNS = "ts, root_ts, version, received_at, scanned_at, checksum, team"


@attrs.frozen
class KnownMessage:
    """A row of `slack_messages`, whose schema describes the fields."""

    ts: int
    root_ts: int
    version: int = 0
    received_at: float = 0
    scanned_at: float = 0
    checksum: int | None = None
    team: str = ""


def get_message(db: sqlite3.Connection, channel: ChannelId, ts: int) -> KnownMessage | None:
    query = f"SELECT {_COLUMNS} FROM slack_messages WHERE channel = ? AND ts = ?"
    row = db.execute(query, (channel, ts)).fetchone()
    return KnownMessage(*row) if row else None


def list_messages(
    db: sqlite3.Connection, channel: ChannelId, first_root_ts: int, last_root_ts: int
) -> list[KnownMessage]:
    """Return the top-level messages in an inclusive range, and their replies."""
    rows = db.execute(
        f"SELECT {_COLUMNS} FROM slack_messages INDEXED BY slack_messages_by_root"
        " WHERE channel = ? AND root_ts BETWEEN ? AND ?",
        (channel, first_root_ts, last_root_ts),
    )
    return [KnownMessage(*row) for row in rows]


def list_timestamps(db: sqlite3.Connection, channel: ChannelId, first: int, last: int) -> list[int]:
    query = "SELECT ts FROM slack_messages WHERE channel = ? AND ts BETWEEN ? AND ?"
    return [ts for (ts,) in db.execute(query, (channel, first, last))]


def list_recent_roots(db: sqlite3.Connection, channel: ChannelId, limit: int) -> list[int]:
    """Return the `ts` of the latest `limit` top-level messages, newest first."""
    query = (
        "SELECT DISTINCT root_ts FROM slack_messages INDEXED BY slack_messages_by_root"
        " WHERE channel = ? ORDER BY root_ts DESC LIMIT ?"
    )
    return [root_ts for (root_ts,) in db.execute(query, (channel, limit))]


def save_message(db: sqlite3.Connection, channel: ChannelId, message: KnownMessage) -> None:
    query = "REPLACE INTO slack_messages VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
    db.execute(query, (channel, *attrs.astuple(message)))


def delete_message(db: sqlite3.Connection, channel: ChannelId, ts: int) -> None:
    db.execute("DELETE FROM slack_messages WHERE channel = ? AND ts = ?", (channel, ts))


def delete_channel(db: sqlite3.Connection, channel: ChannelId) -> None:
    db.execute("DELETE FROM slack_messages WHERE channel = ?", (channel,))


def list_memory_sources(
    db: sqlite3.Connection, channel: ChannelId, first_second: int, last_second: int
) -> list[tuple[MessageId, MessageId | None]]:
    """Return the id and the thread of each message in an inclusive range that is a memory."""
    query = (
        "SELECT event, thread FROM memories WHERE channel = ? AND created_at BETWEEN ? AND ?"
        " AND event IS NOT NULL AND origin != ?"
    )
    return db.execute(query, (channel, first_second, last_second, Origin.STATEMENT)).fetchall()
