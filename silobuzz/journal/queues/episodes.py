"""Each channel's open windows, and the episodes that wait to be distilled."""

import math
import sqlite3
from collections.abc import Sequence

import attrs

from silobuzz.domain.ids import ChannelId
from silobuzz.domain.memory import Episode, Memory, MemoryId
from silobuzz.domain.segmentation import SegmentationLimits, Window, start_next_window
from silobuzz.journal import file_scrub
from silobuzz.journal.tables import rows
from silobuzz.journal.tables.rows import IN_LIST, encode_list, select_column


@attrs.frozen(eq=False)
class PendingEpisode:
    id: int
    channel: ChannelId
    episode: Episode
    attempts: int


def get_open_window(
    db: sqlite3.Connection, channel: ChannelId, is_history: bool
) -> tuple[int | None, Window]:
    row = db.execute(
        "SELECT id, context, turns, characters, last_said_at FROM episodes"
        " WHERE channel = ? AND is_history = ? AND NOT is_cut",
        (channel, is_history),
    ).fetchone()
    if not row:
        return None, Window()
    return row[0], Window(tuple(row[1].split()), tuple(row[2].split()), row[3], row[4])


def save_windows(
    db: sqlite3.Connection,
    channel: ChannelId,
    is_history: bool,
    open_id: int | None,
    closed: Sequence[Window],
    open_window: Window,
    now: float,
) -> None:
    """Save `closed` as pending episodes, and `open_window` as the channel's open window."""
    for window in (*closed, open_window):
        _save_window(db, open_id, channel, is_history, window is not open_window, window, now)
        open_id = None


def close_window(
    db: sqlite3.Connection,
    channel: ChannelId,
    is_history: bool,
    limits: SegmentationLimits,
    now: float,
) -> bool:
    """Close the open window if it has any turns, and return whether it had."""
    open_id, window = get_open_window(db, channel, is_history)
    if window.turns:
        save_windows(
            db, channel, is_history, open_id, [window], start_next_window(window, limits), now
        )
    return bool(window.turns)


def get_last_received_at(db: sqlite3.Connection, channel: ChannelId) -> float:
    """Return when the live window last received a turn, or `math.inf` if it is empty."""
    query = "SELECT heard_at FROM episodes WHERE channel = ? AND is_history = 0 AND NOT is_cut"
    return float(next(iter(select_column(db, f"{query} AND turns != ''", channel)), math.inf))


def requeue_turn(db: sqlite3.Connection, turn: Memory, now: float) -> None:
    """Queue a changed `turn` as an episode of its own, unless its window is still open."""
    windows = (get_open_window(db, turn.channel, is_history)[1] for is_history in (False, True))
    if not any(turn.id in window.turns for window in windows):
        enqueue_turns(db, [turn], now)


def enqueue_turns(db: sqlite3.Connection, turns: Sequence[Memory], now: float) -> None:
    if turns:
        _save_window(
            db, None, turns[0].channel, False, True, Window(turns=tuple(t.id for t in turns)), now
        )


def get_pending_episodes(
    db: sqlite3.Connection, after_channel: str, limit: int
) -> list[PendingEpisode]:
    """Return up to `limit` episodes: live before history, round-robin from `after_channel`."""
    if file_scrub.has_pending_erasures(db):  # An episode may hold forgotten text.
        return []
    query = (
        "SELECT id, channel, context, turns, attempts FROM episodes WHERE is_cut AND error IS NULL"
        " AND is_history = ? AND channel > ? ORDER BY channel, id LIMIT ?"
    )
    for is_history in (False, True):
        for start in (after_channel, ""):
            if episode_rows := db.execute(query, (is_history, start, limit)).fetchall():
                return _load_episodes(db, episode_rows)
    return []


def count_pending(db: sqlite3.Connection) -> int:
    query = "SELECT count(*) FROM episodes WHERE is_cut AND error IS NULL"
    return int(db.execute(query).fetchone()[0])


def list_closed_ids(db: sqlite3.Connection, channel: ChannelId, now: float) -> list[int]:
    """Return the ids of the episodes of `channel` that the transaction at `now` has closed."""
    query = (
        "SELECT id FROM episodes WHERE is_history IN (0, 1) AND channel = ?"
        " AND is_cut AND error IS NULL AND heard_at = ?"
    )
    return select_column(db, query, channel, now)


def is_any_pending(db: sqlite3.Connection, channel: ChannelId, episode_ids: Sequence[int]) -> bool:
    """Return whether any of `episode_ids` is still pending distillation in `channel`."""
    query = f"SELECT 1 FROM episodes WHERE id {IN_LIST} AND +channel = ? AND +is_cut LIMIT 1"
    return bool(select_column(db, query, encode_list(episode_ids), channel))


def get_pending_turn_ids(db: sqlite3.Connection, channel: ChannelId) -> set[MemoryId]:
    turns = select_column(
        db, "SELECT turns FROM episodes WHERE channel = ? AND error IS NULL", channel
    )
    return set(map(MemoryId, " ".join(turns).split()))


def adjust_attempt_count(db: sqlite3.Connection, episode: int, delta: int) -> None:
    db.execute("UPDATE episodes SET attempts = attempts + ? WHERE id = ?", (delta, episode))


def mark_dead_letter(db: sqlite3.Connection, episode: int, error: str) -> None:
    db.execute("UPDATE episodes SET error = ? WHERE id = ?", (error, episode))


def delete_episodes(db: sqlite3.Connection, episodes: Sequence[int]) -> None:
    db.execute(f"DELETE FROM episodes WHERE id {IN_LIST}", (encode_list(episodes),))


def _load_episodes(
    db: sqlite3.Connection, episode_rows: list[tuple[int, ChannelId, str, str, int]]
) -> list[PendingEpisode]:
    turn_ids = {MemoryId(id_) for row in episode_rows for id_ in f"{row[2]} {row[3]}".split()}
    by_id: dict[str, Memory] = {memory.id: memory for memory in rows.load_memories(db, turn_ids)}

    def get_existing_turns(ids: str) -> tuple[Memory, ...]:
        return tuple(by_id[id_] for id_ in ids.split() if id_ in by_id)

    return [
        PendingEpisode(
            episode,
            channel,
            Episode(get_existing_turns(context), get_existing_turns(turns)),
            attempts,
        )
        for episode, channel, context, turns, attempts in episode_rows
    ]


def _save_window(
    db: sqlite3.Connection,
    episode: int | None,
    channel: ChannelId,
    is_history: bool,
    is_closed: bool,
    window: Window,
    now: float,
) -> None:
    ids = " ".join(window.context), " ".join(window.turns)
    db.execute(
        "INSERT OR REPLACE INTO episodes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 0, NULL)",
        (
            episode,
            channel,
            is_history,
            is_closed,
            *ids,
            window.characters,
            window.last_turn_at,
            now,
        ),
    )
