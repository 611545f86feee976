"""What was said in a period or in a conversation, with bounded reads."""

import contextlib
import heapq
import sqlite3
from collections.abc import Collection
from itertools import chain, islice
from typing import NamedTuple

from silobuzz.domain.ids import ChannelId, MessageId
from silobuzz.domain.memory import Memory, get_memory_id
from silobuzz.journal.tables.rows import (
    IN_LIST,
    encode_list,
    load_rows_by_seq,
    select_column,
    select_memories,
)
from silobuzz.nlp.text.periods import Period

_IS_PRESAMPLED = "substr(id, 16) = '0'"
"""The condition of the index `memories_sampled`."""
_PRESAMPLING_INTERVAL = 16


class Sample(NamedTuple):
    memories: list[Memory]
    """Oldest first."""
    population_size: int
    """The number of memories that they were drawn from: exact, or estimated if it is large."""


def list_newest(
    db: sqlite3.Connection, channels: Collection[ChannelId], period: Period, limit: int
) -> list[Memory]:
    """Return the newest `limit` memories of `period`, newest first."""
    positions = list_newest_positions(db, channels, (period.end, 0), limit, period.start)
    return [row.memory for row in load_rows_by_seq(db, [seq for _, seq in positions])]


def list_newest_positions(
    db: sqlite3.Connection,
    channels: Collection[ChannelId],
    before: tuple[int, int],
    limit: int,
    start: int = 0,
) -> list[tuple[int, int]]:
    """Return the last `limit` pairs of `created_at` and `seq` below `before`, newest first."""
    query = (
        "SELECT created_at, seq FROM memories WHERE channel = ? AND created_at >= ?"
        " AND (created_at, seq) < (?, ?) ORDER BY created_at DESC, seq DESC"
    )
    # One query over all of `channels` would sort the whole period.
    with contextlib.ExitStack() as stack:
        cursors = [
            stack.enter_context(contextlib.closing(db.execute(query, (channel, start, *before))))
            for channel in channels
        ]
        return list(islice(heapq.merge(*cursors, reverse=True), max(limit, 0)))


def sample_period(
    db: sqlite3.Connection, channels: Collection[ChannelId], period: Period, size: int
) -> Sample:
    """Return a uniform sample of up to `size` of the memories of `period`.

    It has those with the lowest hashes, so it depends on no other channel, and it changes little
    as messages arrive and as `period` moves.
    """
    scope = f"channel {IN_LIST} AND created_at >= ? AND created_at < ?"
    parameters = encode_list(channels), period.start, period.end
    source = f"memories INDEXED BY memories_sampled WHERE {_IS_PRESAMPLED} AND {scope}"
    (count,) = select_column(db, f"SELECT count(*) FROM {source}", *parameters)
    if count >= size:
        count *= _PRESAMPLING_INTERVAL
    else:
        (count,) = select_column(db, f"SELECT count(*) FROM memories WHERE {scope}", *parameters)
        # The subquery makes SQLite read the table in order, and not once for each channel.
        source = f"memories WHERE seq IN (SELECT seq FROM memories WHERE {scope})"
    # The start of an id is not uniform where authors mine their events for proof of work.
    sampled = f"seq IN (SELECT seq FROM {source} ORDER BY substr(id, 9) LIMIT ?)"
    memories = select_memories(db, f"{sampled} ORDER BY created_at, seq", *parameters, size)
    return Sample(memories, count)


def list_thread(
    db: sqlite3.Connection, channel: ChannelId, root: MessageId, limit: int
) -> list[Memory]:
    """Return the message `root`, if it is stored, and its newest `limit` replies, oldest first."""
    replies = select_memories(
        db,
        "channel = ? AND thread = ? AND origin = 'message'"
        " ORDER BY created_at DESC, seq DESC LIMIT ?",
        *(channel, root, limit),
    )
    roots = select_memories(db, "id = ? AND +channel = ?", get_memory_id(root), channel)
    return list(chain(roots, reversed(replies)))


def has_memories(db: sqlite3.Connection, channels: Collection[ChannelId], since: int) -> bool:
    query = f"SELECT 1 FROM memories WHERE channel {IN_LIST} AND created_at >= ? LIMIT 1"
    return bool(select_column(db, query, encode_list(channels), since))


def has_unlabelled(db: sqlite3.Connection, since: int) -> bool:
    query = "SELECT 1 FROM encoding_queue WHERE created_at >= ? LIMIT 1"
    return bool(select_column(db, query, since))
