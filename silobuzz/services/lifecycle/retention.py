"""RETENTION_DAYS: old messages expire, and durable memories such as decisions stay.

Expiry is not forgetting. It leaves no tombstone and retracts no answer.
"""

import sqlite3
from collections.abc import Sequence

from silobuzz.domain.documents import DocumentType
from silobuzz.domain.ids import ChannelId
from silobuzz.domain.memory import QUOTED, Kind, Memory, MemoryId, Origin
from silobuzz.journal import erasure
from silobuzz.journal.long_jobs import BATCH_ITEMS_MAX, write_and_yield
from silobuzz.journal.queues import episodes, outbox, outbox_erasure, replies
from silobuzz.journal.tables import amendments, channels, encodings, feedback, reactions, rows
from silobuzz.journal.tables.rows import IN_LIST, encode_list, select_column
from silobuzz.nlp.protocols import UPDATE_PROBABILITY_MIN, Labels
from silobuzz.nlp.text.periods import DAY_SECONDS
from silobuzz.services.answers.changes import ChangeTracker
from silobuzz.services.answers.recall import RecallService
from silobuzz.services.commitments.states import CommitmentReader
from silobuzz.services.lifecycle import scrubber

_EXPIRABLE_CONDITION = f"""
    (kind = 'talk' OR (
        kind = 'fact' AND origin = 'message'
        AND credit IN ('', '{QUOTED}', '{DocumentType.COMMENT}')
    ))
    AND NOT EXISTS (SELECT 1 FROM supports WHERE source = memories.id)
    AND NOT EXISTS (SELECT 1 FROM rulings WHERE new = memories.id)
    -- A statement that cites it may be pending in the outbox.
    AND NOT EXISTS (
        SELECT 1 FROM copy_sources JOIN copies ON copies.seq = copy
        WHERE source = memories.id AND state = 'pending' AND error IS NULL AND subject != source
    )
"""

Position = tuple[int, int]


async def expire_memories(service: RecallService, days: int, now: float) -> int:
    """Return how many memories expired, once they have left the files. Safe to cancel."""
    journal, expired_count = service.journal, 0
    cutoff = max(int(now) - days * DAY_SECONDS, 0)
    tracker = service.track_changes(frozenset(await journal.read(channels.get_channels)))
    for channel in await journal.read(select_column, "SELECT DISTINCT channel FROM memories"):
        after: Position | None = (1, 0)  # A memory with no date has no age.
        while after:
            expired, after = await journal.read(_find_expired, channel, after, cutoff)
            labels = await journal.read(encodings.load_labels, [memory.id for memory in expired])
            closing_ids = await journal.read(_find_closing_ids, service, expired, now)
            ids = [
                memory.id
                for memory in expired
                # A memory with no labels yet may turn out to be a decision.
                if memory.id in labels
                and memory.id not in closing_ids
                and not await _is_correction(tracker, memory, labels[memory.id])
            ]
            if ids:
                expired_count += await write_and_yield(journal, _delete_expired, ids, now)
    if await journal.write(_delete_related_rows, cutoff) or expired_count:
        await scrubber.scrub_files(journal)
    return expired_count


def _delete_related_rows(db: sqlite3.Connection, cutoff: int) -> bool:
    """Delete old feedback, and old edits and reactions of absent messages. Return True for text."""
    reactions.delete_orphans(db, cutoff)
    return amendments.delete_orphaned_edits(db, cutoff) | feedback.expire_feedback(db, cutoff)


def _find_expired(
    db: sqlite3.Connection, channel: ChannelId, after: Position, cutoff: int
) -> tuple[list[Memory], Position | None]:
    page = db.execute(
        f"SELECT {rows.COLUMNS}, created_at, seq FROM memories"
        f" WHERE channel = ? AND (created_at, seq) > (?, ?) AND created_at < ?"
        f" AND {_EXPIRABLE_CONDITION}"
        " ORDER BY created_at, seq LIMIT ?",
        (channel, *after, cutoff, BATCH_ITEMS_MAX),
    ).fetchall()
    undistilled = episodes.get_pending_turn_ids(db, channel) if page else set()
    distilled = [memory for memory in map(rows.parse_row, page) if memory.id not in undistilled]
    return distilled, page[-1][-2:] if page else None


def _find_closing_ids(
    db: sqlite3.Connection, service: RecallService, memories: Sequence[Memory], now: float
) -> set[MemoryId]:
    """Return those of `memories` whose deletion would reopen an action item."""
    reader = CommitmentReader(
        db, service.search, service.memory_writer.codec, frozenset(channels.get_channels(db)), now
    )
    return reader.filter_closing_messages(memories)


async def _is_correction(tracker: ChangeTracker, memory: Memory, labels: Labels) -> bool:
    """Return whether deleting `memory` would make a superseded durable memory current again."""
    if labels.update < UPDATE_PROBABILITY_MIN:
        return False
    versions = await tracker.get_history(memory)
    return versions[-1].id == memory.id and any(map(_is_durable, versions))


def _is_durable(memory: Memory) -> bool:
    is_inferred_fact = memory.kind is Kind.FACT and memory.origin is Origin.MESSAGE
    return memory.kind is not Kind.TALK and not is_inferred_fact


def _delete_expired(db: sqlite3.Connection, candidate_ids: Sequence[MemoryId], now: float) -> int:
    # Checked again, since someone may have agreed to one of them meanwhile.
    query = f"SELECT id FROM memories WHERE id {IN_LIST} AND {_EXPIRABLE_CONDITION}"
    ids = set(select_column(db, query, encode_list(candidate_ids)))
    replies.record_expired_authors(db, ids)
    erasure.delete_memories(db, ids)
    # A delivered transcript stays, since it holds the decisions too.
    outbox_entries = [
        entry
        for entry in outbox.find_entries_by_source(db, ids)
        if not entry.to_erase
        and (isinstance(entry.content, Memory) or entry.state is outbox.DeliveryState.PENDING)
    ]
    outbox_erasure.cancel_entries(db, outbox_entries, now)
    return len(ids)
