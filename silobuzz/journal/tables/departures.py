"""The channels that the agent has left, and the state of their deletion."""

import json
import sqlite3
from collections.abc import Collection, Mapping

import attrs

from silobuzz.domain.channels import MembershipStatus
from silobuzz.domain.ids import ChannelId
from silobuzz.journal import erasure, transcripts

_PEER_COUNT_MAX = 20


@attrs.frozen
class Departure:
    joined_at: int
    peers: frozenset[ChannelId]
    """Other channels that the same relay listed together with this one."""
    missing_since: float | None
    is_erased: bool


def list_departures(db: sqlite3.Connection) -> dict[ChannelId, Departure]:
    rows = db.execute(
        "SELECT id, joined_at, coalesce(peers, '[]'), missing_since, is_erased FROM channels"
        " LEFT JOIN channel_departures ON channel = id WHERE standing = ?",
        (MembershipStatus.LEFT,),
    )
    return {
        channel: Departure(joined_at, frozenset(json.loads(peers)), missing_since, bool(is_erased))
        for channel, joined_at, peers, missing_since, is_erased in rows
    }


def record_membership_change(
    db: sqlite3.Connection, previous: Collection[ChannelId], current: Collection[ChannelId]
) -> None:
    """Record a departure for each of `previous` that is not in `current`, and clear rejoins."""
    peers = sorted(previous, key=lambda channel: channel not in current)[:_PEER_COUNT_MAX]
    db.executemany(
        "INSERT OR REPLACE INTO channel_departures (channel, peers) VALUES (?, ?)",
        [(channel, json.dumps(peers)) for channel in previous if channel not in current],
    )
    db.executemany(
        "DELETE FROM channel_departures WHERE channel = ?",
        [(channel,) for channel in current if channel not in previous],
    )


def apply_deletion_evidence(
    db: sqlite3.Connection,
    checked: Mapping[ChannelId, Departure],
    is_deleted: Mapping[ChannelId, bool],
    grace_seconds: float,
    now: float,
) -> list[ChannelId]:
    """Start or cancel each channel's grace period. Erase and return those whose period is over."""
    departures, erased = list_departures(db), []
    for channel in is_deleted:
        if departures.get(channel) != checked[channel]:
            continue  # The agent rejoined it while the evidence was being read.
        missing_since = (departures[channel].missing_since or now) if is_deleted[channel] else None
        is_expired = missing_since is not None and now - missing_since >= grace_seconds
        db.execute(
            "INSERT INTO channel_departures (channel, missing_since, is_erased) VALUES (?1, ?2, ?3)"
            " ON CONFLICT DO UPDATE SET missing_since = ?2, is_erased = ?3",
            (channel, missing_since, is_expired),
        )
        if is_deleted[channel]:
            transcripts.merge_transcript(db, channel)
        else:
            transcripts.split_transcript(db, channel)
        if is_expired:
            erasure.forget_channel(db, channel, now)
            erased.append(channel)
    return erased
