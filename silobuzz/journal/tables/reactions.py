"""Reactions to messages, and the kinds that they have changed."""

import sqlite3
from collections.abc import Collection, Iterable

from silobuzz.domain.events import ReactionAdded
from silobuzz.domain.ids import ChannelId, MessageId
from silobuzz.domain.memory import Kind, MemoryId
from silobuzz.domain.reactions import Reaction, ReactionKind
from silobuzz.journal.tables import encodings, rows
from silobuzz.journal.tables.rows import IN_LIST, encode_list, select_column


def add_reaction(
    db: sqlite3.Connection, reaction: Reaction, target: MemoryId, channel: ChannelId
) -> None:
    db.execute(
        "INSERT OR IGNORE INTO reactions VALUES (?, ?, ?, ?, ?, ?)",
        (reaction.id, target, channel, reaction.author, reaction.kind.value, reaction.created_at),
    )


def load_reactions(
    db: sqlite3.Connection, ids: Iterable[MemoryId]
) -> dict[MemoryId, list[Reaction]]:
    """Return the reactions to each of `ids` that has any, oldest first.

    An approval is omitted if it is the author's own, or if the message was edited after it.
    """
    found = db.execute(
        "SELECT target, r.id, r.author, r.kind, r.created_at FROM reactions r"
        " CROSS JOIN memories m ON m.id = target AND m.channel = r.channel"
        f" WHERE target {IN_LIST} AND (r.kind != ?2 OR (r.author != m.author AND NOT EXISTS ("
        "  SELECT 1 FROM amendments a"
        "  WHERE a.target = m.id AND a.text IS NOT NULL AND a.created_at >= r.created_at"
        " ))) ORDER BY r.created_at, r.id",
        (encode_list(ids), ReactionKind.APPROVE.value),
    )
    by_target: dict[MemoryId, list[Reaction]] = {}
    for target, reaction_id, author, kind, created_at in found:
        reaction = Reaction(reaction_id, author, ReactionKind(kind), created_at)
        by_target.setdefault(target, []).append(reaction)
    return by_target


def list_reaction_events(
    db: sqlite3.Connection, channel: ChannelId, messages: Iterable[MessageId]
) -> dict[MessageId, list[ReactionAdded]]:
    """Return the reactions to `messages` and the ratings of them, with no `kind` or full `id`.

    A rating may also be a message that rejects an answer.
    """
    found = db.execute(
        "SELECT value, r.id, r.author, r.created_at FROM json_each(?1)"
        " CROSS JOIN reactions r ON r.target = substr(value, 1, 16)"
        " UNION ALL SELECT value, f.id, f.author, f.created_at FROM json_each(?1)"
        " CROSS JOIN answers a ON a.id = value CROSS JOIN feedback f ON f.request = a.request"
        " WHERE f.kind IN ('liked', 'disliked')",
        (encode_list(messages),),
    )
    by_target: dict[MessageId, list[ReactionAdded]] = {}
    for target, reaction_id, author, created_at in found:
        reaction = ReactionAdded(reaction_id, channel, author, created_at, target, None)
        by_target.setdefault(target, []).append(reaction)
    return by_target


def get_original_kinds(db: sqlite3.Connection, ids: Iterable[MemoryId]) -> dict[MemoryId, Kind]:
    """Return the kind before its promotion of each of `ids` that a reaction has promoted."""
    found = db.execute(f"SELECT * FROM promotions WHERE memory {IN_LIST}", (encode_list(ids),))
    return {memory_id: Kind(kind) for memory_id, kind in found}


def record_promotion(db: sqlite3.Connection, memory_id: MemoryId, original_kind: Kind) -> None:
    """Call this after the kind is stored: a trigger deletes the row whenever that changes."""
    db.execute("REPLACE INTO promotions VALUES (?, ?)", (memory_id, original_kind.value))


def delete_reactions(db: sqlite3.Connection, ids: Collection[MemoryId]) -> None:
    """Delete the reactions among `ids` and those to them. The Indexer then demotes the targets."""
    targets = select_column(
        db,
        f"DELETE FROM reactions WHERE id {IN_LIST} OR target {IN_LIST} RETURNING target",
        *[encode_list(ids)] * 2,
    )
    if targets:
        encodings.enqueue_rows(db, rows.load_rows(db, get_original_kinds(db, targets)))


def delete_orphans(db: sqlite3.Connection, cutoff: float) -> None:
    """Delete the reactions before `cutoff` whose target is not stored."""
    query = "DELETE FROM reactions WHERE created_at < ? AND target NOT IN (SELECT id FROM memories)"
    db.execute(query, (cutoff,))
