"""The SQLite file, and the only two ways to use it: one whole transaction a call, in a thread.

The other modules of this package are plain functions of a connection. They never commit.
No read sees the rows of a batched erasure, unless `read_policy` allows it.
"""

import contextlib
import functools
import os
import sqlite3
import time
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from typing import Concatenate, Self

import structlog
import tenacity
import trio

from silobuzz.common.errors import OperatorError, Outage
from silobuzz.journal import erasure, file_scrub
from silobuzz.journal.caching_connection import CachingConnection
from silobuzz.journal.inference_cache import evict_outdated_entries
from silobuzz.journal.long_jobs import PAUSE_SECONDS
from silobuzz.journal.memory_cache import evict_changed_memories
from silobuzz.journal.migrations import migrate_schema
from silobuzz.journal.read_policy import ALLOWS_PENDING_ERASURES
from silobuzz.journal.tables.search_entries import mark_outdated_entries

log = structlog.get_logger()

_READERS_MAX = 3
_WRITER_CACHE_KIB = 8192
_WAL_PAGES = 4000
_BUSY_TIMEOUT_SECONDS = 5
_TRANSIENT_ERRORS = {sqlite3.SQLITE_BUSY, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR}
_ACCESS_ERRORS = {sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_PERM}
_CORRUPTION_ERRORS = {sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB}


class CorruptJournal(OperatorError):
    def __init__(self, path: Path, cause: object) -> None:
        super().__init__(
            f"{path} is damaged ({cause}) and was left untouched. "
            "Run `silobuzz restore BACKUP`, or move it away to rebuild memory from the chat."
        )


class _ErasurePending(Exception):
    """The snapshot has rows that are forgotten and not yet removed."""


class Journal:
    """One writer and a few readers on a database that other processes may use too."""

    def __init__(self, path: Path) -> None:
        self.path = path
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Closing any descriptor of the file would drop this process's SQLite locks on it.
        with contextlib.suppress(FileExistsError):
            os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
        with self._translate_errors():
            self._writer = open_connection(path)
            self._writer.execute(f"PRAGMA cache_size = -{_WRITER_CACHE_KIB}")
            self._writer.execute(f"PRAGMA wal_autocheckpoint = {_WAL_PAGES}")
            migrate_schema(self._writer)
            mark_outdated_entries(self._writer)
        self._write_lock = trio.Lock()
        self._erasure_lock = trio.Lock()
        self._read_limiter = trio.CapacityLimiter(_READERS_MAX)
        self._idle_readers: list[CachingConnection] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for connection in (*self._idle_readers, self._writer):
            connection.close()

    @property
    def is_writing(self) -> bool:
        return self._write_lock.locked()

    async def wait_for_writes(self) -> None:
        """Wait until every running or queued write has finished."""
        async with self._write_lock:
            pass

    async def write[**P, T](
        self,
        operation: Callable[Concatenate[sqlite3.Connection, P], T],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        """Commit `operation` atomically, even if cancelled. Retry while the disk is full."""
        return await self._run_write(
            functools.partial(self.write_blocking, operation, *args, **kwargs)
        )

    async def write_redoable[**P, T](
        self,
        operation: Callable[Concatenate[sqlite3.Connection, P], T],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        """Commit an idempotent `operation` whose work stays pending until it commits.

        It skips the fsync: the next `write` does that for both. A power failure in between leaves
        the work pending.
        """

        def write_without_fsync() -> T:
            self._writer.execute("PRAGMA synchronous = NORMAL")
            try:
                return self.write_blocking(operation, *args, **kwargs)
            finally:
                self._writer.execute("PRAGMA synchronous = FULL")

        return await self._run_write(write_without_fsync)

    async def _run_write[T](self, job: Callable[[], T]) -> T:
        async with self._write_lock:
            try:
                return await trio.to_thread.run_sync(job)
            except Outage:  # Setting up a retry costs more than most transactions.
                return await _retry_outages(job)

    async def read[**P, T](
        self,
        operation: Callable[Concatenate[sqlite3.Connection, P], T],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        """Run `operation` on one snapshot, without waiting for the writer."""
        job = functools.partial(self._read_snapshot, lambda db: operation(db, *args, **kwargs))
        while True:
            try:
                return await trio.to_thread.run_sync(job, limiter=self._read_limiter)
            except _ErasurePending:
                await self.finish_erasures()

    async def read_inline[**P, T](
        self,
        operation: Callable[Concatenate[sqlite3.Connection, P], T],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        """Run `operation` on the event loop. For indexed reads that cost less than a thread hop."""
        await trio.lowlevel.checkpoint()
        while True:
            try:
                return self._read_snapshot(lambda db: operation(db, *args, **kwargs))
            except _ErasurePending:
                await self.finish_erasures()

    async def finish_erasures(
        self, wait_for_turn: Callable[[], Awaitable[None]] = trio.lowlevel.checkpoint
    ) -> None:
        """Run a batched erasure to its end, since no agent may be running. Safe to cancel.

        A background caller passes `wait_for_turn`, which is awaited before each batch.
        """
        with ALLOWS_PENDING_ERASURES.set(True):
            while self._read_snapshot(file_scrub.has_pending_erasures):
                await wait_for_turn()
                async with self._erasure_lock:
                    await self.write_redoable(erasure.erase_pending_batch, time.time())
                    await trio.sleep(PAUSE_SECONDS)

    def write_blocking[**P, T](
        self,
        operation: Callable[Concatenate[sqlite3.Connection, P], T],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        with self._translate_errors(), self._writer:
            self._writer.execute("BEGIN IMMEDIATE")
            result = operation(self._writer, *args, **kwargs)
            self._evict_caches()
            return result

    def read_blocking[**P, T](
        self,
        operation: Callable[Concatenate[sqlite3.Connection, P], T],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        while True:
            try:
                return self._read_snapshot(lambda db: operation(db, *args, **kwargs))
            except _ErasurePending:
                with Journal(self.path) as journal:  # Another thread may be using `_writer`.
                    journal.write_blocking(erasure.erase_pending_batch, time.time())
                time.sleep(PAUSE_SECONDS)

    def _read_snapshot[T](self, operation: Callable[[sqlite3.Connection], T]) -> T:
        with self._translate_errors(), self._acquire_reader() as reader, reader:
            reader.execute("BEGIN")
            if not ALLOWS_PENDING_ERASURES.get() and file_scrub.has_pending_erasures(reader):
                raise _ErasurePending
            return operation(reader)

    async def truncate_wal(self) -> bool:
        """Truncate the WAL, which retains deleted text. Return False if a reader prevents it."""
        async with self._write_lock:
            return await trio.to_thread.run_sync(self._truncate_wal_blocking)

    def _truncate_wal_blocking(self) -> bool:
        with self._translate_errors():
            # The checkpoint blocks every write while it waits, so its timeout is short.
            self._writer.execute("PRAGMA busy_timeout = 200")
            try:
                return not self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
            finally:
                self._writer.execute(f"PRAGMA busy_timeout = {_BUSY_TIMEOUT_SECONDS * 1000}")

    async def get_data_version(self) -> int:
        """Return a number that changes whenever another process commits."""
        async with self._write_lock:
            self._evict_caches()  # That commit may have been an erasure.
            return int(self._writer.execute("PRAGMA data_version").fetchone()[0])

    def _evict_caches(self) -> None:
        evict_outdated_entries(self._writer)
        evict_changed_memories(self._writer)

    @contextlib.contextmanager
    def _acquire_reader(self) -> Iterator[sqlite3.Connection]:
        try:
            reader = self._idle_readers.pop()
        except IndexError:
            reader = open_connection(self.path)
            reader.read_cache = self._writer.read_cache
        try:
            yield reader
        finally:
            self._idle_readers.append(reader)

    @contextlib.contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code in _CORRUPTION_ERRORS:
                raise CorruptJournal(self.path, error) from error
            if code in _ACCESS_ERRORS:
                raise OperatorError(
                    f"Cannot use {self.path}: {error}. SQLite needs write access to the file and"
                    " its directory, even to read. Run as their owner, on a writable file system."
                ) from error
            if code in _TRANSIENT_ERRORS:
                raise Outage(f"cannot use {self.path}: {error}") from error
            raise


def open_connection(path: Path) -> CachingConnection:
    db = sqlite3.connect(
        path,
        timeout=_BUSY_TIMEOUT_SECONDS,
        isolation_level=None,
        check_same_thread=False,
        factory=CachingConnection,
    )
    db.read_cache = {}
    db.executescript("""
        PRAGMA journal_mode = WAL;
        PRAGMA synchronous = FULL;
        PRAGMA secure_delete = ON;
        PRAGMA temp_store = MEMORY;  -- A temporary file would hold text outside the journal.
        PRAGMA journal_size_limit = 16777216;
    """)
    return db


def _log_first_outage(state: tenacity.RetryCallState) -> None:
    if state.attempt_number == 1 and state.outcome:
        log.error("The journal takes no writes; waiting", cause=str(state.outcome.exception()))


@tenacity.retry(
    retry=tenacity.retry_if_exception_type(Outage),
    wait=tenacity.wait_exponential(0.05, max=5),
    before_sleep=_log_first_outage,
)
async def _retry_outages[T](job: Callable[[], T]) -> T:
    return await trio.to_thread.run_sync(job)
