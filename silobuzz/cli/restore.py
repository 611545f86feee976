"""`silobuzz restore`."""

import sqlite3
import time
from pathlib import Path

import click
import trio

from silobuzz.app import directory_lock
from silobuzz.cli.operating import build_operator_writer, open_existing_journal
from silobuzz.cli.output import json_option, print_report, show_progress
from silobuzz.common.errors import OperatorError
from silobuzz.journal import backup
from silobuzz.journal.database import Journal
from silobuzz.services.answers.formatting import format_count
from silobuzz.services.answers.recall import RecallService
from silobuzz.services.ingest.indexing import MemoryIndexer
from silobuzz.services.lifecycle import restore, retention
from silobuzz.settings import model
from silobuzz.settings.model import Settings
from silobuzz.transports.codec import JournalCodec


@click.command("restore")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@json_option
def command(file: Path, as_json: bool) -> None:
    """Bring back what a backup holds, less what has been forgotten."""
    settings = model.load_settings()
    with restore.open_backup(file) as backup_db:
        if restore.is_intact(settings.journal_path):
            _merge_backup(settings, backup_db, as_json)
        else:
            _replace_journal(settings, backup_db, as_json)


def _merge_backup(settings: Settings, backup_db: sqlite3.Connection, as_json: bool) -> None:
    with open_existing_journal(settings) as journal:
        with show_progress("Restoring", backup.count_memories(backup_db)) as advance:
            memory_count = trio.run(
                restore.merge_backup, journal, JournalCodec(), backup_db, advance
            )
        if settings.retention_days:
            trio.run(_expire_memories, journal, settings, settings.retention_days)
    print_report(
        as_json,
        {"restored": memory_count, "replaced": False, "damaged_file": None},
        f"Restored {format_count(memory_count, 'memory', 'memories')} that the journal lacked.",
        "What has been heard since the backup is kept, and what has been forgotten stays so.",
    )


def _replace_journal(settings: Settings, backup_db: sqlite3.Connection, as_json: bool) -> None:
    path = settings.journal_path
    try:
        with directory_lock.acquire_lock(settings.silobuzz_data_dir):
            damaged_path = trio.run(restore.replace_journal, path, backup_db)
            with backup.open_read_only(path) as db:
                memory_count = backup.count_memories(db)
    except directory_lock.DirectoryLocked:
        raise OperatorError(
            f"{path} is damaged or missing, and cannot be replaced while the agent runs."
            " Stop the agent, and run this again."
        ) from None
    print_report(
        as_json,
        {
            "restored": memory_count,
            "replaced": True,
            "damaged_file": damaged_path and str(damaged_path),
        },
        f"Restored the journal, with {format_count(memory_count, 'memory', 'memories')}.",
        f"The damaged one is now {damaged_path}. Since nothing can be erased from it, it is"
        " deleted when the agent starts or a memory is forgotten. To keep it, move it elsewhere."
        if damaged_path
        else "",
        "Start the agent: it reads from the workspace what has happened since the backup.",
        "No grant is restored, since it may have been revoked: issue those that are needed again.",
    )


async def _expire_memories(journal: Journal, settings: model.Settings, days: int) -> None:
    """Label what was restored, since only talk expires, and then apply the retention period."""
    service = RecallService(journal, build_operator_writer(journal, settings))
    indexer = MemoryIndexer(journal, service.search, service.memory_writer)
    while await indexer.index_batch():
        pass
    await retention.expire_memories(service, days, time.time())
