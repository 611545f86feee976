"""The outbox: what each remote store is yet to be sent, and what it holds.

    pending ──▶ attempting ──▶ done | held          a refusal makes it a dead letter
                 ▲       │
                 └───────┘  the result was unclear: search before resending

A first attempt can still be applied after that search. So an entry that was sent twice is
`resent`, and is searched for once more, to delete the duplicate. It keeps no `remote_id`, so that
an erasure searches for every row.

When a source is forgotten, a pending entry is deleted. Any other loses its text in the same
transaction and is marked `to_erase`. It is deleted once the store has deleted its row; if the
store cannot, it stays `stranded`, for the status to show.

A message from before the journal began may have untracked rows in a store: onesilo-buzz's, or
a lost journal's. Forgetting it adds a `suspected` entry, which is searched for once.
"""

import enum
import sqlite3
from collections.abc import Collection, Sequence
from typing import Any

import attrs

from silobuzz.common.json_codec import from_json, to_json
from silobuzz.domain.ids import ChannelId
from silobuzz.domain.memory import Bucket, Episode, Memory, MemoryId, derive_id
from silobuzz.journal.tables.rows import (
    IN_LIST,
    build_row,
    encode_list,
    parse_row,
    select_column,
)


class DeliveryState(enum.StrEnum):
    PENDING = "pending"
    ATTEMPTING = "attempting"
    RESENT = "resent"
    DONE = "done"
    HELD = "held"
    STRANDED = "stranded"
    SUSPECTED = "suspected"


@attrs.frozen
class OutboxEntry:
    seq: int
    store: str
    bucket: Bucket
    channel: ChannelId
    content: Memory | Episode
    state: DeliveryState
    to_erase: bool
    remote_id: str | None
    queued_at: float
    attempts: int


_COLUMNS = "seq, store, bucket, channel, payload, state, to_erase, remote_id, queued_at, attempts"


def enqueue_content(
    db: sqlite3.Connection,
    store: str,
    bucket: Bucket,
    content: Memory | Episode,
    now: float,
    *,
    found_at: str | None = None,
) -> None:
    """Queue `content` for `store`, once. With `found_at`, record that it has that remote id."""
    memories = extract_memories(content)
    channel = memories[0].channel
    subject = content.id if isinstance(content, Memory) else derive_id(*(m.id for m in memories))
    state, due_at = (DeliveryState.DONE, None) if found_at else (DeliveryState.PENDING, now)
    payload = serialize_content(content, with_text=not found_at)
    cursor = db.execute(
        "INSERT OR IGNORE INTO copies"
        " (store, bucket, channel, subject, payload, state, remote_id, queued_at, due_at)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (store, bucket, channel, subject, payload, state, found_at, now, due_at),
    )
    if cursor.rowcount:
        sources = [(source, cursor.lastrowid) for source in _collect_source_ids(content)]
        db.executemany("INSERT INTO copy_sources VALUES (?, ?)", sources)
        db.execute("INSERT OR IGNORE INTO silo_writers VALUES (?, ?, ?)", (store, bucket, channel))


def delete_entries(db: sqlite3.Connection, entries: Sequence[OutboxEntry]) -> None:
    db.execute(f"DELETE FROM copies WHERE seq {IN_LIST}", (encode_seqs(entries),))
    links = [
        (source, entry.seq) for entry in entries for source in _collect_source_ids(entry.content)
    ]
    db.executemany("DELETE FROM copy_sources WHERE source = ? AND copy = ?", links)


def clear_store_entries(db: sqlite3.Connection, store: str) -> None:
    """Delete `store`'s entries, except for erasures, so that they can be queued again."""
    while batch := select_entries(db, "store = ? AND NOT to_erase LIMIT 1000", store):
        delete_entries(db, batch)


def get_store_entries(
    db: sqlite3.Connection, store: str, ids: Collection[MemoryId]
) -> list[OutboxEntry]:
    return select_entries(
        db, f"store = ? AND NOT to_erase AND subject {IN_LIST}", store, encode_list(ids)
    )


def find_entries_by_source(
    db: sqlite3.Connection, sources: Collection[MemoryId]
) -> list[OutboxEntry]:
    """Return the entries whose content derives from `sources`."""
    return select_entries(
        db, f"seq IN (SELECT copy FROM copy_sources WHERE source {IN_LIST})", encode_list(sources)
    )


def list_channel_stores(db: sqlite3.Connection, channel: ChannelId) -> list[str]:
    query = "SELECT DISTINCT store FROM silo_writers WHERE channel = ?"
    return select_column(db, query, channel)


def get_writer_channels(db: sqlite3.Connection, store: str, bucket: Bucket) -> set[ChannelId]:
    return set(
        select_column(
            db, "SELECT channel FROM silo_writers WHERE store = ? AND bucket = ?", store, bucket
        )
    )


def select_entries(
    db: sqlite3.Connection, condition: str, *parameters: object
) -> list[OutboxEntry]:
    rows = db.execute(f"SELECT {_COLUMNS} FROM copies WHERE {condition}", parameters)
    return [
        OutboxEntry(
            seq,
            store,
            bucket,
            channel,
            _parse_payload(payload),
            DeliveryState(state),
            bool(to_erase),
            *rest,
        )
        for seq, store, bucket, channel, payload, state, to_erase, *rest in rows
    ]


def encode_seqs(entries: Sequence[OutboxEntry]) -> str:
    return encode_list(entry.seq for entry in entries)


def extract_memories(content: Memory | Episode) -> Sequence[Memory]:
    return [content] if isinstance(content, Memory) else content.context + content.turns


def _collect_source_ids(content: Memory | Episode) -> set[MemoryId]:
    return {source for memory in extract_memories(content) for source in memory.sources}


def serialize_content(content: Memory | Episode, *, with_text: bool) -> bytes:
    def serialize_memory(memory: Memory) -> tuple[Any, ...]:
        return build_row(memory if with_text else attrs.evolve(memory, text=""))

    if isinstance(content, Memory):
        return to_json(serialize_memory(content))
    return to_json(
        {
            "context": [*map(serialize_memory, content.context)],
            "turns": [*map(serialize_memory, content.turns)],
        }
    )


def _parse_payload(payload: bytes) -> Memory | Episode:
    document = from_json(payload)
    if isinstance(document, list):
        return parse_row(document)
    return Episode(
        tuple(map(parse_row, document["context"])), tuple(map(parse_row, document["turns"]))
    )
