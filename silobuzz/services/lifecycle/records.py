"""Memories with their related rows, for transfer between journals."""

import sqlite3
from collections.abc import Collection, Iterator, Sequence

import attrs

from silobuzz.domain.documents import get_document_type
from silobuzz.domain.ids import ChannelId
from silobuzz.domain.memory import Kind, Memory, MemoryId, Origin
from silobuzz.domain.reactions import Reaction
from silobuzz.domain.transport import EventCodec
from silobuzz.journal import erasure
from silobuzz.journal.long_jobs import split_batches
from silobuzz.journal.tables import documents, marks, reactions, rows
from silobuzz.journal.tables.marks import Mark, MarkAction
from silobuzz.journal.tables.memories import MemoryEntry
from silobuzz.journal.tables.rows import COLUMNS, IN_LIST, encode_list, parse_row, select_column
from silobuzz.services.ingest.memory_writer import MemoryWriter
from silobuzz.services.ingest.reactions import is_admissible
from silobuzz.services.lifecycle.text_upgrade import upgrade_memory

CANVAS = "canvas"
"""The credit of a channel's canvas."""

# An override or a `quoted` link is included only if the memory that it refers to is.
_PAGE_QUERY = f"""
    SELECT {COLUMNS}, seq, proof, id IN closed_items,
        old IS NOT NULL AND (new IS NULL OR EXISTS (
            SELECT 1 FROM memories n
            WHERE n.id = new AND (?1 IS NULL OR +n.channel IN (SELECT value FROM json_each(?1)))
        )),
        new,
        (
            SELECT q.id FROM rejoinders JOIN memories q ON q.id = quoted
            WHERE reply = memories.id
                AND (?1 IS NULL OR +q.channel IN (SELECT value FROM json_each(?1)))
        ),
        (SELECT reopened_at FROM reopened_items WHERE reopened_items.id = memories.id)
    FROM memories LEFT JOIN rulings ON old = id
    WHERE seq > ?2 AND (?1 IS NULL OR +channel IN (SELECT value FROM json_each(?1)))
    ORDER BY seq
"""


@attrs.frozen
class Override:
    replaced_by: MemoryId | None
    """None if a user marked the memory as still current."""


@attrs.frozen
class MemoryRecord:
    memory: Memory
    proof: bytes | None = None
    is_closed: bool = False
    override: Override | None = None
    quoted: MemoryId | None = None
    """For a reply to an answer, such as a correction: the answer's first citation."""
    reopened_at: int | None = None
    reactions: Sequence[Reaction] = ()
    original_kind: Kind | None = None
    """The kind that it had before a reaction changed it."""


def read_page(
    db: sqlite3.Connection, channels: Collection[ChannelId] | None, after: int
) -> dict[int, MemoryRecord]:
    """Return the batch after the `seq` `after`, from `channels`, or from all if that is None."""
    page = db.execute(_PAGE_QUERY, (None if channels is None else encode_list(channels), after))
    first_batch: Sequence[tuple[int, MemoryRecord]] = next(
        split_batches(map(_parse_record, page), lambda pair: len(pair[1].memory.text)), []
    )
    page.close()
    ids = [record.memory.id for _, record in first_batch]
    by_target, original_kinds = (
        reactions.load_reactions(db, ids),
        reactions.get_original_kinds(db, ids),
    )
    return {
        seq: attrs.evolve(
            record,
            reactions=by_target.get(record.memory.id, ()),
            original_kind=original_kinds.get(record.memory.id),
        )
        for seq, record in first_batch
    }


def iterate_pages(db: sqlite3.Connection) -> Iterator[list[MemoryRecord]]:
    after = 0
    while page := read_page(db, None, after):
        yield list(page.values())
        after = max(page)


def upgrade_record(codec: EventCodec, record: MemoryRecord) -> MemoryRecord:
    """Return `record`, which an earlier release may have stored, with this release's masking."""
    memory, proof = upgrade_memory(codec, record.memory, record.proof)
    return attrs.evolve(record, memory=memory, proof=proof)


def filter_admissible(
    db: sqlite3.Connection, records: Sequence[MemoryRecord]
) -> list[MemoryRecord]:
    """Return the `records` that the journal lacks and has neither forgotten nor superseded."""
    ids = encode_list(record.memory.id for record in records)
    present = set(select_column(db, f"SELECT id FROM memories WHERE id {IN_LIST}", ids))
    missing = [r for r in records if r.memory.id not in present and not _is_outdated_canvas(db, r)]
    tombstoned = erasure.filter_tombstoned(
        db, [source for record in missing for source in record.memory.support]
    )
    missing = [
        _remove_agreement(r) if tombstoned.intersection(r.memory.support) else r for r in missing
    ]
    allowed = {
        memory.id for memory in erasure.filter_allowed_memories(db, [r.memory for r in missing])
    }
    return [record for record in missing if record.memory.id in allowed]


def add_records(
    db: sqlite3.Connection, codec: EventCodec, records: Sequence[MemoryRecord], now: float
) -> list[Memory]:
    """Add admissible records. They are not replicated, and override no other memory."""
    records = [upgrade_record(codec, r) for r in records if _register_document(db, codec, r)]
    added = MemoryWriter(codec=codec).add_memories(
        db, [MemoryEntry(record.memory, proof=record.proof) for record in records], now
    )
    new = {memory.id for memory in added}
    for record in (record for record in records if record.memory.id in new):
        marks.merge_marks(db, _list_marks(record))
        _add_reactions(db, record)
        if record.quoted and not erasure.filter_tombstoned(db, [record.quoted]):
            link = record.memory.id, record.quoted
            db.execute("INSERT OR IGNORE INTO rejoinders VALUES (?, ?)", link)
    return added


def _add_reactions(db: sqlite3.Connection, record: MemoryRecord) -> None:
    """The Indexer then restores `original_kind` if the reaction that changed it is missing."""
    memory = record.memory
    for reaction in record.reactions:
        # Removing a reaction erases its id, so a package must not give it a memory's.
        is_memory = bool(rows.load_memories(db, [MemoryId(reaction.id)]))
        if not is_memory and is_admissible(db, reaction, memory.id, memory.channel):
            reactions.add_reaction(db, reaction, memory.id, memory.channel)
    if record.original_kind and rows.load_memories(db, [memory.id]):
        reactions.record_promotion(db, memory.id, record.original_kind)


def _list_marks(record: MemoryRecord) -> Iterator[Mark]:
    memory_id = record.memory.id
    if record.is_closed:
        yield Mark(memory_id, MarkAction.DONE, record.reopened_at or 0)
    elif record.reopened_at:
        yield Mark(memory_id, MarkAction.REOPEN, record.reopened_at)
    if override := record.override:
        action = MarkAction.REPLACE if override.replaced_by else MarkAction.KEEP
        yield Mark(memory_id, action, 0, override.replaced_by)


def _register_document(db: sqlite3.Connection, codec: EventCodec, record: MemoryRecord) -> bool:
    """Store the header of `record` if it is a document. Return False if another version is known.

    The cursors are rewound, so that the transport finds what has changed it since.
    """
    memory, proof = record.memory, record.proof
    if not (
        proof and get_document_type(memory) and (header := codec.get_document_header(proof, memory))
    ):
        return True
    if any(row.header.id != header.id for row in documents.list_versions(db, header.address)[:1]):
        return False
    documents.add_document(db, header, memory.channel)
    documents.rewind_cursors(db, documents.Stream, memory.created_at)
    return True


def _parse_record(row: sqlite3.Row) -> tuple[int, MemoryRecord]:
    seq, proof, is_closed, has_override, new, quoted, reopened_at = row[-7:]
    override = Override(new) if has_override else None
    return seq, MemoryRecord(parse_row(row), proof, bool(is_closed), override, quoted, reopened_at)


def _remove_agreement(record: MemoryRecord) -> MemoryRecord:
    """Return `record` as the proposal that it was before a message agreed to it."""
    memory = record.memory
    if memory.origin is not Origin.MESSAGE:
        return record
    return attrs.evolve(record, memory=attrs.evolve(memory, kind=Kind.TALK, support=()))


def _is_outdated_canvas(db: sqlite3.Connection, record: MemoryRecord) -> bool:
    query = "SELECT 1 FROM memories WHERE channel = ? AND credit = ? AND origin = ? LIMIT 1"
    memory = record.memory
    return memory.credit == CANVAS and bool(
        select_column(db, query, memory.channel, CANVAS, Origin.MESSAGE)
    )
