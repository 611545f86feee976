"""The memories of one author."""

import sqlite3
from collections.abc import Collection

from silobuzz.domain.ids import ChannelId, MessageId, UserId
from silobuzz.domain.memory import Memory, MemoryId, Origin
from silobuzz.journal.tables.rows import IN_LIST, encode_list, select_column, select_memories

HAS_AUTHOR = "substr(author, 1, 8) = substr(?1, 1, 8) AND author = ?1"
"""Uses the index `memories_by_author`."""
_IS_AUTHORED = f"{HAS_AUTHOR} AND +channel {IN_LIST}"


def list_ids(db: sqlite3.Connection, author: UserId, through: int) -> list[MemoryId]:
    """Return the ids of the memories up to the time `through`, in every channel."""
    query = f"SELECT id FROM memories WHERE {HAS_AUTHOR} AND created_at <= ?2"
    return select_column(db, query, author, through)


def list_message_ids(db: sqlite3.Connection, author: UserId, through: int) -> list[MessageId]:
    """Return the ids of the messages up to the time `through`, in every channel."""
    query = f"SELECT event FROM memories WHERE {HAS_AUTHOR} AND created_at <= ?2 AND origin = ?3"
    return select_column(db, query, author, through, Origin.MESSAGE)


def list_newest(
    db: sqlite3.Connection, author: UserId, channels: Collection[ChannelId], limit: int
) -> list[Memory]:
    condition = f"{_IS_AUTHORED} ORDER BY created_at DESC, seq DESC LIMIT ?"
    return select_memories(db, condition, author, encode_list(channels), limit)


def count_by_channel(
    db: sqlite3.Connection, author: UserId, channels: Collection[ChannelId]
) -> dict[ChannelId, int]:
    """Return the nonzero counts, the largest first."""
    query = f"SELECT channel, count(*) FROM memories WHERE {_IS_AUTHORED} GROUP BY +channel"
    return dict(db.execute(f"{query} ORDER BY 2 DESC, 1", (author, encode_list(channels))))
