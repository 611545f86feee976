"""The turns around a memory's message."""

import sqlite3
from collections.abc import Sequence

import attrs

from silobuzz.domain.memory import Memory, get_memory_id
from silobuzz.journal import erasure
from silobuzz.journal.tables import neighbors, rows
from silobuzz.search.engine import ReadableChannels

_LATER_TURNS_MAX = 3


@attrs.frozen
class Conversation:
    """Both lists are oldest first."""

    earlier: Sequence[Memory] = ()
    later: Sequence[Memory] = ()


def load_conversation(
    db: sqlite3.Connection, memory: Memory, readable: ReadableChannels
) -> Conversation:
    """Return the readable turns before and after the message that `memory` cites."""
    found = rows.load_rows(db, [get_memory_id(memory.event)] if memory.event else [])
    if not found or not {memory.channel, found[0].memory.channel} <= readable:
        return Conversation()
    message = found[0]
    replies = (
        []
        if message.memory.thread
        else neighbors.get_thread_replies(db, message.memory, _LATER_TURNS_MAX)
    )
    later = replies or neighbors.get_next_turns(db, message, _LATER_TURNS_MAX)
    earlier = sorted(
        neighbors.get_context(db, message), key=lambda row: (row.memory.created_at, row.seq)
    )
    return Conversation(
        erasure.filter_allowed_memories(db, [row.memory for row in earlier]),
        erasure.filter_allowed_memories(db, [row.memory for row in later]),
    )
