"""Replies to the agent's answers, each linked to that answer's top hit."""

import sqlite3
from collections.abc import Iterable

from silobuzz.domain.ids import MessageId
from silobuzz.domain.memory import Memory, MemoryId
from silobuzz.journal.tables import rows
from silobuzz.journal.tables.rows import IN_LIST, encode_list, select_column

_REPLIES_MAX = 50
_RESPONSE_SECONDS_MAX = 86400


def record_answer_reply(db: sqlite3.Connection, reply: MemoryId, answer: MessageId) -> None:
    db.execute(
        "INSERT OR IGNORE INTO rejoinders SELECT memories.id, lead"
        " FROM memories, answers JOIN requests ON requests.id = request"
        " WHERE memories.id = ? AND answers.id = ? AND lead IS NOT NULL",
        (reply, answer),
    )


def find_preceding_answer(db: sqlite3.Connection, reply: Memory) -> MessageId | None:
    """Return the answer that `reply` directly follows in a flat thread, if it may be a response.

    It may if the thread started with a request, or if its author asked for that answer.
    """
    answer_ids = select_column(
        db,
        """
        SELECT answers.id FROM (
            SELECT id, asker, created_at FROM requests WHERE channel = ?1 AND created_at >= ?4
            AND ?2 IN (id, thread) AND id != ?5 ORDER BY created_at DESC, rowid DESC LIMIT 1
        ) AS latest JOIN answers ON answers.request = latest.id AND NOT to_retract
        WHERE (latest.asker = ?3 OR EXISTS (SELECT 1 FROM requests WHERE id = ?2)) AND NOT EXISTS (
            SELECT 1 FROM memories WHERE channel = ?1 AND thread = ?2
            AND created_at > latest.created_at
        )
        """,
        *(reply.channel, reply.thread, reply.author),
        *(reply.created_at - _RESPONSE_SECONDS_MAX, reply.event),
    )
    return next(iter(answer_ids), None)


def get_answer_replies(db: sqlite3.Connection, memory: Memory) -> list[Memory]:
    """Return the replies to answers whose top hit was `memory`, transitively, from any channel."""
    return rows.select_memories(
        db,
        "id IN (WITH RECURSIVE later(id) AS"
        " (SELECT ?1 UNION SELECT reply FROM rejoinders JOIN later ON quoted = later.id)"
        " SELECT id FROM later) AND id != ?1 ORDER BY created_at DESC, seq DESC LIMIT ?2",
        *(memory.id, _REPLIES_MAX),
    )[::-1]


def get_quoted_ids(db: sqlite3.Connection, ids: Iterable[MemoryId]) -> dict[MemoryId, MemoryId]:
    """Map each of `ids` that replies to an answer to that answer's top hit, in any channel."""
    return dict(db.execute(f"SELECT * FROM rejoinders WHERE reply {IN_LIST}", (encode_list(ids),)))
