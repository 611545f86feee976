"""Finds the outbox entries that an erasure affects, and queues their removal from the store."""

import sqlite3
from collections.abc import Collection, Iterable, Sequence

import attrs

from silobuzz.domain.ids import UserId
from silobuzz.domain.memory import Bucket, Episode, Kind, Memory, MemoryId
from silobuzz.journal.queues import episodes
from silobuzz.journal.queues.outbox import (
    DeliveryState,
    OutboxEntry,
    delete_entries,
    extract_memories,
    find_entries_by_source,
    select_entries,
    serialize_content,
)
from silobuzz.journal.tables.rows import (
    load_memories,
    select_column,
)


def enqueue_speculative_purges(
    db: sqlite3.Connection, store: str, messages: Iterable[Memory], now: float
) -> None:
    """Queue a search for each of `messages`, with no bucket. `Kind.TALK` matches any kind."""
    talk_memories = (attrs.evolve(message, kind=Kind.TALK, support=()) for message in messages)
    db.executemany(
        "INSERT INTO copies (store, bucket, channel, subject, payload, state, to_erase, queued_at,"
        " due_at) VALUES (?1, '', ?2, ?3, ?4, ?5, 1, ?6, ?6)",
        [
            (
                store,
                m.channel,
                m.id,
                serialize_content(m, with_text=False),
                DeliveryState.SUSPECTED,
                now,
            )
            for m in talk_memories
        ],
    )


def mark_unerasable(db: sqlite3.Connection, entry: OutboxEntry) -> None:
    db.execute("UPDATE copies SET state = 'stranded', due_at = NULL WHERE seq = ?", (entry.seq,))


def dismiss_unerasable(db: sqlite3.Connection) -> int:
    """Delete the stranded entries once the silo's owner has erased them, and return the count."""
    stranded = select_entries(db, "to_erase AND state = ?", DeliveryState.STRANDED)
    delete_entries(db, stranded)
    return len(stranded)


def get_outbox_memories(db: sqlite3.Connection, ids: Collection[MemoryId]) -> list[Memory]:
    """Return the memories `ids` from their entries' payloads, which may have no `text`."""
    contents = (entry.content for entry in find_entries_by_source(db, ids))
    return [m for m in contents if isinstance(m, Memory) and m.id in ids]


def find_transcript_turn(db: sqlite3.Connection, message: MemoryId) -> list[Memory]:
    """Return `message`, without `text`, from each transcript that has outlived its expiry."""
    contents = (
        entry.content for entry in find_entries_by_source(db, [message]) if not entry.to_erase
    )
    return [m for content in contents for m in extract_memories(content) if m.id == message]


def find_entries_by_author(
    db: sqlite3.Connection, person: UserId, through: int
) -> dict[MemoryId, list[OutboxEntry]]:
    """Return the entries of each memory of `person`, even one that the journal no longer has."""
    by_memory: dict[MemoryId, list[OutboxEntry]] = {}
    for entry in select_entries(db, "NOT to_erase AND instr(payload, CAST(? AS BLOB))", person):
        for memory in extract_memories(entry.content):
            if memory.author == person and memory.created_at <= through:
                by_memory.setdefault(memory.id, []).append(entry)
    return by_memory


def withdraw_entries(
    db: sqlite3.Connection, sources: Collection[MemoryId], now: float
) -> list[OutboxEntry]:
    """Cancel every entry that derives from `sources`, and return those that a store may hold."""
    unerased_entries = [
        entry for entry in find_entries_by_source(db, sources) if not entry.to_erase
    ]
    for entry in unerased_entries:
        if isinstance(entry.content, Episode):  # Requeue the transcript's other turns.
            episodes.enqueue_turns(
                db, [turn for turn in entry.content.turns if turn.id not in sources], now
            )
    return cancel_entries(db, unerased_entries, now)


def cancel_entries(
    db: sqlite3.Connection, entries: Sequence[OutboxEntry], now: float
) -> list[OutboxEntry]:
    delete_entries(db, [entry for entry in entries if entry.state is DeliveryState.PENDING])
    sent = [entry for entry in entries if entry.state is not DeliveryState.PENDING]
    db.executemany(
        "UPDATE copies SET to_erase = 1, payload = ?, due_at = ?, attempts = 0, error = NULL"
        " WHERE seq = ?",
        [(serialize_content(entry.content, with_text=False), now, entry.seq) for entry in sent],
    )
    return sent


def recheck_siblings(db: sqlite3.Connection, erased: OutboxEntry, now: float) -> None:
    """Resend the other statements of `erased`'s message, which an erasure by provenance deletes."""
    assert isinstance(erased.content, Memory)
    for entry in find_entries_by_source(db, erased.content.sources):
        sibling = entry.content
        if (
            entry.store != erased.store
            or entry.state is not DeliveryState.DONE
            or isinstance(sibling, Episode)
        ):
            continue
        if (sibling.event, sibling.kind) != (erased.content.event, erased.content.kind):
            continue
        if not entry.to_erase:
            for memory in load_memories(db, [sibling.id]):
                db.execute(
                    "UPDATE copies SET state = 'attempting', payload = ?, due_at = ? WHERE seq = ?",
                    (
                        serialize_content(sibling if sibling.text else memory, with_text=True),
                        now,
                        entry.seq,
                    ),
                )
        elif not entry.remote_id:  # One with an id is erased by it: the search may miss it.
            delete_entries(db, [entry])


def find_by_id_prefix(db: sqlite3.Connection, id_prefix: str) -> list[Memory]:
    """Return the memories, without `text`, whose id has `id_prefix` and that have an entry."""
    entries = select_entries(
        db,
        "NOT to_erase"
        " AND seq IN (SELECT copy FROM copy_sources WHERE source BETWEEN ?1 AND ?1 || 'g')",
        id_prefix,
    )
    memories = (entry.content for entry in entries if isinstance(entry.content, Memory))
    return [memory for memory in memories if memory.id.startswith(id_prefix)]


def holds_forgotten(db: sqlite3.Connection, store: str, bucket: Bucket) -> bool:
    """Return whether `bucket` of `store` may still hold something that was forgotten here."""
    query = (
        "SELECT 1 FROM copies INDEXED BY copies_of_concern"
        " WHERE to_erase AND store = ? AND bucket = ?"
    )
    return bool(select_column(db, f"{query} LIMIT 1", store, bucket))


def list_forgotten_entries(db: sqlite3.Connection, store: str, bucket: Bucket) -> list[OutboxEntry]:
    """Return the entries, without their text, for which `holds_forgotten` is true."""
    return select_entries(db, "to_erase AND store = ? AND bucket = ?", store, bucket)
