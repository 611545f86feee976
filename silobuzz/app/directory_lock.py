"""The locks that allow one agent, and one console without an agent, per data directory."""

import contextlib
import fcntl
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from silobuzz.common.errors import OperatorError

AGENT_LOCK = "agent.lock"
CONSOLE_LOCK = "console.lock"
_ATTEMPTS_MAX = 500
_RETRY_SECONDS = 0.01


class DirectoryLocked(OperatorError):
    def __init__(self, directory: Path) -> None:
        super().__init__(f"Another silobuzz is running on {directory.resolve()}. Stop it first.")


@contextlib.contextmanager
def acquire_lock(directory: Path, lock_name: str = AGENT_LOCK) -> Iterator[None]:
    """Lock `directory`, or raise `DirectoryLocked`. The kernel releases it on any exit."""
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (directory / lock_name).open("a")
    except OSError as error:
        raise OperatorError(f"Cannot write in {directory}: {error.strerror}.") from None
    with lock:
        if not _lock_exclusively(lock, directory, lock_name):
            raise DirectoryLocked(directory)
        os.utime(lock.fileno())
        yield


def get_lock_time(directory: Path, lock_name: str = AGENT_LOCK) -> float | None:
    """Return when `directory` was locked, or None if it is unlocked."""
    try:
        with (directory / lock_name).open() as lock:
            return None if _try_lock(lock, fcntl.LOCK_SH) else os.fstat(lock.fileno()).st_mtime
    except FileNotFoundError:
        return None
    except OSError as error:
        raise OperatorError(f"Cannot read in {directory}: {error.strerror}.") from None


def is_served(directory: Path) -> bool:
    """Return whether an agent or a console is answering from `directory`, and indexing it."""
    return any(get_lock_time(directory, name) is not None for name in (AGENT_LOCK, CONSOLE_LOCK))


def _lock_exclusively(lock: IO[str], directory: Path, lock_name: str) -> bool:
    """Retry while `get_lock_time` holds its brief shared lock. Return False if an agent has it."""
    for _ in range(_ATTEMPTS_MAX):
        if _try_lock(lock, fcntl.LOCK_EX):
            return True
        if get_lock_time(directory, lock_name) is not None:
            break
        time.sleep(_RETRY_SECONDS)
    return False


def _try_lock(lock: IO[str], mode: int) -> bool:
    try:
        fcntl.flock(lock, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
