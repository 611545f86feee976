"""The queue of chat requests, from their receipt until a reply is queued."""

import sqlite3
from collections.abc import Collection
from typing import Any

import attrs

from silobuzz.domain.ids import ChannelId, MessageId, UserId
from silobuzz.journal.tables.rows import IN_LIST, encode_list, select_column
from silobuzz.nlp.intent.commands import Command, CommandName
from silobuzz.nlp.protocols import Intent

_COLUMNS = (
    "id, channel, asker, by_bot, in_forum, thread, created_at, verb, argument, heard_at, attempts,"
    " intent, is_scheduled"
)
_RETENTION_SECONDS = 7 * 86400


@attrs.frozen
class Request:
    id: MessageId
    channel: ChannelId
    asker: UserId
    by_bot: bool
    in_forum: bool
    thread: MessageId | None
    created_at: int
    command: Command
    received_at: float
    attempts: int = 0
    is_scheduled: bool = False
    """It is one post of a subscription, and no message has its `id`."""


def add_request(db: sqlite3.Connection, request: Request, *, needs_answer: bool) -> None:
    """Record `request`. One that gets no answer still counts toward the loop limits."""
    # A note's text is stored only in `memories`, so that erasure finds it.
    argument = (
        request.command.argument
        if needs_answer and request.command.name is not CommandName.REMEMBER
        else ""
    )
    db.execute(
        f"INSERT OR IGNORE INTO requests ({_COLUMNS}, state) VALUES (?{', ?' * 13})",
        (
            *(request.id, request.channel, request.asker, request.by_bot, request.in_forum),
            *(request.thread, request.created_at),
            *(request.command.name.value, argument, request.received_at, request.attempts),
            *(request.command.intent.value, request.is_scheduled),
            "waiting" if needs_answer else "settled",
        ),
    )


def load_request(db: sqlite3.Connection, request: MessageId) -> Request:
    row = db.execute(f"SELECT {_COLUMNS} FROM requests WHERE id = ?", (request,)).fetchone()
    command = Command(CommandName(row[7]), row[8], intent=Intent(row[11]))
    fields: list[Any] = [*row[:7], command, *row[9:11], bool(row[12])]
    return Request(*fields)


def refresh_request(db: sqlite3.Connection, request: Request) -> Request:
    """Return `request` with the argument of its latest edit."""
    query = "SELECT argument FROM requests WHERE id = ? AND state = 'waiting'"
    for argument in select_column(db, query, request.id):
        return attrs.evolve(request, command=attrs.evolve(request.command, argument=argument))
    return request


def get_pending_requests(
    db: sqlite3.Connection, busy_askers: Collection[UserId], limit: int
) -> list[Request]:
    """Return each idle asker's oldest request, so that one user's backlog delays no other."""
    cursor = db.execute(
        "SELECT id, min(rowid) AS turn FROM requests WHERE state != 'settled' AND state = 'waiting'"
        f" AND error IS NULL AND asker NOT {IN_LIST}"
        # A question must see the version that a deleted edit restores.
        " AND channel NOT IN (SELECT channel FROM version_fetches WHERE attempts = 0)"
        " GROUP BY asker ORDER BY turn LIMIT ?",
        (encode_list(busy_askers), limit),
    )
    return [load_request(db, request) for request, _ in cursor.fetchall()]


def get_unsettled_channels(db: sqlite3.Connection) -> dict[MessageId, ChannelId]:
    """Return the channel of each request that is not known to have been answered."""
    return dict(db.execute("SELECT id, channel FROM requests WHERE state != 'settled'").fetchall())


def count_interruption(db: sqlite3.Connection) -> None:
    """Increment `attempts` of each request that may have been in flight during a crash."""
    in_flight = encode_list(request.id for request in get_pending_requests(db, (), -1))
    db.execute(f"UPDATE requests SET attempts = attempts + 1 WHERE id {IN_LIST}", (in_flight,))


def count_pending_requests(db: sqlite3.Connection, asker: UserId) -> int:
    query = "SELECT count(*) FROM requests INDEXED BY requests_due WHERE state != 'settled'"
    count: int = select_column(db, f"{query} AND asker = ?", asker)[0]
    return count


def count_recent_requests(
    db: sqlite3.Connection, request: Request, window_seconds: int
) -> tuple[int, int]:
    """Count the asker's requests in the channel within `seconds`, and those in the thread."""
    recent_count, thread_count = db.execute(
        "SELECT total(created_at > ?1), total(thread = ?2) FROM requests"
        " WHERE asker = ?3 AND channel = ?4 AND created_at > ?1 - 86400 AND NOT is_scheduled",
        (request.created_at - window_seconds, request.thread, request.asker, request.channel),
    ).fetchone()
    return int(recent_count), int(thread_count)


def count_commands(db: sqlite3.Connection, asker: UserId, name: CommandName, since: int) -> int:
    query = "SELECT count(*) FROM requests WHERE asker = ? AND created_at >= ? AND verb = ?"
    count: int = select_column(db, query, asker, since, name.value)[0]
    return count


def get_previous_topic(db: sqlite3.Connection, request: Request, *, is_dm: bool) -> str:
    """Return the topic of the last answered question in the thread, or a recent one in a DM."""
    topics = select_column(
        db,
        "SELECT topic FROM requests WHERE channel = ?1 AND topic != '' AND created_at > ?2"
        " AND (?3 IN (thread, id, reply_id) OR (?3 IS NULL AND ?4 AND created_at > ?5))"
        " ORDER BY created_at DESC, rowid DESC LIMIT 1",
        *(request.channel, request.created_at - _RETENTION_SECONDS, request.thread),
        *(is_dm, request.created_at - 600),
    )
    return next(iter(topics), "")


def prune_requests(db: sqlite3.Connection, now: float) -> None:
    db.execute(
        "DELETE FROM requests WHERE state = 'settled' AND heard_at < ?", (now - _RETENTION_SECONDS,)
    )
