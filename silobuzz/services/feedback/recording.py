"""Records feedback in the caller's transaction, unless its author has opted out."""

import sqlite3
from collections.abc import Sequence

import attrs

from silobuzz.domain.ids import ChannelId, MessageId, UserId
from silobuzz.domain.memory import Memory, MemoryId, derive_id, get_memory_id
from silobuzz.journal import erasure
from silobuzz.journal.queues import replies
from silobuzz.journal.queues.requests import Request
from silobuzz.journal.tables import feedback, ratings
from silobuzz.journal.tables.feedback import Feedback, FeedbackKind, RatedRequest
from silobuzz.journal.tables.rows import select_column
from silobuzz.nlp.intent.commands import Command, CommandName
from silobuzz.nlp.protocols import Intent, Labels
from silobuzz.nlp.text.periods import DAY_SECONDS
from silobuzz.nlp.text.secrets import mask_secrets

_RECENT_ANSWER_SECONDS = 600
_CORRECTION_PROBABILITY_MIN = 0.5
_UNADDRESSED_CORRECTION_PROBABILITY_MIN = 0.9
"""A reply that does not address the agent is usually a remark to a colleague."""


def record_feedback(db: sqlite3.Connection, entry: Feedback, now: float) -> None:
    request = entry.request
    if erasure.is_opted_out_at(db, entry.author, entry.created_at) or erasure.filter_tombstoned(
        db, [entry.id, get_memory_id(request.id)]
    ):
        return
    if erasure.is_opted_out_at(db, request.asker, entry.created_at):
        entry = attrs.evolve(entry, request=attrs.evolve(request, asker=UserId(""), question=""))
    feedback.add_feedback(db, entry, now)


def record_declined(db: sqlite3.Connection, request: Request, now: float) -> None:
    asker, question = request.asker, request.command.argument
    rated = RatedRequest(request.channel, request.id, request.thread, asker, question)
    entry_id = get_memory_id(request.id)
    record_feedback(
        db, Feedback(entry_id, FeedbackKind.DECLINED, asker, request.created_at, rated), now
    )


def record_declined_in_console(
    db: sqlite3.Connection, asker: UserId, dm: ChannelId, question: str, now: float
) -> None:
    """Record, once a day, that `question` got no answer, as if it had been asked in `dm`."""
    request = _build_console_request(asker, dm, question, now)
    entry_id = get_memory_id(request.id)
    record_feedback(db, Feedback(entry_id, FeedbackKind.DECLINED, asker, int(now), request), now)


def _build_console_request(asker: UserId, dm: ChannelId, question: str, now: float) -> RatedRequest:
    question = mask_secrets(question.strip())
    request_id = derive_id("question", asker, question, str(int(now) // DAY_SECONDS))
    return RatedRequest(dm, MessageId(request_id), None, asker, question)


def record_rating(
    db: sqlite3.Connection,
    kind: FeedbackKind,
    asker: UserId,
    dm: ChannelId,
    question: str,
    cited: Sequence[Memory],
    now: float,
) -> None:
    """Record a rating of an answer outside the chat, as if `question` had been asked in `dm`.

    It replaces that day's earlier rating of the same question by `asker`.
    """
    request = _build_console_request(asker, dm, question, now)
    entry_id = derive_id("rating", request.id)
    feedback.erase_feedback(db, [entry_id], [], now)
    record_feedback(db, Feedback(entry_id, kind, asker, int(now), request), now)
    ratings.mark_rated_through(db, int(now))
    if feedback.load_feedback(db, entry_id):
        sources = {(source, memory.channel) for memory in cited for source in memory.sources}
        replies.record_quotes(db, request.id, sources)


def record_reply(
    db: sqlite3.Connection,
    message: Memory,
    labels: Labels,
    answer: MessageId | None,
    command: Command | None,
    now: float,
) -> None:
    """Record `message` if it rejects or corrects `answer`, which is its parent if it has one."""
    if labels.intent is Intent.REJECT_ANSWER:
        kind, answer = FeedbackKind.DISLIKED, answer or find_recent_answer(db, message)
    elif answer and _is_correction(db, labels, command, answer):
        kind = FeedbackKind.CORRECTED
    else:
        return
    if answer and (request := find_rated_request(db, message.channel, answer)):
        entry = Feedback(message.id, kind, message.author, message.created_at, request)
        record_feedback(db, entry, now)


def _is_correction(
    db: sqlite3.Connection, labels: Labels, command: Command | None, answer: MessageId
) -> bool:
    if not command:
        return labels.update >= _UNADDRESSED_CORRECTION_PROBABILITY_MIN
    if command.name is not CommandName.REMEMBER:
        return False
    # After "I don't know", or after a rejection, any note is the missing value.
    return labels.update >= _CORRECTION_PROBABILITY_MIN or bool(
        select_column(
            db,
            "SELECT 1 FROM answers JOIN feedback ON feedback.id = substr(answers.request, 1, 16)"
            " WHERE answers.id = ? AND kind != 'corrected'",
            answer,
        )
    )


def find_rated_request(
    db: sqlite3.Connection, channel: ChannelId, answer: MessageId
) -> RatedRequest | None:
    """Return the request that `answer` answers, or None if it is not an answer in `channel`.

    The acknowledgement of a rejection stands for the rejected answer.
    """
    request_ids = select_column(
        db,
        "SELECT request FROM answers WHERE id = ?1 AND channel = ?2 UNION ALL"
        " SELECT id FROM requests INDEXED BY requests_due"
        " WHERE state != 'settled' AND state = 'replying' AND reply_id = ?1 AND channel = ?2",
        *(answer, channel),
    )
    if not any(request_ids):
        return None
    request_id = request_ids[0]
    if earlier := feedback.load_feedback(db, get_memory_id(request_id)):
        return earlier.request
    query = "SELECT thread, asker, topic, verb FROM requests WHERE id = ?"
    for thread, asker, topic, verb in db.execute(query, (request_id,)).fetchall():
        question = topic if verb == CommandName.RECALL else f"!{verb}"
        return RatedRequest(channel, request_id, thread, asker, question)
    return RatedRequest(channel, request_id, None, UserId(""), "")


def find_recent_answer(
    db: sqlite3.Connection, message: Memory, intent: Intent | None = None
) -> MessageId | None:
    """Return the latest answer in the thread of `message`, or else a recent one to its author.

    With `intent`, return None unless that answer's request has it.
    """
    since = 0 if message.thread else message.created_at - _RECENT_ANSWER_SECONDS
    row = db.execute(
        "SELECT reply_id, intent FROM requests WHERE channel = ?1 AND created_at > ?2"
        " AND reply_id IS NOT NULL AND id != ?5"
        " AND (?3 IN (thread, id, reply_id) OR (?3 IS NULL AND asker = ?4))"
        " ORDER BY created_at DESC, rowid DESC LIMIT 1",
        (message.channel, since, message.thread, message.author, message.event),
    ).fetchone()
    return MessageId(row[0]) if row and intent in (None, row[1]) else None


def get_top_hit_id(db: sqlite3.Connection, request: MessageId) -> MemoryId | None:
    return next(iter(select_column(db, "SELECT lead FROM requests WHERE id = ?", request)), None)
