"""A language model's kind and replacement labels. Triggers erase them when a source changes."""

import sqlite3
from collections.abc import Iterable

from silobuzz.domain.ids import ChannelId, UserId
from silobuzz.domain.memory import Memory, MemoryId
from silobuzz.journal.tables.rows import IN_LIST, encode_list, load_memories, select_column


def save_label(
    db: sqlite3.Connection, model: str, memory_id: MemoryId, owner: UserId | None, topic: str
) -> None:
    db.execute("REPLACE INTO model_labels VALUES (?, ?, ?, ?)", (memory_id, model, owner, topic))


def save_topic_sources(
    db: sqlite3.Connection, memory_id: MemoryId, source_ids: Iterable[MemoryId]
) -> None:
    """The topic of `memory_id` is erased when any of `source_ids` is deleted or edited."""
    query = "INSERT OR IGNORE INTO model_topic_sources VALUES (?, ?)"
    db.executemany(query, [(source_id, memory_id) for source_id in source_ids])


def load_topic_sources(db: sqlite3.Connection, ids: Iterable[MemoryId]) -> list[Memory]:
    """Return the other messages from which the topics of `ids` may have their words."""
    query = f"SELECT DISTINCT source FROM model_topic_sources WHERE memory {IN_LIST}"
    return load_memories(db, select_column(db, query, encode_list(ids)))


def save_replacement_label(
    db: sqlite3.Connection, model: str, old: MemoryId, new: MemoryId, *, is_replaced: bool
) -> None:
    db.execute("REPLACE INTO model_verdicts VALUES (?, ?, ?, ?)", (old, new, model, is_replaced))


def get_owner(db: sqlite3.Connection, memory_id: MemoryId) -> UserId | None:
    row = db.execute("SELECT owner FROM model_labels WHERE memory = ?", (memory_id,)).fetchone()
    return UserId(row[0]) if row and row[0] else None


def filter_by_owner(
    db: sqlite3.Connection, ids: Iterable[MemoryId], owner: UserId
) -> set[MemoryId]:
    query = f"SELECT memory FROM model_labels WHERE memory {IN_LIST} AND owner = ?"
    return set(select_column(db, query, encode_list(ids), owner))


def get_replacement_labels(
    db: sqlite3.Connection, ids: Iterable[MemoryId]
) -> dict[tuple[MemoryId, MemoryId], bool]:
    """Return, by (old id, new id), the labels that name any of `ids` at either end."""
    query = f"SELECT old, new, is_replaced FROM model_verdicts WHERE old {IN_LIST} OR new {IN_LIST}"
    found = db.execute(query, [encode_list(ids)] * 2)
    return {(old, new): bool(is_replaced) for old, new, is_replaced in found}


def list_by_topic(
    db: sqlite3.Connection, topic: str, channels: Iterable[ChannelId], before: int, limit: int
) -> list[Memory]:
    """Return the `limit` newest memories of `channels` that have `topic` and precede `before`."""
    found = db.execute(
        "SELECT id FROM model_labels CROSS JOIN memories ON id = memory"
        f" WHERE topic = ? AND channel {IN_LIST} AND created_at < ?"
        " ORDER BY created_at DESC LIMIT ?",
        (topic, encode_list(channels), before, limit),
    )
    return load_memories(db, [memory_id for (memory_id,) in found])


def get_topics(db: sqlite3.Connection, ids: Iterable[MemoryId]) -> dict[MemoryId, str]:
    """Return the topic of each of `ids` that has a label."""
    query = f"SELECT memory, topic FROM model_labels WHERE memory {IN_LIST}"
    return dict(db.execute(query, (encode_list(ids),)).fetchall())
