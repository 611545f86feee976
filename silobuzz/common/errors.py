"""The exception types that every layer shares."""

import sqlite3
import traceback
from pathlib import Path


class OperatorError(Exception):
    """An error that the operator must fix. Shown as one line, with no traceback."""


class InvalidArchive(OperatorError):
    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(f"Cannot import {path}: {cause}. Nothing was changed.")


class Outage(Exception):
    """A dependency is down, busy or over quota. The work is retried without limit."""

    def __init__(self, reason: str, *, retry_after_seconds: float = 0) -> None:
        super().__init__(reason)
        self.retry_after_seconds = retry_after_seconds


class RequestTimeout(Outage):
    """A dependency accepted a request, and did not answer in time."""


def is_poison(failure: Exception) -> bool:
    """Return whether the input may have caused `failure`, rather than the host or a dependency."""
    if isinstance(failure, sqlite3.DatabaseError):
        return type(failure) not in (sqlite3.DatabaseError, sqlite3.OperationalError)
    return not isinstance(failure, Outage | OperatorError | MemoryError)


def describe_failure(failure: BaseException) -> str:
    """Return the type and location of `failure`, without its message, which may hold chat text."""
    frames = traceback.extract_tb(failure.__traceback__)
    location = f" at {Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else ""
    return f"{type(failure).__name__}{location}"


class ModelRefused(Exception):
    """The model's server will never accept this prompt. The message holds no chat text."""


class StoreRefused(Exception):
    """The store rejected a well-formed call. The message holds no memory text."""
