"""Memories that wait for a person's approval. Nothing recalls them, and no store is sent them.

Forgetting a proposal's id removes it, as it would a memory.
"""

import sqlite3
from collections.abc import Collection

from silobuzz.domain.ids import ChannelId, UserId
from silobuzz.domain.memory import Kind, Memory, Origin
from silobuzz.journal import erasure
from silobuzz.journal.tables import listings
from silobuzz.journal.tables.rows import IN_LIST, encode_list, select_column


def add_proposal(db: sqlite3.Connection, proposal: Memory) -> None:
    row = (
        proposal.id,
        proposal.kind.value,
        proposal.text,
        proposal.channel,
        proposal.author,
        proposal.created_at,
        proposal.credit,
    )
    db.execute("INSERT INTO proposals VALUES (?, ?, ?, ?, ?, ?, ?)", row)


def remove_approved(db: sqlite3.Connection, proposal: Memory) -> None:
    db.execute("DELETE FROM proposals WHERE id = ?", (proposal.id,))


def forget_by_author(db: sqlite3.Connection, person: UserId, now: float) -> None:
    if ids := select_column(db, "SELECT id FROM proposals WHERE author = ?", person):
        erasure.forget_memories(db, ids, now)


def list_proposals(db: sqlite3.Connection, channels: Collection[ChannelId]) -> list[Memory]:
    """Return the proposals in `channels`, oldest first."""
    return _select_proposals(db, f"channel {IN_LIST}", encode_list(channels))


def list_by_author(db: sqlite3.Connection, author: UserId) -> list[Memory]:
    return _select_proposals(db, "author = ?", author)


def find_by_id(db: sqlite3.Connection, text: str, channels: Collection[ChannelId]) -> list[Memory]:
    """Return the proposals in `channels` whose id has the prefix in `text`."""
    if not (prefix := listings.parse_id_prefix(text)):
        return []
    return _select_proposals(
        db, f"id BETWEEN ?1 AND ?1 || 'g' AND channel {IN_LIST}", prefix, encode_list(channels)
    )


def get_backlog(db: sqlite3.Connection) -> tuple[int, int | None]:
    """Return the number of proposals, and the `created_at` of the oldest."""
    count, since = db.execute("SELECT count(*), min(created_at) FROM proposals").fetchone()
    return count, since


def _select_proposals(db: sqlite3.Connection, condition: str, *parameters: object) -> list[Memory]:
    rows = db.execute(f"SELECT * FROM proposals WHERE {condition} ORDER BY rowid", parameters)
    proposals = [
        Memory(
            id=id_,
            kind=Kind(kind),
            text=text,
            channel=channel,
            author=author,
            created_at=created_at,
            origin=Origin.SUBMITTED,
            by_bot=True,
            credit=credit,
        )
        for id_, kind, text, channel, author, created_at, credit in rows
    ]
    return erasure.filter_allowed_memories(db, proposals)
