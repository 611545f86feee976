"""Each channel's cursor, backlogs and dead letters."""

import math
import sqlite3

import attrs

from silobuzz.domain.ids import ChannelId
from silobuzz.journal.queues.inbox import InboxQueue
from silobuzz.journal.tables import channels
from silobuzz.journal.tables.rows import select_column

_BACKLOG_QUERIES = {
    "events": (
        "SELECT count(*), min(heard_at) FROM inbox"
        f" WHERE channel = ? AND error IS NULL AND lane < {InboxQueue.HISTORY}"
    ),
    "episodes": (
        "SELECT count(*), min(heard_at) FROM episodes"
        " WHERE is_history IN (0, 1) AND channel = ? AND is_cut AND error IS NULL"
    ),
    "deliveries": (
        "SELECT count(*), min(queued_at) FROM copies INDEXED BY copies_due"
        " WHERE channel = ? AND due_at IS NOT NULL AND NOT to_erase AND error IS NULL"
    ),
    "erasures": (
        "SELECT count(*), min(queued_at) FROM copies INDEXED BY copies_of_concern"
        " WHERE channel = ? AND to_erase AND state != 'stranded'"
    ),
    "requests": (
        "SELECT count(*), min(heard_at) FROM requests INDEXED BY requests_due"
        " WHERE channel = ? AND state != 'settled' AND error IS NULL"
    ),
}
_DEAD_LETTER_TABLES = {
    "event": "inbox",
    "episode": "episodes",
    "delivery": "copies",
    "request": "requests",
}


@attrs.frozen
class Backlog:
    count: int
    since: float


@attrs.frozen
class ChannelProgress:
    memories: int
    complete_through: int
    """Every event that the relay accepted up to this time is known to have been read."""
    history_until: int | None
    """History before this time has yet to be fetched. None if it all has been."""
    history_waiting: int
    """Old events that have been fetched and cannot be recalled yet."""
    waiting: dict[str, Backlog]
    held: int
    """Writes that wait for the silo's owner."""
    stranded: int
    """Forgotten memories whose remote row could not be deleted."""


@attrs.frozen
class DeadLetter:
    job_type: str
    number: int
    channel: ChannelId
    error: str

    @property
    def name(self) -> str:
        return f"{self.job_type}:{self.number}"


def get_channel_progress(db: sqlite3.Connection, channel: ChannelId) -> ChannelProgress:
    count_query = "SELECT count(*) FROM copies INDEXED BY copies_of_concern WHERE channel = ? AND"
    cursor = channels.get_cursor(db, channel)
    return ChannelProgress(
        memories=select_column(db, "SELECT count(*) FROM memories WHERE channel = ?", channel)[0],
        complete_through=cursor.complete_through,
        history_until=cursor.history_until,
        history_waiting=count_pending_history(db, channel),
        waiting={
            queue: backlog
            for queue, backlog in _get_channel_backlogs(db, channel).items()
            if backlog.count
        },
        held=select_column(db, f"{count_query} state = 'held' AND NOT to_erase", channel)[0],
        stranded=select_column(db, f"{count_query} to_erase AND state = 'stranded'", channel)[0],
    )


def get_backlogs(db: sqlite3.Connection) -> dict[str, Backlog]:
    """Return each queue's backlog over all channels. `since` is meaningless if `count` is 0."""
    totals = dict.fromkeys(_BACKLOG_QUERIES, Backlog(0, math.inf))
    for channel in channels.get_channels(db):
        for queue, backlog in _get_channel_backlogs(db, channel).items():
            if backlog.count:
                total = totals[queue]
                totals[queue] = Backlog(
                    total.count + backlog.count, min(total.since, backlog.since)
                )
    return totals


def count_pending_history(db: sqlite3.Connection, channel: ChannelId) -> int:
    query = (
        "SELECT count(*) FROM inbox"
        f" WHERE channel = ? AND lane = {InboxQueue.HISTORY} AND error IS NULL"
    )
    count: int = select_column(db, query, channel)[0]
    return count


def list_dead_letters(db: sqlite3.Connection) -> list[DeadLetter]:
    return [
        DeadLetter(job_type, *row)
        for job_type, table in _DEAD_LETTER_TABLES.items()
        for row in db.execute(f"SELECT rowid, channel, error FROM {table} WHERE error IS NOT NULL")
    ]


def requeue_dead_letter(db: sqlite3.Connection, dead_letter: DeadLetter) -> None:
    attempts = "" if dead_letter.job_type == "event" else ", attempts = 0"
    table = _DEAD_LETTER_TABLES[dead_letter.job_type]
    db.execute(
        f"UPDATE {table} SET error = NULL{attempts} WHERE rowid = ?",
        (dead_letter.number,),
    )


def requeue_refused_replies(db: sqlite3.Connection, channel: ChannelId, since: float) -> None:
    """Requeue the replies that `channel` refused, to the requests received after `since`."""
    db.execute(
        "UPDATE requests INDEXED BY requests_due SET error = NULL WHERE state != 'settled'"
        " AND state = 'replying' AND error IS NOT NULL AND channel = ? AND heard_at > ?",
        (channel, since),
    )


def _get_channel_backlogs(db: sqlite3.Connection, channel: ChannelId) -> dict[str, Backlog]:
    return {
        queue: Backlog(*db.execute(query, (channel,)).fetchone())
        for queue, query in _BACKLOG_QUERIES.items()
    }
