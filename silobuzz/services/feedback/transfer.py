"""Feedback with its answers' citations, for transfer between journals."""

import sqlite3
from collections.abc import Collection, Iterable, Sequence

import attrs

from silobuzz.domain.ids import ChannelId
from silobuzz.domain.memory import MemoryId, get_memory_id
from silobuzz.journal.queues import replies
from silobuzz.journal.tables import amendments, feedback, rows
from silobuzz.journal.tables.feedback import Feedback
from silobuzz.journal.tables.rows import IN_LIST, encode_list, select_column
from silobuzz.nlp.text.secrets import mask_secrets
from silobuzz.services.feedback.recording import record_feedback


@attrs.frozen
class FeedbackRecord:
    entry: Feedback
    cited_ids: Sequence[MemoryId]


def list_records(db: sqlite3.Connection, channels: Collection[ChannelId]) -> list[FeedbackRecord]:
    """Return the feedback of `channels`, with the citations that are in `channels` too."""
    query = (
        f"SELECT id FROM memories WHERE id IN (SELECT memory FROM quotes WHERE request = ?)"
        f" AND +channel {IN_LIST}"
    )
    encoded_channels = encode_list(channels)
    return [
        FeedbackRecord(entry, select_column(db, query, entry.request.id, encoded_channels))
        for entry in feedback.list_feedback(db, channels)
    ]


def add_records(db: sqlite3.Connection, records: Iterable[FeedbackRecord], now: float) -> None:
    """Add the `records` that the journal lacks, unless an erasure or an opt-out covers them."""
    for record in records:
        entry, request = record.entry, record.entry.request
        if existing := feedback.load_feedback(db, entry.id):
            if existing.request.asker or existing.request.is_chat_message:
                continue
            # The deletion log supplied this rating, without its question.
            entry = attrs.evolve(existing, request=request)
            feedback.erase_feedback(db, [entry.id], [], now)
        if amendments.is_event_deleted(db, entry.id, request.channel, entry.author):
            continue
        cited = rows.load_memories(db, record.cited_ids)
        is_outdated = len(cited) < len(record.cited_ids) or _is_request_erased(db, entry)
        question = "" if is_outdated else mask_secrets(request.question)
        record_feedback(
            db, attrs.evolve(entry, request=attrs.evolve(request, question=question)), now
        )
        if feedback.load_feedback(db, entry.id):
            replies.record_quotes(db, request.id, [(m.id, m.channel) for m in cited])


def _is_request_erased(db: sqlite3.Connection, entry: Feedback) -> bool:
    """Return whether the request was edited or deleted, or its answer was retracted."""
    request_id = entry.request.id
    return bool(
        amendments.filter_amended(db, [get_memory_id(request_id)])
        or select_column(db, "SELECT 1 FROM answers WHERE request = ? AND to_retract", request_id)
    )
