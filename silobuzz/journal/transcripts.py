"""Keeps a huddle's transcript readable by its participants after the agent has been removed.

An audience is a property of a channel, so the transcript moves from the huddle's channel, which is
hidden like any that was left, into segments: one `ENDED` channel for each time at which somebody
left. A segment's members are those who had not left before its end.
"""

import math
import sqlite3

import attrs

from silobuzz.domain.channels import Channel, MembershipStatus, get_segment_id, get_source_channel
from silobuzz.domain.ids import ChannelId
from silobuzz.domain.memory import Origin
from silobuzz.journal.tables import channels, encodings, huddles, rows, search_entries
from silobuzz.journal.tables.rows import MemoryRow, select_column


def split_transcript(db: sqlite3.Connection, channel_id: ChannelId) -> None:
    """Move the memories of `channel_id` into segments, if it is an ended huddle. Idempotent."""
    huddle = channels.get_channels(db).get(channel_id)
    if not (
        huddle and huddle.membership is MembershipStatus.LEFT and huddles.is_huddle(db, channel_id)
    ):
        return
    query = "SELECT 1 FROM channel_departures WHERE channel = ? AND missing_since IS NOT NULL"
    if select_column(db, query, channel_id):
        return  # It was deleted.
    left_at = dict.fromkeys(huddle.roles, math.inf) | huddles.get_exit_times(db, channel_id)
    ends = sorted({*left_at.values(), math.inf})
    for row in rows.select_rows(db, "channel = ?", channel_id):
        changed_at = _get_change_time(db, row)
        index, end = next((index, end) for index, end in enumerate(ends) if changed_at <= end)
        segment_id = get_segment_id(channel_id, index)
        if segment_id not in channels.get_channels(db):
            roles = {key: huddle.roles.get(key, "member") for key in left_at if left_at[key] >= end}
            channels.save_channel(
                db, Channel(segment_id, MembershipStatus.ENDED, huddle.name, roles=roles)
            )
        _move_memory(db, row, segment_id)


def merge_transcript(db: sqlite3.Connection, channel_id: ChannelId) -> None:
    """Undo `split_transcript`, because `channel_id` has been rejoined or deleted."""
    for segment in channels.get_channels(db).values():
        if segment.id != channel_id and get_source_channel(segment.id) == channel_id:
            for row in rows.select_rows(db, "channel = ?", segment.id):
                _move_memory(db, row, channel_id)
            channels.delete_channel(db, segment.id)


def _get_change_time(db: sqlite3.Connection, row: MemoryRow) -> float:
    """Return when the text of `row` was written. A statement may draw on any later message."""
    memory = row.memory
    if memory.origin is not Origin.MESSAGE:
        return math.inf
    edit_times = select_column(db, "SELECT created_at FROM amendments WHERE target = ?", memory.id)
    return max([memory.created_at, *map(float, edit_times)])


def _move_memory(db: sqlite3.Connection, row: MemoryRow, channel_id: ChannelId) -> None:
    db.execute("UPDATE memories SET channel = ? WHERE seq = ?", (channel_id, row.seq))
    moved = MemoryRow(row.seq, attrs.evolve(row.memory, channel=channel_id))
    search_entries.replace_entry(db, moved)
    encodings.enqueue_rows(db, [moved])  # A search entry that is replaced loses its vector.
