"""Online backup of the journal, and read-only inspection of a database file."""

import contextlib
import errno
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path

import trio

from silobuzz.common.errors import OperatorError
from silobuzz.common.files import write_atomically
from silobuzz.journal.database import CorruptJournal, Journal
from silobuzz.journal.tables.rows import select_column

_SOURCE_ERRORS = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_IOERR_READ)
_CORRUPTION_ERRORS = ("SQLITE_CORRUPT", "SQLITE_NOTADB")


async def create_backup(journal: Journal, path: Path) -> int:
    """Write a snapshot of `journal` to the single file `path`, and return its memory count."""
    with write_atomically(path, data_directory=journal.path.parent) as temporary_path:
        return await trio.to_thread.run_sync(write_snapshot, journal, temporary_path)


def write_snapshot(journal: Journal, path: Path) -> int:
    """Copy `journal` to `path`, verify the copy, and return its memory count. This blocks."""
    journal.read_blocking(copy_database, path)
    if corruption := find_corruption(path):
        raise CorruptJournal(journal.path, corruption)
    with open_read_only(path) as db:
        return count_memories(db)


def copy_database(db: sqlite3.Connection, path: Path) -> None:
    """Copy `db` to `path`. A write failure raises OSError, so that it is not attributed to `db`."""
    try:
        with contextlib.closing(sqlite3.connect(path)) as target:
            db.backup(target)
            target.execute("PRAGMA journal_mode = DELETE")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode in _SOURCE_ERRORS:
            raise
        code = errno.ENOSPC if error.sqlite_errorcode == sqlite3.SQLITE_FULL else errno.EIO
        raise OSError(code, os.strerror(code)) from None


def count_memories(db: sqlite3.Connection) -> int:
    count: int = select_column(db, "SELECT count(*) FROM memories")[0]
    return count


@contextlib.contextmanager
def open_read_only(path: Path) -> Iterator[sqlite3.Connection]:
    # Without a WAL file there is no other connection, and a plain reader would leave one behind.
    mode = "mode=ro" if Path(f"{path}-wal").exists() else "mode=ro&immutable=1"
    uri = f"{path.resolve().as_uri()}?{mode}"
    with contextlib.closing(sqlite3.connect(uri, uri=True, check_same_thread=False)) as db:
        yield db


def find_corruption(path: Path) -> str | None:
    """Return a description of the corruption in `path`, or None. This reads the whole file."""
    try:
        with open_read_only(path) as db:
            (check_result,) = db.execute("PRAGMA quick_check(1)").fetchone()
            (page_bytes,) = db.execute("PRAGMA page_size").fetchone()
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorname.startswith(_CORRUPTION_ERRORS):
            return str(error)
        raise OperatorError(f"Cannot read {path}: {error}.") from None
    if path.stat().st_size % page_bytes:  # SQLite reads the rest of a truncated page as zeros.
        return "the file is cut short"
    return None if check_result == "ok" else str(check_result.splitlines()[-1])
