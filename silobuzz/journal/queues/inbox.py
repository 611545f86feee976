"""The inbox: received events that their channel's segmenter has yet to apply."""

import enum
import sqlite3
from collections.abc import Iterable

import attrs

from silobuzz.domain.events import DeletionAuthority, MessageDeleted, MessageEvent, MessagePosted
from silobuzz.domain.ids import ChannelId, MessageId, UserId
from silobuzz.domain.transport import EventCodec
from silobuzz.journal import file_scrub
from silobuzz.journal.tables import channels
from silobuzz.journal.tables.rows import IN_LIST, encode_list, insert_rows, select_column


class InboxQueue(enum.IntEnum):
    LIVE = 0
    """Ready, in the order of arrival."""
    GAP = 1
    """Missed and fetched, newest first. It waits to be sorted."""
    HELD = 2
    """Live, and waiting behind a gap."""
    HISTORY = 3
    """From before the agent joined. Ready, in order of time, once it has all been fetched."""


@attrs.frozen
class InboxRow:
    """An event as a transport queues it."""

    channel: ChannelId
    queue: InboxQueue
    position: int
    """The sort key within `queue`. Equal values keep their order of arrival."""
    author: UserId
    payload: bytes = attrs.field(repr=False)
    """For `EventCodec.decode_event`. Its secrets are already masked."""
    received_at: float


@attrs.frozen
class InboxEntry:
    """An event as `EventProcessor` receives it."""

    event: MessageEvent
    received_at: float


def filter_unseen(db: sqlite3.Connection, ids: Iterable[MessageId]) -> set[MessageId]:
    by_key = [(_get_seen_key(event_id), event_id) for event_id in ids]
    seen = set(
        select_column(
            db, f"SELECT id FROM seen WHERE id {IN_LIST}", encode_list(k for k, _ in by_key)
        )
    )
    return {event_id for key, event_id in by_key if key not in seen}


def mark_seen(db: sqlite3.Connection, ids: Iterable[MessageId]) -> None:
    db.execute(
        "INSERT OR IGNORE INTO seen SELECT value FROM json_each(?)",
        (encode_list(map(_get_seen_key, ids)),),
    )


def add_entries(db: sqlite3.Connection, rows: Iterable[InboxRow]) -> None:
    insert_rows(
        db,
        "INSERT INTO inbox (channel, lane, place, author, event, heard_at)",
        [
            (row.channel, int(row.queue), row.position, row.author, row.payload, row.received_at)
            for row in rows
        ],
    )


def reopen_gap(db: sqlite3.Connection, channel: ChannelId) -> None:
    """Move `HELD` entries to `GAP`: they are older than what the next fetch returns."""
    condition = f"channel = ? AND lane = {InboxQueue.HELD} AND error IS NULL"
    db.execute(f"UPDATE inbox SET lane = {InboxQueue.GAP} WHERE {condition}", (channel,))


def release_gap(db: sqlite3.Connection, channel: ChannelId) -> None:
    """Move `channel`'s `GAP` entries to `LIVE` in time order, followed by its `HELD` entries."""
    condition = f"channel = ? AND lane IN ({InboxQueue.GAP}, {InboxQueue.HELD}) AND error IS NULL"
    db.execute(
        "INSERT INTO inbox (channel, lane, place, author, event, heard_at)"
        f" SELECT channel, {InboxQueue.LIVE}, 0, author, event, heard_at FROM inbox"
        f" WHERE {condition} ORDER BY lane, iif(lane = {InboxQueue.GAP}, place, 0), seq",
        (channel,),
    )
    db.execute(f"DELETE FROM inbox WHERE {condition}", (channel,))


def count_ready(db: sqlite3.Connection, channel: ChannelId, queue: InboxQueue, limit: int) -> int:
    if queue is InboxQueue.HISTORY and channels.get_cursor(db, channel).history_until is not None:
        return 0
    query = "SELECT 1 FROM inbox WHERE channel = ? AND lane = ? AND error IS NULL LIMIT ?"
    count: int = select_column(db, f"SELECT count(*) FROM ({query})", channel, int(queue), limit)[0]
    return count


def get_next_entries(
    db: sqlite3.Connection, codec: EventCodec, channel: ChannelId, queue: InboxQueue, limit: int
) -> dict[int, InboxEntry]:
    """Return the next `limit` entries of `queue` in order, keyed by their `seq`."""
    rows = db.execute(
        "SELECT seq, author, event, heard_at FROM inbox"
        " WHERE channel = ? AND lane = ? AND error IS NULL ORDER BY place, seq LIMIT ?",
        (channel, int(queue), limit),
    )
    return {
        seq: InboxEntry(codec.decode_event(payload, channel, author), received_at)
        for seq, author, payload, received_at in rows
    }


def list_messages(
    db: sqlite3.Connection, codec: EventCodec, author: UserId, received_before: float
) -> list[MessagePosted]:
    """Return the messages of `author` that are still in the inbox, in any channel."""
    query = "SELECT event, channel, author FROM inbox WHERE author = ? AND heard_at < ?"
    events = (codec.decode_event(*row) for row in db.execute(query, (author, received_before)))
    return [event for event in events if isinstance(event, MessagePosted)]


def remove_entries(db: sqlite3.Connection, seqs: Iterable[int]) -> None:
    db.execute(f"DELETE FROM inbox WHERE seq {IN_LIST}", (encode_list(seqs),))


def mark_dead_letter(db: sqlite3.Connection, seq: int, error: str) -> None:
    db.execute("UPDATE inbox SET error = ? WHERE seq = ?", (error, seq))


def delete_dead_letter(db: sqlite3.Connection, codec: EventCodec, deletion: MessageDeleted) -> None:
    """Remove the target of `deletion` if it is a dead letter that the sender may delete."""
    rows = db.execute(
        "SELECT seq, event, channel, author FROM inbox"
        " WHERE error IS NOT NULL AND (author = ? OR ?)",
        (deletion.sender, deletion.authority is DeletionAuthority.SERVER),
    ).fetchall()
    if seqs := [seq for seq, *row in rows if codec.decode_event(*row).id == deletion.target]:
        remove_entries(db, seqs)
        file_scrub.request_scrub(db)


def _get_seen_key(event: MessageId) -> int:
    return int(event[:16], 16) - 2**63
