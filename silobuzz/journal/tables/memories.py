"""Changes to the `memories` table, which keep the search index in step with it."""

import sqlite3
from collections.abc import Sequence

import attrs

from silobuzz.common.json_codec import from_json
from silobuzz.domain.memory import Memory, MemoryId
from silobuzz.journal.long_jobs import split_batches
from silobuzz.journal.tables import encodings, search_entries
from silobuzz.journal.tables.rows import (
    COLUMNS,
    IN_LIST,
    MemoryRow,
    build_row,
    encode_list,
    insert_rows,
    load_rows,
)


@attrs.frozen
class MemoryEntry:
    """A memory, and what the journal stores beside it."""

    memory: Memory
    proof: bytes | None = None
    arrival_time: int | None = None
    """When it was received live. That orders changes better than its sender's clock does."""


def add_memories(db: sqlite3.Connection, entries: Sequence[MemoryEntry]) -> list[Memory]:
    """Store `entries`, and return the memories whose ids were new."""
    (last_seq,) = db.execute("SELECT ifnull(max(seq), 0) FROM memories").fetchone()
    insert_rows(
        db,
        f"INSERT OR IGNORE INTO memories ({COLUMNS}, proof)",
        [(*build_row(entry.memory), entry.proof) for entry in entries],
    )
    by_id = {entry.memory.id: entry.memory for entry in reversed(entries)}
    # One result row, since fetching each releases the GIL.
    query = "SELECT json_group_array(json_array(seq, id)) FROM memories WHERE seq > ?"
    inserted = sorted(from_json(db.execute(query, (last_seq,)).fetchone()[0]))
    rows = [MemoryRow(seq, by_id[memory_id]) for seq, memory_id in inserted]
    arrival_times = {e.memory.id: e.arrival_time for e in entries if e.arrival_time}
    search_entries.add_entries(db, rows, arrival_times)
    encodings.enqueue_rows(db, rows)
    added = [row.memory for row in rows]
    _add_supports(db, added)
    return added


def update_memory(db: sqlite3.Connection, memory: Memory) -> None:
    """Store the text, kind, support and credit of `memory`, which keeps its position."""
    (old,) = load_rows(db, [memory.id])
    db.execute(
        "UPDATE memories SET text = ?, kind = ?, support = ?, credit = ? WHERE id = ?",
        (memory.text, memory.kind.value, " ".join(memory.support), memory.credit, memory.id),
    )
    if memory.text != old.memory.text:
        search_entries.replace_entry(db, MemoryRow(old.seq, memory))
        encodings.invalidate_encodings(db, [old.seq])
    _delete_supports(db, [old.memory])
    _add_supports(db, [memory])


def delete_memories(db: sqlite3.Connection, ids: Sequence[MemoryId]) -> None:
    """Delete the rows of `ids`. Their text leaves the files only with `scrub_files`."""
    # SQLite holds in memory every page that one statement changes.
    for rows in split_batches(sorted(load_rows(db, set(ids)), key=lambda row: row.seq)):
        seqs = [row.seq for row in rows]
        db.execute(f"DELETE FROM memories WHERE seq {IN_LIST}", (encode_list(seqs),))
        search_entries.remove_entries(db, seqs)
        encodings.dequeue_rows(db, rows)
        encodings.invalidate_encodings(db, seqs)
        _delete_supports(db, [row.memory for row in rows])


def _add_supports(db: sqlite3.Connection, memories: Sequence[Memory]) -> None:
    db.executemany("INSERT OR IGNORE INTO supports VALUES (?, ?)", _list_supports(memories))


def _delete_supports(db: sqlite3.Connection, memories: Sequence[Memory]) -> None:
    db.executemany("DELETE FROM supports WHERE source = ? AND memory = ?", _list_supports(memories))


def _list_supports(memories: Sequence[Memory]) -> list[tuple[MemoryId, MemoryId]]:
    return [(source, memory.id) for memory in memories for source in memory.sources[1:]]
