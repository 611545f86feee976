"""Ratings of the agent's answers, and the questions that it declined."""

import collections
import enum
import itertools
import sqlite3
from collections.abc import Collection, Mapping, Sequence

import attrs

from silobuzz.domain.ids import ChannelId, MessageId, UserId, is_hex_id
from silobuzz.domain.memory import Memory, MemoryId
from silobuzz.journal import file_scrub
from silobuzz.journal.tables.rows import IN_LIST, encode_list, select_column
from silobuzz.nlp.text.terms import extract_terms

_RETENTION_SECONDS = 90 * 86400
_ROWS_MAX = 2000
_IS_STORED_CORRECTION = "(kind = 'corrected' AND id IN (SELECT id FROM memories))"
_QUESTION_CHARACTERS_MAX = 300
_ERASURE_CHECK_SECONDS = 600
"""A question this soon after an erasure often checks it, and so repeats the erased words."""


class FeedbackKind(enum.StrEnum):
    LIKED = "liked"
    DISLIKED = "disliked"
    CORRECTED = "corrected"
    DECLINED = "declined"


@attrs.frozen
class RatedRequest:
    channel: ChannelId
    id: MessageId
    thread: MessageId | None
    asker: UserId
    """Empty if unknown."""
    question: str = attrs.field(repr=False)
    """Empty if it is unknown or was erased."""

    @property
    def is_chat_message(self) -> bool:
        """False for a question that was asked in the console, which has no link."""
        return is_hex_id(self.id)


@attrs.frozen
class Feedback:
    id: MemoryId
    """The first 16 characters of the id of the reaction, the reply or the declined question."""
    kind: FeedbackKind
    author: UserId
    created_at: int
    request: RatedRequest


def add_feedback(db: sqlite3.Connection, feedback: Feedback, now: float) -> None:
    request = feedback.request
    checks_erasure = feedback.kind is FeedbackKind.DECLINED and select_column(
        db,
        "SELECT 1 FROM recent_erasures WHERE channel_or_author IN (?, ?) AND erased_at > ?",
        *(request.channel, request.asker, now - _ERASURE_CHECK_SECONDS),
    )
    db.execute(
        f"INSERT OR IGNORE INTO feedback VALUES (?{', ?' * 8})",
        (
            *(feedback.id, feedback.kind.value, feedback.author, feedback.created_at),
            *(request.channel, request.id, request.thread, request.asker),
            "" if checks_erasure else request.question[:_QUESTION_CHARACTERS_MAX],
        ),
    )


def load_feedback(db: sqlite3.Connection, feedback_id: MemoryId) -> Feedback | None:
    return next(iter(_select_feedback(db, "id = ?", feedback_id)), None)


def list_feedback(db: sqlite3.Connection, channels: Collection[ChannelId]) -> list[Feedback]:
    """Return the feedback of `channels`, newest first."""
    condition = f"channel {IN_LIST} ORDER BY created_at DESC, id"
    return _select_feedback(db, condition, encode_list(channels))


def count_by_kind(db: sqlite3.Connection, since: int) -> dict[FeedbackKind, int]:
    query = "SELECT kind, count(*) FROM feedback WHERE created_at >= ? GROUP BY kind"
    counts = dict(db.execute(query, (since,)))
    return {kind: counts.get(kind, 0) for kind in FeedbackKind}


def get_corrected_questions(
    db: sqlite3.Connection, channels: Collection[ChannelId]
) -> dict[MemoryId, str]:
    """Map the id of each correction in `channels` to its question, which may be empty."""
    query = f"SELECT id, question FROM feedback WHERE kind = 'corrected' AND channel {IN_LIST}"
    return dict(db.execute(query, (encode_list(channels),)))


def _select_feedback(db: sqlite3.Connection, condition: str, *parameters: object) -> list[Feedback]:
    found = db.execute(f"SELECT * FROM feedback WHERE {condition}", parameters)
    return [
        Feedback(feedback_id, FeedbackKind(kind), author, created_at, RatedRequest(*request))
        for feedback_id, kind, author, created_at, *request in found
    ]


def erase_feedback(
    db: sqlite3.Connection, ids: Collection[MemoryId], erased: Sequence[Memory], now: float
) -> None:
    """Delete the feedback of the events `ids`, and blank the questions about `erased` memories."""
    db.execute(
        f"DELETE FROM feedback WHERE id {IN_LIST} OR substr(request, 1, 16) {IN_LIST}",
        [encode_list(ids)] * 2,
    )
    if not erased:
        return
    keys = {key for memory in erased for key in (memory.channel, memory.author)}
    db.executemany("REPLACE INTO recent_erasures VALUES (?, ?)", [(key, now) for key in keys])
    blank_matching_questions(db, erased)


def blank_matching_questions(db: sqlite3.Connection, erased: Sequence[Memory]) -> None:
    questions = dict(db.execute("SELECT request, question FROM feedback WHERE question != ''"))
    if questions:
        blank_questions(db, _match_questions(questions, erased))


def _match_questions(
    questions: Mapping[MessageId, str], memories: Sequence[Memory]
) -> list[MessageId]:
    """Return the keys of the `questions` that have half of their terms in one of `memories`."""
    terms_by_request = {request: set(extract_terms(text)) for request, text in questions.items()}
    postings: dict[str, list[int]] = {t: [] for terms in terms_by_request.values() for t in terms}
    for index, memory in enumerate(memories):
        for term in postings.keys() & set(extract_terms(memory.text)):
            postings[term].append(index)

    def is_matched(terms: set[str]) -> bool:
        counts = collections.Counter(itertools.chain.from_iterable(postings[t] for t in terms))
        return bool(counts) and 2 * max(counts.values()) >= len(terms)

    return [request for request, terms in terms_by_request.items() if is_matched(terms)]


def blank_questions(db: sqlite3.Connection, request_ids: Collection[MessageId]) -> None:
    query = f"UPDATE feedback SET question = '' WHERE request {IN_LIST}"
    db.execute(query, (encode_list(request_ids),))


def prune_feedback(db: sqlite3.Connection, now: float) -> bool:
    """Delete feedback that is old or beyond `_ROWS_MAX`. Return whether there was any.

    A correction's row lasts as long as the correction, which may have no subject of its own.
    """
    db.execute("DELETE FROM recent_erasures WHERE erased_at < ?", (now - _ERASURE_CHECK_SECONDS,))
    deleted_count = db.execute(
        f"DELETE FROM feedback WHERE NOT {_IS_STORED_CORRECTION} AND (created_at < ?"
        " OR id IN (SELECT id FROM feedback ORDER BY created_at DESC LIMIT -1 OFFSET ?))",
        (now - _RETENTION_SECONDS, _ROWS_MAX),
    ).rowcount
    if deleted_count:
        file_scrub.request_scrub(db)
    return deleted_count > 0


def expire_feedback(db: sqlite3.Connection, cutoff: int) -> bool:
    """Erase the questions and ratings before `cutoff`. Return whether there were any."""
    changed_count = sum(
        db.execute(f"{statement} AND created_at < ?", (cutoff,)).rowcount
        for statement in (
            f"DELETE FROM feedback WHERE NOT {_IS_STORED_CORRECTION}",
            "UPDATE feedback SET question = '' WHERE question != ''",
        )
    )
    if changed_count:
        file_scrub.request_scrub(db)
    return changed_count > 0
