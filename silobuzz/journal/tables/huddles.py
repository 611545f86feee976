"""Which channels are huddles, where each utterance tags every bot, and who left them when."""

import sqlite3

from silobuzz.domain.events import PresenceChanged
from silobuzz.domain.ids import ChannelId, UserId
from silobuzz.journal.tables.rows import select_column


def set_huddle(db: sqlite3.Connection, channel: ChannelId, *, is_huddle: bool) -> None:
    if is_huddle:
        db.execute("INSERT OR IGNORE INTO huddles VALUES (?)", (channel,))
    else:
        db.execute("DELETE FROM huddles WHERE channel = ?", (channel,))


def is_huddle(db: sqlite3.Connection, channel: ChannelId) -> bool:
    return bool(select_column(db, "SELECT 1 FROM huddles WHERE channel = ?", channel))


def record_presence(db: sqlite3.Connection, event: PresenceChanged) -> None:
    """Store `event` if its channel is a huddle. An exit overrules an entry of the same second."""
    if is_huddle(db, event.channel):
        db.execute(
            "INSERT INTO huddle_presence VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE"
            " SET changed_at = ?3, has_left = ?4 WHERE (changed_at, has_left) < (?3, ?4)",
            (event.channel, event.user, event.created_at, event.has_left),
        )


def get_exit_times(db: sqlite3.Connection, channel: ChannelId) -> dict[UserId, float]:
    query = "SELECT person, changed_at FROM huddle_presence WHERE channel = ? AND has_left"
    return dict(db.execute(query, (channel,)))
