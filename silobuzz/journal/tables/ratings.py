"""The console's ratings without their questions, for the deletion log."""

import sqlite3
import time
from collections.abc import Collection
from typing import NamedTuple

from silobuzz.domain.ids import ChannelId, MessageId, UserId
from silobuzz.domain.memory import MemoryId, get_memory_id
from silobuzz.journal import erasure
from silobuzz.journal.queues import replies
from silobuzz.journal.tables import feedback, meta
from silobuzz.journal.tables.feedback import Feedback, FeedbackKind, RatedRequest
from silobuzz.journal.tables.rows import has_table

_RATED_THROUGH_KEY = "rated through"
_IS_CONSOLE_RATING = "kind IN ('liked', 'disliked') AND length(request) = 16"


class Rating(NamedTuple):
    id: MemoryId
    kind: FeedbackKind
    author: UserId
    created_at: int
    channel: ChannelId
    request: MessageId
    cited: tuple[tuple[MemoryId, ChannelId], ...]


def list_ratings(db: sqlite3.Connection) -> list[Rating]:
    if not has_table(db, "feedback"):
        return []
    found = db.execute(
        "SELECT id, kind, author, created_at, channel, request FROM feedback"
        f" WHERE {_IS_CONSOLE_RATING}"
    )
    cited_query = "SELECT memory, channel FROM quotes WHERE request = ? ORDER BY memory"
    return [
        Rating(
            *(id_, FeedbackKind(kind), author, created_at, channel, request),
            tuple(db.execute(cited_query, (request,))),
        )
        for id_, kind, author, created_at, channel, request in found.fetchall()
    ]


def get_fingerprint(db: sqlite3.Connection) -> object:
    totals = "count(*), total(created_at), total(kind = 'liked')"
    return db.execute(f"SELECT {totals} FROM feedback WHERE {_IS_CONSOLE_RATING}").fetchone()


def mark_rated_through(db: sqlite3.Connection, rated_at: int) -> None:
    """Record that the journal has had every rating up to `rated_at`."""
    meta.set_value(db, _RATED_THROUGH_KEY, max(rated_at, _get_rated_through(db)))


def merge_ratings(db: sqlite3.Connection, ratings: Collection[Rating]) -> None:
    """Add the `ratings` that the journal has never had. An earlier one was pruned or erased."""
    rated_through = _get_rated_through(db)
    for rating in ratings:
        if rating.created_at <= rated_through:
            continue
        mark_rated_through(db, rating.created_at)
        if erasure.is_opted_out_at(db, rating.author, rating.created_at) or (
            erasure.filter_tombstoned(db, [rating.id, get_memory_id(rating.request)])
        ):
            continue
        request = RatedRequest(rating.channel, rating.request, None, UserId(""), "")
        entry = Feedback(rating.id, rating.kind, rating.author, rating.created_at, request)
        feedback.add_feedback(db, entry, time.time())
        # A restored backup may have an earlier rating of the same question.
        query = "UPDATE feedback SET kind = ?, created_at = ? WHERE id = ?"
        db.execute(query, (rating.kind.value, rating.created_at, rating.id))
        forgotten_ids = erasure.filter_tombstoned(db, [id_ for id_, _ in rating.cited])
        cited = [pair for pair in rating.cited if pair[0] not in forgotten_ids]
        replies.record_quotes(db, rating.request, cited)


def _get_rated_through(db: sqlite3.Connection) -> int:
    rated_through: int = meta.get_value(db, _RATED_THROUGH_KEY) or 0
    return rated_through
