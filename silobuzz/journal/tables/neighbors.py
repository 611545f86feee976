"""The turns around a message. They are always in its own channel, so they share its audience."""

import sqlite3

from silobuzz.domain.documents import DocumentType, get_document_type
from silobuzz.domain.memory import Kind, Memory, Origin, get_memory_id
from silobuzz.journal.tables.rows import IN_LIST, MemoryRow, encode_list, select_rows

CONTEXT_TURNS_MAX = 3
PAUSE_SECONDS_MAX = 3600
_IN_THREAD = "channel = ? AND thread = ? AND origin = 'message'"
_OUTSIDE_THREADS = "channel = ? AND thread IS NULL AND origin = 'message' AND credit = ''"


def is_turn(memory: Memory) -> bool:
    """Return whether `memory` is a conversation turn, unlike a note, a canvas or a statement."""
    return (
        memory.origin is Origin.MESSAGE
        and memory.kind is not Kind.EXPLICIT
        and memory.credit in ("", DocumentType.COMMENT)
    )


def get_context(db: sqlite3.Connection, row: MemoryRow) -> list[MemoryRow]:
    """Return the turns that `row` follows, the most relevant first.

    In a thread those are its parent or the previous reply, and then the root.
    """
    memory = row.memory
    if not is_turn(memory):
        return []
    previous = _select_adjacent(db, row, CONTEXT_TURNS_MAX, is_forward=False)
    if not memory.thread:
        return previous
    root_id, parent_id = get_memory_id(memory.thread), get_memory_id(memory.parent or memory.thread)
    ancestors = select_rows(
        db, f"id {IN_LIST} AND +channel = ?", encode_list({root_id, parent_id}), memory.channel
    )
    return order_context(memory, previous, ancestors)


def order_context(
    memory: Memory, previous: list[MemoryRow], ancestors: list[MemoryRow]
) -> list[MemoryRow]:
    """Select the context of `memory` from the `previous` turns, newest first, and `ancestors`."""
    if not memory.thread:
        return previous
    root_id = get_memory_id(memory.thread)
    root = [item for item in ancestors if item.memory.id == root_id]
    parent = [item for item in ancestors if item.memory.id != root_id]
    ordered = [*(parent or previous[:1]), *root, *previous]
    return list({item.seq: item for item in ordered}.values())[:CONTEXT_TURNS_MAX]


def get_next_turns(db: sqlite3.Connection, row: MemoryRow, limit: int) -> list[MemoryRow]:
    """Return up to `limit` turns after `row` in its thread or else its channel, oldest first."""
    if row.memory.origin is not Origin.MESSAGE or (
        get_document_type(row.memory) and not row.memory.thread
    ):
        return []
    return _select_adjacent(db, row, limit, is_forward=True)


def get_thread_replies(
    db: sqlite3.Connection, memory: Memory, limit: int = -1, *, newest_first: bool = False
) -> list[MemoryRow]:
    """Return up to `limit` replies of the thread that `memory` opens or belongs to."""
    if memory.origin is not Origin.MESSAGE:
        return []
    order = "DESC" if newest_first else "ASC"
    condition = f"{_IN_THREAD} ORDER BY created_at {order}, seq {order} LIMIT ?"
    return select_rows(db, condition, memory.channel, memory.thread or memory.event, limit)


def _select_adjacent(
    db: sqlite3.Connection, row: MemoryRow, limit: int, *, is_forward: bool
) -> list[MemoryRow]:
    memory = row.memory
    beyond, order = (">", "ASC") if is_forward else ("<", "DESC")
    scope, *parameters = (
        (_IN_THREAD, memory.channel, memory.thread)
        if memory.thread
        else (_OUTSIDE_THREADS, memory.channel)
    )
    # Two index ranges, since one condition over both columns scans every row of that second.
    found = select_rows(
        db,
        f"{scope} AND created_at = ? AND seq {beyond} ? ORDER BY seq {order} LIMIT ?",
        *(*parameters, memory.created_at, row.seq, limit),
    )
    if len(found) < limit:
        found += select_rows(
            db,
            f"{scope} AND created_at {beyond} ? ORDER BY created_at {order}, seq {order} LIMIT ?",
            *(*parameters, memory.created_at, limit - len(found)),
        )
    return [
        item
        for item in found
        if memory.thread or abs(item.memory.created_at - memory.created_at) <= PAUSE_SECONDS_MAX
    ]
