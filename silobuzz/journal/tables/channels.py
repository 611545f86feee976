"""The channels that the agent knows, and how far each has been read."""

import json
import sqlite3
from collections.abc import Mapping

import attrs

from silobuzz.domain.channels import (
    Channel,
    MembershipStatus,
    apply_metadata,
)
from silobuzz.domain.events import (
    ChannelMetadata,
    ChannelRestriction,
    ChannelRoster,
    ChannelUpdated,
)
from silobuzz.domain.ids import ChannelId
from silobuzz.journal.tables import huddles, meta, subscriptions
from silobuzz.journal.tables.rows import select_column

OVERLAP_SECONDS = 900 + 120
"""An event may be dated 900 s before the relay accepted it, and our clock may be 120 s off."""

VERSION_KEY = "channels"

_COLUMNS = (
    "id, standing, name, is_open, is_dm, roles, joined_at, former_names, is_external, workspace_url"
)
_PARAMETERS = "?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10"


@attrs.frozen
class Cursor:
    joined_at: int
    complete_through: int
    history_until: int | None
    """None if all history has been fetched."""

    @property
    def gap_since(self) -> int:
        return max(self.complete_through - OVERLAP_SECONDS, 0)

    @property
    def since(self) -> int:
        """The time of the oldest event that may be missing."""
        return self.gap_since if self.history_until is None else 0


@meta.cache_by_version(VERSION_KEY)
def get_channels(db: sqlite3.Connection) -> Mapping[ChannelId, Channel]:
    """Return every channel, in order of discovery."""
    rows = db.execute(f"SELECT {_COLUMNS} FROM channels ORDER BY rowid")
    return {row[0]: _parse_row(row) for row in rows}


def get_inherited_channels(db: sqlite3.Connection) -> set[ChannelId]:
    """Return the channels joined before `FIRST_START`, which onesilo-buzz may have read."""
    first_start = meta.get_value(db, meta.FIRST_START) or 0
    return {channel.id for channel in get_channels(db).values() if channel.joined_at <= first_start}


def get_joined_channels(db: sqlite3.Connection) -> dict[ChannelId, Channel]:
    return {
        channel.id: channel
        for channel in get_channels(db).values()
        if channel.membership is MembershipStatus.JOINED
    }


def list_pending_channels(db: sqlite3.Connection) -> list[ChannelId]:
    """Return the channels whose segmenter has events to apply, or a window to close."""
    return select_column(
        db,
        "SELECT id FROM channels c"
        " WHERE EXISTS (SELECT 1 FROM inbox WHERE channel = c.id AND error IS NULL)"
        " OR EXISTS (SELECT 1 FROM episodes WHERE channel = c.id AND NOT is_cut AND turns != '')",
    )


def save_channel(db: sqlite3.Connection, channel: Channel) -> None:
    row = (
        channel.id,
        channel.membership,
        channel.name,
        channel.is_open,
        channel.is_dm,
        json.dumps(channel.roles),
        channel.joined_at,
    )
    db.execute(
        f"INSERT INTO channels ({_COLUMNS}) VALUES ({_PARAMETERS})"
        f" ON CONFLICT DO UPDATE SET ({_COLUMNS}) = ({_PARAMETERS})",
        (*row, json.dumps(channel.former_names), channel.is_external, channel.workspace_url),
    )
    meta.bump_version(db, VERSION_KEY)
    subscriptions.delete_departed(db, channel)


def join_channel(db: sqlite3.Connection, channel: ChannelId, at: int) -> None:
    """Mark `channel` as joined, and reset its metadata. Unread events before `at` are history."""
    previous = _load_channel(db, channel)
    if previous and previous.membership is MembershipStatus.JOINED:
        return
    known = previous or Channel(channel)
    save_channel(
        db, Channel(channel, name=known.name, former_names=known.former_names, joined_at=at)
    )
    db.execute("UPDATE channels SET metadata_at = 0, roster_at = 0 WHERE id = ?", (channel,))
    # A rejoin keeps the cursor: the absence is a gap, whose deletions apply before questions.
    if not previous or previous.membership is MembershipStatus.IMPORTED:
        query = "UPDATE channels SET complete_through = ?1, history_until = ?1 WHERE id = ?2"
        db.execute(query, (at, channel))


def leave_channel(db: sqlite3.Connection, channel: ChannelId) -> None:
    if previous := _load_channel(db, channel):
        save_channel(db, attrs.evolve(previous, membership=MembershipStatus.LEFT))


def delete_channel(db: sqlite3.Connection, channel: ChannelId) -> None:
    db.execute("DELETE FROM channels WHERE id = ?", (channel,))
    meta.bump_version(db, VERSION_KEY)


def apply_update(db: sqlite3.Connection, event: ChannelUpdated) -> None:
    """Apply `event`, unless its channel is unknown or has had a newer update of the same part."""
    column = "roster_at" if isinstance(event.change, ChannelRoster) else "metadata_at"
    channel = _load_channel(db, event.channel)
    if not (channel and _advance_timestamp(db, column, event)):
        return
    match event.change:
        case ChannelRoster(roles):
            updated = attrs.evolve(channel, roles=roles)
        case ChannelMetadata() as metadata:
            huddles.set_huddle(db, channel.id, is_huddle=metadata.is_huddle)
            updated = apply_metadata(channel, metadata)
        case ChannelRestriction():
            updated = attrs.evolve(channel, is_open=False)
    if updated != channel:
        save_channel(db, updated)


def get_cursor(db: sqlite3.Connection, channel: ChannelId) -> Cursor:
    query = "SELECT joined_at, complete_through, history_until FROM channels"
    return Cursor(*db.execute(f"{query} WHERE id = ?", (channel,)).fetchone())


def mark_complete(db: sqlite3.Connection, channel: ChannelId, through: int) -> None:
    db.execute("UPDATE channels SET complete_through = ? WHERE id = ?", (through, channel))


def mark_history(db: sqlite3.Connection, channel: ChannelId, until: int | None) -> None:
    query = "UPDATE channels SET history_until = ? WHERE id = ? AND history_until IS NOT NULL"
    db.execute(query, (until, channel))


def _advance_timestamp(db: sqlite3.Connection, column: str, event: ChannelUpdated) -> bool:
    update = f"UPDATE channels SET {column} = ?1 WHERE id = ?2 AND {column} <= ?1"
    return db.execute(update, (event.created_at, event.channel)).rowcount > 0


def _load_channel(db: sqlite3.Connection, channel: ChannelId) -> Channel | None:
    row = db.execute(f"SELECT {_COLUMNS} FROM channels WHERE id = ?", (channel,)).fetchone()
    return _parse_row(row) if row else None


def _parse_row(row: sqlite3.Row) -> Channel:
    channel, membership, name, is_open, is_dm, roles, joined_at, former_names = row[:8]
    is_external, workspace_url = row[8:]
    return Channel(
        channel,
        MembershipStatus(membership),
        name,
        bool(is_open),
        bool(is_dm),
        json.loads(roles),
        joined_at,
        tuple(json.loads(former_names)),
        bool(is_external),
        workspace_url,
    )
