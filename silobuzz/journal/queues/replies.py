"""The queue of outgoing replies, and of published answers to retract.

A reply is built once and stored as an opaque payload, so resending it cannot create a second
answer. A reply that must no longer be sent is *withdrawn*: its payload is deleted and its id is
kept, because it may have been sent already. The transport then looks the id up, and the reply is
either retracted or composed again.
"""

import sqlite3
from collections.abc import Collection, Iterable

import attrs

from silobuzz.domain.answers import Reply
from silobuzz.domain.ids import ChannelId, MessageId, UserId
from silobuzz.domain.memory import Memory, MemoryId, get_memory_id
from silobuzz.journal.queues import requests
from silobuzz.journal.tables import feedback
from silobuzz.journal.tables.rows import IN_LIST, encode_list, select_column


@attrs.frozen
class PendingReply:
    request: requests.Request
    id: MessageId
    payload: bytes | None = attrs.field(repr=False)
    """The transport's `Reply.payload`, or None if the reply was withdrawn."""
    quoted_channels: frozenset[ChannelId]


@attrs.frozen
class Retraction:
    id: MessageId
    channel: ChannelId


def add_reply(
    db: sqlite3.Connection,
    request: MessageId,
    reply: Reply,
    *,
    topic: str = "",
    top_hit: MemoryId | None = None,
    awaits_scrub: bool = False,
) -> bool:
    """Queue `reply`. Return False if `request` has been answered or deleted."""
    cursor = db.execute(
        "UPDATE requests SET state = 'replying', reply_id = ?, reply = ?,"
        " topic = ?, lead = ?, awaits_scrub = ? WHERE id = ? AND state = 'waiting'",
        (reply.id, reply.payload, topic, top_hit, awaits_scrub, request),
    )
    return cursor.rowcount > 0


def has_forgotten_quotes(db: sqlite3.Connection, quotes: Iterable[Memory]) -> bool:
    sources = encode_list(source for memory in quotes for source in memory.sources)
    return bool(select_column(db, f"SELECT 1 FROM tombstones WHERE id {IN_LIST}", sources))


def record_quotes(
    db: sqlite3.Connection, request: MessageId, quotes: Iterable[tuple[MemoryId, ChannelId]]
) -> None:
    rows = [(memory, request, channel) for memory, channel in quotes]
    db.executemany("INSERT OR IGNORE INTO quotes VALUES (?, ?, ?, NULL)", rows)


def record_quoted_requests(
    db: sqlite3.Connection, request: requests.Request, quoted: Iterable[tuple[MessageId, UserId]]
) -> None:
    """Like an expired memory, a quoted request has no row that names its author."""
    rows = [(get_memory_id(id_), request.id, request.channel, asker) for id_, asker in quoted]
    db.executemany("INSERT OR IGNORE INTO quotes VALUES (?, ?, ?, ?)", rows)


def get_next_outgoing(
    db: sqlite3.Connection, after_asker: str, paused_channels: Collection[ChannelId]
) -> PendingReply | Retraction | None:
    """Return the next item to send outside `paused`, in round-robin order from `after_asker`."""
    query = (
        "SELECT id, reply_id, reply FROM requests WHERE state != 'settled' AND state = 'replying'"
        f" AND NOT awaits_scrub AND error IS NULL AND asker > ? AND channel NOT {IN_LIST}"
        " ORDER BY asker, rowid LIMIT 1"
    )
    for start in (after_asker, ""):
        for request, reply_id, payload in db.execute(
            query, (start, encode_list(paused_channels))
        ).fetchall():
            quoted_channels = frozenset(
                select_column(db, "SELECT channel FROM quotes WHERE request = ?", request)
            )
            return PendingReply(
                requests.load_request(db, request), reply_id, payload, quoted_channels
            )
    row = db.execute("SELECT id, channel FROM answers WHERE to_retract = 1 LIMIT 1").fetchone()
    return Retraction(*row) if row else None


def replace_reply(db: sqlite3.Connection, old: MessageId, request: MessageId, reply: Reply) -> None:
    """Replace the reply `old`, which is known not to have been published, with `reply`."""
    db.execute(
        "UPDATE requests SET reply_id = ?, reply = ?"
        " WHERE id = ? AND reply_id = ? AND reply IS NOT NULL",
        (reply.id, reply.payload, request, old),
    )


def mark_published(
    db: sqlite3.Connection, reply: MessageId, request: MessageId, channel: ChannelId
) -> None:
    """Record that `reply` was published, and complete `request`."""
    was_withdrawn = (
        "SELECT 1 FROM requests"
        " WHERE id = ?2 AND reply_id = ?1 AND state = 'replying' AND reply IS NULL"
    )
    db.execute(
        f"INSERT OR IGNORE INTO answers VALUES (?1, ?2, ?3, EXISTS ({was_withdrawn}), 0)",
        (reply, request, channel),
    )
    complete_request(db, request)


def assign_message_id(
    db: sqlite3.Connection, request: MessageId, reply: MessageId, message: MessageId
) -> bool:
    """Give `reply` the id that the server assigned. Return False if `reply` is not pending."""
    query = "UPDATE requests SET reply_id = ? WHERE id = ? AND reply_id = ? AND state = 'replying'"
    return db.execute(query, (message, request, reply)).rowcount > 0


def complete_request(db: sqlite3.Connection, request: MessageId) -> None:
    db.execute(
        "UPDATE requests SET state = 'settled', reply = NULL,"
        " argument = iif(page_origin = id AND page_cursor != '', argument, '') WHERE id = ?",
        (request,),
    )


def mark_dead_letter(db: sqlite3.Connection, request: MessageId, error: str) -> None:
    db.execute("UPDATE requests SET error = ? WHERE id = ?", (error, request))


def withdraw_replies(db: sqlite3.Connection, request_ids: Collection[MessageId]) -> None:
    db.execute(
        f"UPDATE requests SET reply = NULL, topic = '' WHERE id {IN_LIST}",
        (encode_list(request_ids),),
    )


def requeue_request(db: sqlite3.Connection, request: MessageId) -> None:
    """Mark `request` as waiting again, because its withdrawn reply was never published."""
    db.execute("DELETE FROM quotes WHERE request = ?", (request,))
    db.execute(
        "UPDATE requests SET state = 'waiting', reply_id = NULL, attempts = 0"
        " WHERE id = ? AND state = 'replying'",
        (request,),
    )


def retract_quoting_answers(db: sqlite3.Connection, memories: Collection[MemoryId]) -> None:
    """Withdraw or retract every answer that quotes one of `memories`."""
    request_ids = select_column(
        db, f"DELETE FROM quotes WHERE memory {IN_LIST} RETURNING request", encode_list(memories)
    )
    retract_answers_to(db, request_ids)


def move_quotes(db: sqlite3.Connection, old: MemoryId, new: MemoryId) -> None:
    db.execute("UPDATE OR REPLACE quotes SET memory = ? WHERE memory = ?", (new, old))


def record_recovery(db: sqlite3.Connection, request: MessageId, answered_at: int) -> None:
    db.execute("INSERT OR IGNORE INTO recovered_answers VALUES (?, ?)", (request, answered_at))


def record_expired_authors(db: sqlite3.Connection, expiring: Collection[MemoryId]) -> None:
    """Record the authors of `expiring`, so that they can still retract answers that quote them."""
    db.execute(
        "UPDATE quotes SET author = (SELECT author FROM memories WHERE id = memory)"
        f" WHERE memory {IN_LIST}",
        (encode_list(expiring),),
    )


def retract_answers_to(db: sqlite3.Connection, request_ids: Collection[MessageId]) -> None:
    withdraw_replies(db, request_ids)
    feedback.blank_questions(db, request_ids)
    db.execute(
        f"UPDATE answers SET to_retract = 1 WHERE request {IN_LIST} AND NOT to_retract",
        (encode_list(request_ids),),
    )


def retract_answer(db: sqlite3.Connection, answer: MessageId) -> None:
    db.execute("UPDATE answers SET to_retract = 1 WHERE id = ? AND NOT to_retract", (answer,))


def mark_retracted(db: sqlite3.Connection, answer: MessageId) -> None:
    db.execute("UPDATE answers SET to_retract = 2 WHERE id = ?", (answer,))


def postpone_retraction(db: sqlite3.Connection, answer: MessageId) -> None:
    db.execute("UPDATE answers SET to_retract = 3 WHERE id = ?", (answer,))


def resume_retractions(db: sqlite3.Connection, channels: Iterable[ChannelId]) -> None:
    """Retry the postponed retractions in `channels`, which may have become writable."""
    query = f"UPDATE answers SET to_retract = 1 WHERE to_retract = 3 AND channel {IN_LIST}"
    db.execute(query, (encode_list(channels),))


def is_answer(db: sqlite3.Connection, event: MessageId | None) -> bool:
    return event is not None and bool(
        select_column(db, "SELECT 1 FROM answers WHERE id = ?", event)
    )


def mark_declined(db: sqlite3.Connection, answer: MessageId) -> None:
    db.execute("UPDATE answers SET declined = 1 WHERE id = ?", (answer,))


def was_declined(db: sqlite3.Connection, request: MessageId) -> bool:
    """Return whether `request` was declined. This is recorded only for recovered answers."""
    return bool(select_column(db, "SELECT 1 FROM answers WHERE request = ? AND declined", request))


def is_answered(db: sqlite3.Connection, request: MessageId) -> bool:
    return bool(select_column(db, "SELECT 1 FROM answers WHERE request = ?", request))
