"""Restores a backup, except for what has been forgotten, revoked or denied since.

An intact journal is never replaced: the missing memories are merged into it, so its cursors,
answers and grants are unchanged and a running agent is unaffected. A missing or corrupt one is.
"""

import contextlib
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import attrs

from silobuzz.common.errors import OperatorError
from silobuzz.common.files import write_atomically
from silobuzz.domain.channels import MembershipStatus
from silobuzz.domain.memory import Memory, Origin
from silobuzz.domain.transport import EventCodec
from silobuzz.journal import backup, deletion_log, file_scrub
from silobuzz.journal.database import Journal
from silobuzz.journal.deletion_log import DeletionLog
from silobuzz.journal.long_jobs import write_and_yield
from silobuzz.journal.migrations import load_migrations, migrate_schema
from silobuzz.journal.tables import (
    channels,
    console_credentials,
    feedback,
    imported_entities,
    meta,
    rows,
    topic_rules,
)
from silobuzz.journal.tables.amendments import mask_edits
from silobuzz.journal.tables.rows import IN_LIST, encode_list, select_column
from silobuzz.services.feedback import transfer
from silobuzz.services.lifecycle import records
from silobuzz.services.lifecycle.records import MemoryRecord
from silobuzz.services.lifecycle.scrubber import rename_damaged_journal, scrub_files

_OUTBOX_COLUMNS = "store, bucket, channel, subject, payload, state, remote_id, queued_at"


@contextlib.contextmanager
def open_backup(path: Path) -> Iterator[sqlite3.Connection]:
    if corruption := backup.find_corruption(path):
        suggestion = " For an export, use `silobuzz import`." if path.suffix == ".silo" else ""
        raise OperatorError(
            f"{path} is damaged, or is no backup ({corruption}). Nothing was changed.{suggestion}"
        )
    with backup.open_read_only(path) as backup_db:
        version = select_column(backup_db, "PRAGMA user_version")[0]
        if version > len(load_migrations()):
            raise OperatorError(f"{path} was made by a newer silobuzz. Upgrade silobuzz.")
        if not (
            version
            and select_column(backup_db, "SELECT 1 FROM sqlite_schema WHERE name = 'tombstones'")
        ):
            raise OperatorError(f"{path} is not a backup made by silobuzz. Nothing was changed.")
        yield backup_db


def is_intact(journal_path: Path) -> bool:
    exists = journal_path.exists() and journal_path.stat().st_size > 0
    return exists and not backup.find_corruption(journal_path)


async def merge_backup(
    journal: Journal,
    codec: EventCodec,
    backup_db: sqlite3.Connection,
    report_progress: Callable[[int], None],
) -> int:
    """Return how many memories were restored. Safe to interrupt, and to repeat."""
    with _open_in_current_format(backup_db) as current_db:
        return await _merge_database(journal, codec, current_db, report_progress)


@contextlib.contextmanager
def _open_in_current_format(backup_db: sqlite3.Connection) -> Iterator[sqlite3.Connection]:
    """Yield `backup_db`, or a migrated copy in an unlinked file if its format is older."""
    if select_column(backup_db, "PRAGMA user_version") == [len(load_migrations())]:
        yield backup_db
        return
    with contextlib.closing(
        sqlite3.connect("", isolation_level=None, check_same_thread=False)
    ) as copy:
        try:
            backup_db.backup(copy)
            migrate_schema(copy)
        except sqlite3.OperationalError as error:
            raise OperatorError(
                f"Cannot convert the backup to the current format ({error})."
                " That needs room for a copy in SQLITE_TMPDIR. Nothing was changed."
            ) from None
        yield copy


async def _merge_database(
    journal: Journal,
    codec: EventCodec,
    backup_db: sqlite3.Connection,
    report_progress: Callable[[int], None],
) -> int:
    await deletion_log.sync_file(journal)
    await deletion_log.apply_deletions(journal, deletion_log.read_from_journal(backup_db))
    await journal.write(_merge_workspace, backup_db)
    added_count = 0
    for page in records.iterate_pages(backup_db):
        if await journal.read(records.filter_admissible, page):
            added_count += await write_and_yield(journal, _restore_page, codec, backup_db, page)
        report_progress(len(page))
    await journal.write(_merge_topics, backup_db)
    await journal.write(_merge_feedback, backup_db)
    await deletion_log.sync_file(journal)
    await scrub_files(journal)
    return added_count


async def replace_journal(journal_path: Path, backup_db: sqlite3.Connection) -> Path | None:
    """Replace `journal_path` with `backup_db`. Return the new path of a corrupt journal, if any.

    The caller holds the directory lock. Deletions are applied to the copy before it is renamed.
    """
    deletion_logs = deletion_log.read_from_file(journal_path), _salvage_deletion_log(journal_path)
    with write_atomically(journal_path) as temporary_path:
        backup.copy_database(backup_db, temporary_path)
        with Journal(temporary_path) as journal:
            await journal.write(_reset_stale_state)
            for forgotten in deletion_logs:
                await deletion_log.apply_deletions(journal, forgotten)
            await scrub_files(journal)
            # A message newer than the backup may be deleted in chat and never be read again, so
            # the corrupt journal must not wait for an erasure: the agent's start deletes it.
            await journal.write(file_scrub.request_scrub)
        return rename_damaged_journal(journal_path)


def _salvage_deletion_log(journal_path: Path) -> DeletionLog:
    """Return the deletions in a corrupt journal, if their tables are still readable."""
    try:
        with backup.open_read_only(journal_path) as db:
            return deletion_log.read_from_journal(db)
    except sqlite3.DatabaseError:
        return DeletionLog()


def _reset_stale_state(db: sqlite3.Connection) -> None:
    """Reset the state that may have changed since the backup was made."""
    db.execute("DELETE FROM grants")  # The record of a revocation may be lost with the journal.
    console_credentials.delete_all(db)
    # These may have been delivered since, so the store is searched before they are sent.
    db.execute("UPDATE copies SET state = 'attempting' WHERE state = 'pending'")


def _merge_workspace(db: sqlite3.Connection, backup_db: sqlite3.Connection) -> None:
    known = channels.get_channels(db)
    for channel in channels.get_channels(backup_db).values():
        if existing := known.get(channel.id):
            # A rebuilt journal has only today's name, and the bucket may be mapped by a former one.
            names = dict.fromkeys([*channel.former_names, channel.name, *existing.former_names])
            former = tuple(name for name in names if name not in (existing.name, ""))
            channels.save_channel(db, attrs.evolve(existing, former_names=former))
        else:
            # Only the transport can confirm that the agent is still a member.
            membership = (
                MembershipStatus.LEFT
                if channel.membership is MembershipStatus.JOINED
                else channel.membership
            )
            channels.save_channel(db, attrs.evolve(channel, membership=membership))
    people = backup_db.execute("SELECT key, name, owner, is_agent, profile_at FROM people")
    db.executemany("INSERT OR IGNORE INTO people VALUES (?, ?, ?, ?, ?)", people)
    meta.bump_version(db, "people")
    if (
        meta.get_value(db, meta.FIRST_START) is None
    ):  # No agent has run here to say which store it uses.
        meta.set_value(db, meta.STORE_IN_USE, meta.get_value(backup_db, meta.STORE_IN_USE))


def _merge_topics(db: sqlite3.Connection, backup_db: sqlite3.Connection) -> None:
    topic_rules.add_rules(db, topic_rules.select_rules(backup_db, "TRUE"))
    entities = imported_entities.list_entities(
        backup_db, select_column(backup_db, "SELECT DISTINCT channel FROM memories")
    )
    imported_entities.add_entities(db, entities)
    links = imported_entities.list_links(backup_db, (entity.id for entity in entities))
    imported_entities.add_relationships(db, links)


def _merge_feedback(db: sqlite3.Connection, backup_db: sqlite3.Connection) -> None:
    now, channel_ids = time.time(), channels.get_channels(backup_db)
    transfer.add_records(db, transfer.list_records(backup_db, channel_ids), now)
    # A question may repeat a memory that has been forgotten since the backup.
    forgotten = rows.load_memories(backup_db, select_column(db, "SELECT id FROM tombstones"))
    feedback.blank_matching_questions(db, forgotten)


def _restore_page(
    db: sqlite3.Connection,
    codec: EventCodec,
    backup_db: sqlite3.Connection,
    page: Sequence[MemoryRecord],
) -> int:
    admissible = [
        r for r in records.filter_admissible(db, page) if not _is_outdated(db, backup_db, r.memory)
    ]
    ids = encode_list(record.memory.id for record in admissible)
    # Before the memories, since adding one applies the edits and deletions that are on record.
    amendments = backup_db.execute(f"SELECT * FROM amendments WHERE target {IN_LIST}", (ids,))
    db.executemany("INSERT OR IGNORE INTO amendments VALUES (?, ?, ?, ?, ?, ?, ?)", amendments)
    mask_edits(db, codec, f"target {IN_LIST}", ids)
    _restore_outbox_entries(db, backup_db, ids)
    return len(records.add_records(db, codec, admissible, time.time()))


def _is_outdated(db: sqlite3.Connection, backup_db: sqlite3.Connection, memory: Memory) -> bool:
    """Return whether `memory` derives from a message that was edited after the backup."""
    if memory.origin is Origin.MESSAGE:
        return False
    backup_texts = {
        source.id: source.text for source in rows.load_memories(backup_db, memory.sources[1:])
    }
    return any(
        source.text != backup_texts[source.id] for source in rows.load_memories(db, backup_texts)
    )


def _restore_outbox_entries(
    db: sqlite3.Connection, backup_db: sqlite3.Connection, ids: str
) -> None:
    """Copy the delivered entries of `ids`, so that forgetting them also purges the store."""
    delivered = backup_db.execute(
        f"SELECT source, {_OUTBOX_COLUMNS} FROM copy_sources JOIN copies ON seq = copy"
        f" WHERE source {IN_LIST} AND state IN ('done', 'held') AND NOT to_erase",
        (ids,),
    )
    for source, *row in delivered:
        store, bucket, channel, subject = row[:4]
        db.execute(f"INSERT OR IGNORE INTO copies ({_OUTBOX_COLUMNS}) VALUES (?{', ?' * 7})", row)
        db.execute(
            "INSERT OR IGNORE INTO copy_sources SELECT ?, seq FROM copies"
            " WHERE store = ? AND subject = ? AND NOT to_erase",
            (source, store, subject),
        )
        db.execute("INSERT OR IGNORE INTO silo_writers VALUES (?, ?, ?)", (store, bucket, channel))
