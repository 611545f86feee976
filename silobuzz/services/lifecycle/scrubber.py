"""Removes deleted text from every file that the agent has written or imported."""

import contextlib
import time
from pathlib import Path

import structlog
import trio

from silobuzz.common.errors import OperatorError
from silobuzz.common.files import remove_stale_temporary_files
from silobuzz.journal import file_scrub
from silobuzz.journal.database import Journal
from silobuzz.journal.tables import meta

log = structlog.get_logger()

_DAMAGED_SUFFIX = ".damaged-"
_READER_WAIT_SECONDS = 0.5
_CONFIRMATION_TIMEOUT_SECONDS = 10


async def scrub_files(journal: Journal) -> bool:
    """Run a pending scrub, and return whether there was one. Safe to cancel anywhere."""
    await journal.finish_erasures()
    request_token = await journal.read_inline(file_scrub.get_request_token)
    if request_token is None:
        return False
    await trio.to_thread.run_sync(remove_stale_temporary_files, journal.path.parent)
    await trio.to_thread.run_sync(_delete_damaged_journals, journal.path)
    if prototype_path := await journal.read_inline(meta.get_value, meta.PROTOTYPE_PATH):
        await _scrub_prototype_file(journal, Path(prototype_path))
    while not await journal.truncate_wal():  # noqa: ASYNC110 - The reader may be another process.
        await trio.sleep(_READER_WAIT_SECONDS)
    await journal.write(file_scrub.complete_scrub, request_token)
    return True


async def scrub_before_confirming(journal: Journal) -> None:
    """Run `scrub_files` for a caller who waits. After a timeout, the StoreWriter finishes it."""
    with trio.move_on_after(_CONFIRMATION_TIMEOUT_SECONDS):
        await scrub_files(journal)


def rename_damaged_journal(journal_path: Path) -> Path | None:
    """Return the new path, which the next scrub deletes, or None if there is no journal."""
    damaged_path = Path(f"{journal_path}{_DAMAGED_SUFFIX}{time.time_ns() // 10**6}")
    for suffix in ("", "-wal", "-shm"):
        with contextlib.suppress(FileNotFoundError):
            Path(f"{journal_path}{suffix}").rename(f"{damaged_path}{suffix}")
    return damaged_path if damaged_path.exists() else None


def _delete_damaged_journals(journal_path: Path) -> None:
    """Single rows cannot be erased from a corrupt file, so the whole file is deleted."""
    for path in journal_path.parent.glob(f"{journal_path.name}{_DAMAGED_SUFFIX}[0-9]*"):
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            log.error("Could not delete a damaged journal", path=str(path), cause=error.strerror)


async def _scrub_prototype_file(journal: Journal, path: Path) -> None:
    from silobuzz.services.lifecycle.prototype_import import remove_erased_entries

    try:
        await journal.read(remove_erased_entries, path)
    except OperatorError as error:
        log.error(
            "Could not remove forgotten entries from a file", path=str(path), cause=str(error)
        )
