"""Gives the text that an earlier release stored this release's masking and attachment names.

The scan runs in batches in `seq` order, and its cursor is in `meta`, so a restart continues it.
"""

import sqlite3
import time

import attrs

from silobuzz.domain.memory import Memory, MemoryId
from silobuzz.domain.transport import EventCodec
from silobuzz.journal import file_scrub
from silobuzz.journal.database import Journal
from silobuzz.journal.long_jobs import split_batches, write_and_yield
from silobuzz.journal.queues import replies
from silobuzz.journal.tables import meta, proofs, rows
from silobuzz.journal.tables.amendments import mask_edits
from silobuzz.nlp.text.secret_replies import parse_prompt
from silobuzz.nlp.text.secrets import MASK, MASKING_VERSION, mask_secrets
from silobuzz.services.ingest.memory_writer import MemoryWriter

_VERSION_KEY = "masking version"
_CURSOR_KEY = "text upgraded through"
_STARTED_AT_KEY = "text upgrade started at"
_TEXT_COLUMNS = (
    ("proposals", "text"),
    ("requests", "argument"),
    ("feedback", "question"),
    ("subscriptions", "topic"),
)


def start_if_outdated(db: sqlite3.Connection, now: float) -> None:
    """Start a scan unless the journal has `MASKING_VERSION`."""
    if meta.get_value(db, _VERSION_KEY) != MASKING_VERSION:
        meta.set_value(db, _VERSION_KEY, MASKING_VERSION)
        meta.set_value(db, _STARTED_AT_KEY, now)
        meta.set_value(db, _CURSOR_KEY, 0)


def is_pending(db: sqlite3.Connection) -> bool:
    return meta.get_value(db, _CURSOR_KEY) is not None


def upgrade_memory(
    codec: EventCodec, memory: Memory, proof: bytes | None
) -> tuple[Memory, bytes | None]:
    """Return `memory` and its `proof` as this release would have stored them."""
    if proof:
        text, proof = codec.upgrade_message(proof, memory)
    else:
        text = mask_secrets(memory.text)
    return (memory if text == memory.text else attrs.evolve(memory, text=text)), proof


async def upgrade_texts(journal: Journal, memory_writer: MemoryWriter) -> bool:
    """Scan to the last memory, and return whether the upgrade is complete. Safe to cancel.

    It is not complete while the inbox holds events that the earlier release masked.
    """
    while await journal.read_inline(is_pending):
        last_seq, ids = await journal.read(_find_outdated, memory_writer.codec)
        if last_seq is None:
            return await journal.write(_complete_upgrade, memory_writer)
        await write_and_yield(journal, _upgrade_batch, memory_writer, ids, last_seq)
    return True


def _find_outdated(db: sqlite3.Connection, codec: EventCodec) -> tuple[int | None, list[MemoryId]]:
    """Return the last `seq` of the next batch, or None at the end, and its outdated memories."""
    found = db.execute(
        f"SELECT {rows.COLUMNS}, proof, seq FROM memories WHERE seq > ? ORDER BY seq",
        (meta.get_value(db, _CURSOR_KEY),),
    )
    batch = next(split_batches(found, lambda row: len(row[2])), None)
    found.close()
    if not batch:
        return None, []
    stored = ((rows.parse_row(row), row[-2]) for row in batch)
    return batch[-1][-1], [
        memory.id
        for memory, proof in stored
        if upgrade_memory(codec, memory, proof) != (memory, proof) or parse_prompt(memory.text)
    ]


def _upgrade_batch(
    db: sqlite3.Connection, memory_writer: MemoryWriter, ids: list[MemoryId], last_seq: int
) -> None:
    now = time.time()
    for memory_id in ids:
        # Masking an earlier one may have deleted it.
        for memory in rows.load_memories(db, [memory_id]):
            upgraded, proof = upgrade_memory(
                memory_writer.codec, memory, proofs.load_proof(db, memory_id)
            )
            if proof:
                proofs.save_proof(db, memory_id, proof)
            if upgraded.text.count(MASK) > memory.text.count(MASK):
                mask_edits(db, memory_writer.codec, "target = ?", memory_id)
                memory_writer.mask_memory(db, upgraded, now)
            elif upgraded != memory:
                memory_writer.relabel_memory(db, upgraded, now)
            memory_writer.mask_password_replies(db, [upgraded], now)
            file_scrub.request_scrub(db)
    meta.set_value(db, _CURSOR_KEY, last_seq)


def _complete_upgrade(db: sqlite3.Connection, memory_writer: MemoryWriter) -> bool:
    """Mask the text outside `memories`. Return False if there is, or may be, more to scan."""
    if rows.select_column(
        db,
        "SELECT 1 FROM inbox WHERE heard_at < ? AND error IS NULL"
        " UNION ALL SELECT 1 FROM memories WHERE seq > ? LIMIT 1",
        *(meta.get_value(db, _STARTED_AT_KEY), meta.get_value(db, _CURSOR_KEY)),
    ):
        return False
    edited_ids = mask_edits(db, memory_writer.codec, "TRUE")
    memory_writer.reconcile_messages(db, edited_ids, time.time())
    # An answer's heading repeats the topic of its request.
    topics = db.execute("SELECT id, topic FROM requests WHERE topic != ''").fetchall()
    if request_ids := [id_ for id_, topic in topics if mask_secrets(topic) != topic]:
        replies.retract_answers_to(db, request_ids)
        file_scrub.request_scrub(db)
    for table, column in _TEXT_COLUMNS:
        for text in rows.select_column(db, f"SELECT DISTINCT {column} FROM {table}"):
            if (masked := mask_secrets(text)) != text:
                db.execute(f"UPDATE {table} SET {column} = ? WHERE {column} = ?", (masked, text))
                file_scrub.request_scrub(db)
    meta.set_value(db, _CURSOR_KEY, None)
    return True
