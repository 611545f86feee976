"""Erasure of memories: their rows, derived memories, outbox entries and quoting answers."""

import sqlite3
from collections.abc import Collection, Sequence

import attrs

from silobuzz.domain.ids import ChannelId, MessageId, UserId
from silobuzz.domain.memory import Kind, Memory, MemoryId, Origin, derive_id, get_memory_id
from silobuzz.journal import file_scrub, transcripts
from silobuzz.journal.long_jobs import BATCH_ITEMS_MAX
from silobuzz.journal.queues import episodes, outbox, outbox_erasure, pages, replies
from silobuzz.journal.tables import (
    authored,
    channels,
    encodings,
    feedback,
    memories,
    meta,
    reactions,
    rows,
    slack_messages,
    subscriptions,
    time_zones,
)
from silobuzz.journal.tables.rows import IN_LIST, encode_list, select_column

_VERSION_KEY = "tombstones"
_ERASURE_BATCH_SIZE = 40
"""Each of the commits of a question may wait for one batch."""


@attrs.frozen
class ErasureResult:
    memories: Sequence[Memory]
    outbox_entries: Sequence[outbox.OutboxEntry]
    """The entries that a store may hold, which are now queued for erasure."""


def forget_memories(db: sqlite3.Connection, ids: Collection[MemoryId], now: float) -> ErasureResult:
    """Erase `ids` permanently. A statement's source message has its text, so it is erased too."""
    requested = rows.load_memories(db, ids)
    requested += outbox_erasure.get_outbox_memories(
        db, set(ids).difference(memory.id for memory in requested)
    )
    messages = (
        get_memory_id(m.event)
        for m in requested
        if m.event and not _is_unverified_import(db, m, m.event)
    )
    return forget_exact_ids(db, {*ids, *messages}, now)


def _is_unverified_import(db: sqlite3.Connection, memory: Memory, event: MessageId) -> bool:
    """Return whether `memory` is an import that differs from the stored message `event`."""
    return memory.origin is Origin.IMPORTED and any(
        (source.author, source.channel, source.text) != (memory.author, memory.channel, memory.text)
        for source in rows.load_memories(db, [get_memory_id(event)])
    )


def forget_exact_ids(
    db: sqlite3.Connection, ids: Collection[MemoryId], now: float
) -> ErasureResult:
    """Erase `ids` and the memories derived from them, but not their source messages.

    Another journal's tombstones name each statement that lost a supporting turn, whose own
    message must stay.
    """
    erased_ids = set(ids)
    erased = rows.load_memories(db, erased_ids) + release_dependents(db, erased_ids, now)
    erased_ids.update(memory.id for memory in erased)
    add_tombstones(
        db, [*erased_ids, *(_derive_content_id(m) for m in erased if m.origin is Origin.IMPORTED)]
    )
    delete_memories(db, erased_ids)
    # Not in `delete_memories`: a statement that an edit leaves unchanged returns with the same id.
    encoded_ids = encode_list(erased_ids)
    for table in ("closed_items", "reopened_items"):
        db.execute(f"DELETE FROM {table} WHERE id {IN_LIST}", (encoded_ids,))
    db.execute(f"DELETE FROM topic_rules WHERE id {IN_LIST}", (encoded_ids,))
    reactions.delete_reactions(db, erased_ids)
    feedback.erase_feedback(db, erased_ids, erased, now)
    db.execute(
        f"DELETE FROM rulings WHERE old {IN_LIST} OR new {IN_LIST}", (encoded_ids, encoded_ids)
    )
    db.execute(
        f"DELETE FROM rejoinders WHERE reply {IN_LIST} OR quoted {IN_LIST}",
        (encoded_ids, encoded_ids),
    )
    replies.retract_quoting_answers(db, erased_ids)
    sent_entries = outbox_erasure.withdraw_entries(db, erased_ids, now)
    if store := meta.get_value(db, meta.UNTRACKED_STORE):
        outbox_erasure.enqueue_speculative_purges(db, store, _filter_inherited(db, erased), now)
    return ErasureResult(erased, sent_entries)


def _filter_inherited(db: sqlite3.Connection, erased: Sequence[Memory]) -> list[Memory]:
    """Return the messages in `erased` that the agent's key could read before `FIRST_START`."""
    first_start, inherited_channels = (
        meta.get_value(db, meta.FIRST_START) or 0,
        channels.get_inherited_channels(db),
    )
    return [
        m
        for m in erased
        if m.origin is Origin.MESSAGE
        and m.created_at < first_start
        and m.channel in inherited_channels
    ]


def _derive_content_id(memory: Memory) -> MemoryId:
    """Return an id derived from `memory`'s content: an import gets a new id in each bucket."""
    return derive_id("words", memory.author, str(memory.created_at), memory.text)


def _list_tombstone_ids(memory: Memory) -> Sequence[MemoryId]:
    has_arbitrary_id = memory.origin in (Origin.IMPORTED, Origin.SUBMITTED)
    return (*memory.sources, _derive_content_id(memory)) if has_arbitrary_id else memory.sources


def forget_person(
    db: sqlite3.Connection, person: UserId, through: int, now: float, *, skew_seconds: int = 0
) -> ErasureResult:
    """Erase `person`'s memories up to the time `through`, and reject any that arrive later.

    Stored memories up to `skew_seconds` after `through` are erased too, in case of a fast clock.
    More than one batch gets tombstones now, and is erased by `erase_pending_batch`.
    """
    db.execute(
        "INSERT INTO silences VALUES (?, 0, ?)"
        " ON CONFLICT DO UPDATE SET until = max(until, excluded.until)",
        (person, through),
    )
    db.execute("DELETE FROM inbox WHERE author = ? AND error IS NOT NULL", (person,))
    time_zones.erase_time_zone(db, person, through + skew_seconds)
    db.execute(
        "UPDATE amendments SET text = NULL WHERE signer = ? AND text IS NOT NULL"
        " AND target NOT IN (SELECT id FROM memories)",
        (person,),
    )
    replies.retract_answers_to(
        db, select_column(db, "SELECT id FROM requests WHERE asker = ? AND topic != ''", person)
    )
    own = subscriptions.list_by_subscriber(db, person)
    subscriptions.delete_subscriptions(
        db, [s for s in own if s.created_at <= through + skew_seconds]
    )
    pages.erase_pages(db, select_column(db, "SELECT id FROM requests WHERE asker = ?", person))
    replies.retract_quoting_answers(
        db, select_column(db, "SELECT memory FROM quotes WHERE author = ?", person)
    )
    message_ids = authored.list_ids(db, person, through + skew_seconds)
    proposal_ids = select_column(db, "SELECT id FROM proposals WHERE author = ?", person)
    entries_by_memory = outbox_erasure.find_entries_by_author(db, person, through + skew_seconds)
    reaction_and_request_ids = select_column(
        db,
        "SELECT id FROM reactions WHERE author = ?1 AND created_at <= ?2"
        " UNION SELECT id FROM topic_rules WHERE author = ?1 AND created_at <= ?2"
        " UNION SELECT id FROM rule_references WHERE author = ?1 AND created_at <= ?2"
        " UNION SELECT id FROM feedback WHERE author = ?1 AND created_at <= ?2"
        " UNION SELECT substr(request, 1, 16) FROM feedback WHERE asker = ?1 AND created_at <= ?2",
        *(person, through + skew_seconds),
    )
    ids = {*message_ids, *proposal_ids, *entries_by_memory, *reaction_and_request_ids}
    if len(ids) <= BATCH_ITEMS_MAX:
        return forget_memories(db, ids, now)
    add_tombstones(db, ids)
    file_scrub.enqueue_erasures(db, ids)
    entries = {entry.seq: entry for group in entries_by_memory.values() for entry in group}
    return ErasureResult(
        (), [entry for entry in entries.values() if entry.state is not outbox.DeliveryState.PENDING]
    )


def erase_pending_batch(db: sqlite3.Connection, now: float) -> None:
    """Erase the next batch that `forget_person` has queued."""
    query = "SELECT id FROM pending_erasures LIMIT ?"
    erase_pending_ids(db, select_column(db, query, _ERASURE_BATCH_SIZE), now)


def erase_pending_ids(db: sqlite3.Connection, ids: Collection[MemoryId], now: float) -> bool:
    """Erase those of `ids` that `forget_person` has queued. Return False if there were none."""
    query = f"DELETE FROM pending_erasures WHERE id {IN_LIST} RETURNING id"
    if pending_ids := select_column(db, query, encode_list(ids)):
        forget_memories(db, pending_ids, now)
    return bool(pending_ids)


def forget_channel(db: sqlite3.Connection, channel: ChannelId, now: float) -> ErasureResult:
    transcripts.merge_transcript(db, channel)
    for table in (
        "inbox",
        "amendments",
        "requests",
        "reactions",
        "feedback",
        "huddle_presence",
        "password_prompts",
        "rule_references",
    ):
        db.execute(f"DELETE FROM {table} WHERE channel = ?", (channel,))
    slack_messages.delete_channel(db, channel)
    replies.retract_quoting_answers(
        db, select_column(db, "SELECT memory FROM quotes WHERE channel = ?", channel)
    )
    query = (
        "SELECT id FROM memories WHERE channel = ?1"
        " UNION SELECT id FROM proposals WHERE channel = ?1"
        " UNION SELECT id FROM topic_rules WHERE channel = ?1"
        " UNION SELECT source FROM copy_sources JOIN copies ON seq = copy WHERE channel = ?1"
    )
    return forget_memories(db, select_column(db, query, channel), now)


def add_tombstones(db: sqlite3.Connection, ids: Collection[str]) -> None:
    """Record `ids` as forgotten, so that they are never stored again."""
    db.execute(
        "INSERT OR IGNORE INTO tombstones SELECT value FROM json_each(?)", (encode_list(ids),)
    )
    meta.bump_version(db, _VERSION_KEY)


def filter_tombstoned(db: sqlite3.Connection, ids: Collection[MemoryId]) -> set[MemoryId]:
    return set(select_column(db, f"SELECT id FROM tombstones WHERE id {IN_LIST}", encode_list(ids)))


def get_tombstone_version(db: sqlite3.Connection) -> str:
    """Return a value that changes with each `add_tombstones`."""
    return meta.get_value(db, _VERSION_KEY) or ""


def delete_memories(db: sqlite3.Connection, ids: Collection[MemoryId]) -> None:
    """Delete the rows of `ids`, and request a scrub of the files."""
    memories.delete_memories(db, list(ids))
    for table in ("amendments", "version_fetches"):
        db.execute(f"DELETE FROM {table} WHERE target {IN_LIST}", (encode_list(ids),))
    file_scrub.request_scrub(db)


def release_dependents(db: sqlite3.Connection, ids: set[MemoryId], now: float) -> list[Memory]:
    """Unlabel the messages that `ids` support, and return the memories derived from `ids`."""
    dependent_ids = select_column(
        db, f"SELECT memory FROM supports WHERE source {IN_LIST}", encode_list(ids)
    )
    dependents = rows.load_memories(db, set(dependent_ids) - ids)
    for dependent in dependents:
        if dependent.origin is Origin.MESSAGE:
            memories.update_memory(db, attrs.evolve(dependent, kind=Kind.TALK, support=()))
            encodings.enqueue_rows(db, rows.load_rows(db, [dependent.id]))
            episodes.requeue_turn(db, dependent, now)
    return [memory for memory in dependents if memory.origin is not Origin.MESSAGE]


def filter_allowed_memories(db: sqlite3.Connection, candidates: Sequence[Memory]) -> list[Memory]:
    """Return the `candidates` that no tombstone and no opt-out period covers."""
    ids = encode_list(source for memory in candidates for source in _list_tombstone_ids(memory))
    tombstoned_ids = set(select_column(db, f"SELECT id FROM tombstones WHERE id {IN_LIST}", ids))
    authors = encode_list({memory.author for memory in candidates})
    opt_out_periods = db.execute(
        f"SELECT * FROM silences WHERE person {IN_LIST}", (authors,)
    ).fetchall()
    if not tombstoned_ids and not opt_out_periods:
        return list(candidates)

    def is_opted_out(memory: Memory) -> bool:
        return any(
            person == memory.author
            and since <= memory.created_at
            and (until is None or memory.created_at < until)
            for person, since, until in opt_out_periods
        )

    return [
        m
        for m in candidates
        if tombstoned_ids.isdisjoint(_list_tombstone_ids(m)) and not is_opted_out(m)
    ]


def start_opt_out(db: sqlite3.Connection, person: UserId, at: int) -> None:
    if person not in get_opted_out_users(db):
        db.execute("INSERT OR REPLACE INTO silences VALUES (?, ?, NULL)", (person, at))


def end_opt_out(db: sqlite3.Connection, person: UserId, at: int) -> None:
    query = "UPDATE silences SET until = ?1 WHERE person = ?2 AND until IS NULL"
    db.execute(query, (at, person))


def is_opted_out_at(db: sqlite3.Connection, person: UserId, at: int) -> bool:
    """Return whether `person` is opted out now, or `at` is in an earlier opt-out period."""
    query = (
        "SELECT 1 FROM silences"
        " WHERE person = ?1 AND (until IS NULL OR (since <= ?2 AND ?2 < until))"
    )
    return bool(select_column(db, query, person, at))


def get_forgotten_through(db: sqlite3.Connection, person: UserId) -> int:
    """Return the `through` of the latest `forget_person`, or 0."""
    query = "SELECT until FROM silences WHERE person = ? AND since = 0"
    return next(iter(select_column(db, query, person)), 0) or 0


def get_opted_out_users(db: sqlite3.Connection) -> set[UserId]:
    return set(select_column(db, "SELECT person FROM silences WHERE until IS NULL"))
