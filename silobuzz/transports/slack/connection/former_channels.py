"""Keeps a message forgotten when its channel's ID changed while the agent was offline.

The channel then looks new, and its messages get new ids, but each keeps its `ts`.
"""

import sqlite3
from collections.abc import Collection

from silobuzz.domain.channels import MembershipStatus
from silobuzz.domain.ids import ChannelId
from silobuzz.domain.memory import MemoryId, get_memory_id
from silobuzz.journal import erasure
from silobuzz.journal.tables import channels
from silobuzz.transports.slack import ids


def inherit_tombstones(
    db: sqlite3.Connection, channel: ChannelId, timestamps: Collection[int]
) -> None:
    """Add a tombstone for each of `timestamps` that has one under a possible former ID."""
    known = channels.get_channels(db)
    timestamps_by_id = {
        _build_memory_id(other.id, ts): ts
        for other in known.values()
        if other.id != channel
        and (other.membership is MembershipStatus.LEFT or "" != other.name == known[channel].name)
        for ts in timestamps
    }
    forgotten_ids = {
        _build_memory_id(channel, timestamps_by_id[former_id])
        for former_id in erasure.filter_tombstoned(db, timestamps_by_id)
    }
    if new_ids := forgotten_ids - erasure.filter_tombstoned(db, forgotten_ids):
        erasure.add_tombstones(db, new_ids)


def _build_memory_id(channel: ChannelId, ts: int) -> MemoryId:
    return get_memory_id(ids.build_message_id(channel, ids.format_ts(ts)))
