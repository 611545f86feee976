"""The checks of free disk space and of the journal."""

import os
import shutil
import sqlite3
from pathlib import Path

from silobuzz.common.errors import OperatorError
from silobuzz.doctor.checks import Check, CheckStatus, ReportCheck
from silobuzz.domain.audience import Audience, Buckets, InBucket, get_bucket_channel
from silobuzz.journal import backup
from silobuzz.journal.database import CorruptJournal
from silobuzz.journal.migrations import load_migrations
from silobuzz.journal.queues import progress
from silobuzz.journal.tables import channels, silo_access
from silobuzz.journal.tables.rows import select_column
from silobuzz.services.answers.formatting import format_count
from silobuzz.settings.model import Settings
from silobuzz.stores.registry import get_active_policy

_FREE_BYTES_MIN = 20 * 2**20
_FREE_BYTES_WARNING = 500 * 2**20


def check_disk(settings: Settings, report_check: ReportCheck) -> None:
    report_check(_check_free_space(settings.silobuzz_data_dir.resolve()))
    try:
        report_check(_check_journal(settings.journal_path, settings.buckets))
    except (OperatorError, OSError) as error:
        report_check(Check("journal", CheckStatus.BROKEN, str(error)))


def _check_free_space(data_directory: Path) -> Check:
    directory = next(
        path for path in (data_directory, *data_directory.parents) if os.access(path, os.F_OK)
    )
    if not (directory.is_dir() and os.access(directory, os.W_OK | os.X_OK)):
        text = f"Cannot write in {directory}. Run as its owner, or change SILOBUZZ_DATA_DIR."
        return Check("disk", CheckStatus.BROKEN, text)
    free_bytes = shutil.disk_usage(directory).free
    text = f"{free_bytes // 2**20:,} MiB are free in {directory}."
    if free_bytes >= _FREE_BYTES_WARNING:
        return Check("disk", CheckStatus.OK, text)
    status = CheckStatus.BROKEN if free_bytes < _FREE_BYTES_MIN else CheckStatus.WARNING
    return Check("disk", status, f"Only {text} Make room: on a full disk the agent only waits.")


def _check_journal(path: Path, buckets: Buckets) -> Check:
    if not (path.exists() and path.stat().st_size):
        return Check("journal", CheckStatus.SKIPPED, "There is none yet. `silobuzz run` makes it.")
    if corruption := backup.find_corruption(path):
        raise CorruptJournal(path, corruption)
    with backup.open_read_only(path) as db:
        version, latest_version = (
            select_column(db, "PRAGMA user_version")[0],
            len(load_migrations()),
        )
        if version > latest_version:
            raise OperatorError(f"{path} was written by a newer silobuzz. Upgrade silobuzz.")
        if version < latest_version:
            return Check(
                "journal", CheckStatus.OK, "It is sound, and is upgraded at the next start."
            )
        if dead_letters := progress.list_dead_letters(db):
            count_text = format_count(len(dead_letters), "dead letter")
            text = f"It has {count_text}. See `silobuzz retry --list`."
            return Check("journal", CheckStatus.WARNING, text)
        if warnings := _list_silo_restrictions(db, buckets):
            return Check("journal", CheckStatus.WARNING, " ".join(warnings))
        memory_count = format_count(backup.count_memories(db), "memory", "memories")
    return Check("journal", CheckStatus.OK, f"It is sound, and holds {memory_count}.")


def _list_silo_restrictions(db: sqlite3.Connection, buckets: Buckets) -> list[str]:
    policy = get_active_policy(db)
    if not (policy and policy.composes_prose):
        return []
    audience, warnings = Audience(channels.get_channels(db), buckets), []
    for bucket in buckets.list_configured():
        readable = audience.get_readable_channels(InBucket(bucket))
        restriction = silo_access.get_restriction(db, audience, policy.name, bucket, readable)
        if restriction and get_bucket_channel(bucket) not in audience.get_private_bucket_channels():
            warnings.append(f"Bucket {bucket}: {restriction.value}")
    return warnings
