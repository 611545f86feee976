"""Adding a staged package to the journal, without modifying any existing memory."""

import sqlite3
import time
from collections.abc import Callable, Collection, Sequence

import attrs

from silobuzz.archive.items import ImportSource, Item
from silobuzz.archive.manifest import Manifest
from silobuzz.archive.slack_items import is_slack_record
from silobuzz.archive.staging import Staging
from silobuzz.domain.channels import Channel, MembershipStatus
from silobuzz.domain.ids import ChannelId, UserId
from silobuzz.domain.memory import Memory, MemoryId, Origin, get_memory_id
from silobuzz.journal import erasure
from silobuzz.journal.database import Journal
from silobuzz.journal.long_jobs import split_batches, write_and_yield
from silobuzz.journal.tables import channels, imported_entities, meta
from silobuzz.journal.tables.rows import COLUMNS, IN_LIST, encode_list, parse_row, select_column
from silobuzz.services.lifecycle import records
from silobuzz.services.lifecycle.records import MemoryRecord
from silobuzz.transports.codec import JournalCodec

StagedItem = tuple[Item, tuple[MemoryId, ...]]


@attrs.define
class ImportCounts:
    added: int = 0
    verified: int = 0
    """The number of added memories that have a valid signed event."""
    skipped: int = 0
    """Memories that already exist or have a tombstone."""
    closed_channels: int = 0
    """New channels that are not known to be open, so that no chat can recall their memory yet."""
    entities: int = 0
    """The number of added entities and topics."""
    skipped_annotations: int = 0
    """Entities, topics, links, rules and feedback that are invalid, or beyond their limits."""


async def import_staged(
    journal: Journal,
    staging: Staging,
    source: ImportSource,
    report_progress: Callable[[int], None],
) -> ImportCounts:
    """Add the items in `staging` to `journal`. Idempotent, and safe to interrupt."""
    channel_ids = staging.channels.difference(source.known_bucket_channels)
    new_channels = await journal.write(
        _add_channels_and_authors, source.manifest, channel_ids, staging.authors
    )
    counts = ImportCounts(closed_channels=sum(not channel.is_open for channel in new_channels))
    (last_seq,) = await journal.read(select_column, "SELECT ifnull(max(seq), 0) FROM memories")
    for batch in split_batches(
        staging.iterate_items(), lambda staged: len(staged[0].record.memory.text)
    ):
        added = await write_and_yield(journal, _add_batch, batch, last_seq)
        counts.added += len(added)
        unsigned_ids = {item.record.memory.id for item, _ in batch if is_slack_record(item.record)}
        counts.verified += sum(
            memory.origin is Origin.MESSAGE and memory.id not in unsigned_ids for memory in added
        )
        counts.skipped += len(batch) - len(added)
        report_progress(len(batch))
    entities, links = staging.graph.resolve_entities(staging)
    for entity_batch in split_batches(entities, lambda entity: len(entity.source_ids) * 16):
        counts.entities += await write_and_yield(
            journal, imported_entities.add_entities, entity_batch
        )
    await journal.write(imported_entities.add_relationships, links)
    rule_channels = [*staging.channels, *source.known_bucket_channels]
    await journal.write(staging.graph.add_rules, source, rule_channels)
    await journal.write(staging.graph.add_feedback, staging, source, last_seq)
    counts.skipped_annotations = staging.graph.skipped_count
    return counts


def _add_channels_and_authors(
    db: sqlite3.Connection,
    manifest: Manifest,
    channel_ids: Collection[ChannelId],
    authors: Collection[UserId],
) -> list[Channel]:
    unknown = set(channel_ids).difference(channels.get_channels(db))
    described = [channel for channel in manifest.channels.values() if channel.id in unknown]
    undescribed = [
        Channel(id_, MembershipStatus.IMPORTED)
        for id_ in sorted(unknown - manifest.channels.keys())
    ]
    for channel in described + undescribed:
        channels.save_channel(db, channel)
    names = [(author, manifest.names[author]) for author in authors]
    db.executemany("INSERT OR IGNORE INTO people (key, name) VALUES (?, ?)", names)
    meta.bump_version(db, "people")
    return described + undescribed


def _add_batch(db: sqlite3.Connection, batch: Sequence[StagedItem], last_seq: int) -> list[Memory]:
    referenced_ids = {id_ for item, support in batch for id_ in _list_referenced_ids(item, support)}
    tombstoned_ids = erasure.filter_tombstoned(db, referenced_ids)
    referenced_ids.update(item.record.quoted for item, _ in batch if item.record.quoted)
    query = f"SELECT {COLUMNS} FROM memories WHERE id {IN_LIST} AND +seq <= ?"
    existing = {
        row[0]: parse_row(row) for row in db.execute(query, (encode_list(referenced_ids), last_seq))
    }
    candidates = [
        _remove_links_to_existing(item.record, existing)
        for item, support in batch
        if item.record.memory.origin is Origin.MESSAGE
        or (
            tombstoned_ids.isdisjoint(_list_referenced_ids(item, support))
            and not _is_duplicate(item, existing)
        )
    ]
    return records.add_records(
        db, JournalCodec(), records.filter_admissible(db, candidates), time.time()
    )


def _list_referenced_ids(item: Item, claimed_support: Sequence[MemoryId]) -> list[MemoryId]:
    return [item.claimed_id, *claimed_support, *item.record.memory.sources]


def _is_duplicate(item: Item, existing: dict[MemoryId, Memory]) -> bool:
    """Return whether `existing` has the original of `item`, even if edited, or its message."""
    memory = item.record.memory
    if original := existing.get(item.claimed_id):
        return (original.event, original.author) == (memory.event, memory.author)
    message = existing.get(get_memory_id(memory.event)) if memory.event else None
    return message is not None and message.text == memory.text


def _remove_links_to_existing(
    record: MemoryRecord, existing: dict[MemoryId, Memory]
) -> MemoryRecord:
    """Remove links through which `record` could hide or erase a message in `existing`."""
    if record.quoted in existing:
        record = attrs.evolve(record, quoted=None)
    memory = record.memory
    if memory.origin is Origin.MESSAGE:
        support = tuple(id_ for id_ in memory.support if id_ not in existing)
        memory = attrs.evolve(memory, support=support) if memory.support else memory
    elif memory.event and (message := existing.get(get_memory_id(memory.event))):
        # The `support` link still erases it when that message is forgotten.
        cited = [message.id] if message.channel == memory.channel else []
        support = tuple(dict.fromkeys([*cited, *memory.support]))
        memory = attrs.evolve(memory, event=None, support=support)
    return record if memory is record.memory else attrs.evolve(record, memory=memory)
