"""Claims pending outbox entries, and records the result of each delivery attempt."""

import sqlite3
from collections.abc import Sequence

from silobuzz.domain.memory import Memory
from silobuzz.journal import file_scrub
from silobuzz.journal.queues.outbox import (
    DeliveryState,
    OutboxEntry,
    encode_seqs,
    select_entries,
    serialize_content,
)
from silobuzz.journal.tables.rows import (
    IN_LIST,
    load_memories,
    select_column,
)


def get_pending_entries(
    db: sqlite3.Connection, store: str, after_channel: str, limit: int, now: float
) -> list[OutboxEntry]:
    """Return one channel's pending entries in order, round-robin from `after_channel`."""
    if file_scrub.has_pending_erasures(db):  # A pending entry may hold forgotten text.
        return []
    condition = "store = ? AND due_at <= ? AND error IS NULL"
    query = f"SELECT channel FROM copies WHERE {condition} AND channel > ? ORDER BY channel LIMIT 1"
    for start in (after_channel, ""):
        for channel in select_column(db, query, store, now, start):
            return select_entries(
                db, f"{condition} AND channel = ? ORDER BY seq LIMIT ?", store, now, channel, limit
            )
    return []


def filter_unerased(db: sqlite3.Connection, entries: Sequence[OutboxEntry]) -> list[OutboxEntry]:
    """Return the `entries` that have not been forgotten since they were read."""
    unerased_seqs = set(
        select_column(
            db,
            f"SELECT seq FROM copies WHERE seq {IN_LIST} AND NOT to_erase",
            encode_seqs(entries),
        )
    )
    return [entry for entry in entries if entry.seq in unerased_seqs]


def begin_attempts(db: sqlite3.Connection, entries: Sequence[OutboxEntry]) -> list[OutboxEntry]:
    """Increment `attempts` of the `entries` that are not forgotten, and return those."""
    unerased = filter_unerased(db, entries)
    query = f"UPDATE copies SET state = 'attempting', attempts = attempts + 1 WHERE seq {IN_LIST}"
    db.execute(query, (encode_seqs(unerased),))
    return unerased


def reset_attempt_counts(db: sqlite3.Connection, entries: Sequence[OutboxEntry]) -> None:
    """Set `attempts` to 0 for `entries` after an `Outage`."""
    db.execute(f"UPDATE copies SET attempts = 0 WHERE seq {IN_LIST}", (encode_seqs(entries),))


def mark_delivered(
    db: sqlite3.Connection, entry: OutboxEntry, state: DeliveryState, remote_id: str | None
) -> None:
    # A turn that was cut down for the store keeps that text, in case it has to be sent again.
    content, is_retained = entry.content, bool(filter_unerased(db, [entry]))
    is_trimmed = isinstance(content, Memory) and any(
        content.text != stored.text for stored in load_memories(db, [content.id])
    )
    db.execute(
        "UPDATE copies SET state = ?, remote_id = ?, payload = ?, attempts = 0,"
        " due_at = iif(to_erase, due_at, NULL) WHERE seq = ?",
        (
            state,
            remote_id,
            serialize_content(content, with_text=is_trimmed and is_retained),
            entry.seq,
        ),
    )


def mark_resent(db: sqlite3.Connection, entry: OutboxEntry, check_at: float) -> None:
    query = "UPDATE copies SET state = 'resent', attempts = 0, due_at = ? WHERE seq = ?"
    db.execute(query, (check_at, entry.seq))


def mark_dead_letter(db: sqlite3.Connection, entries: Sequence[OutboxEntry], error: str) -> None:
    query = f"UPDATE copies SET error = ? WHERE seq {IN_LIST} AND NOT to_erase"
    db.execute(query, (error, encode_seqs(entries)))


def postpone_entry(db: sqlite3.Connection, entry: OutboxEntry, until: float) -> None:
    db.execute(
        "UPDATE copies SET due_at = ?, attempts = attempts + 1 WHERE seq = ?", (until, entry.seq)
    )
