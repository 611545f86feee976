"""Selecting and requeueing dead letters by name."""

import sqlite3
from collections.abc import Collection

from silobuzz.common.errors import OperatorError
from silobuzz.common.text import collapse_whitespace
from silobuzz.journal.queues import progress
from silobuzz.journal.queues.progress import DeadLetter


def select_dead_letters(db: sqlite3.Connection, names: Collection[str]) -> list[DeadLetter]:
    """Return those of `names`, or all if it is empty. Raises `OperatorError` for an unknown one."""
    jobs = progress.list_dead_letters(db)
    if unknown_names := set(names).difference(job.name for job in jobs):
        raise OperatorError(
            f"{collapse_whitespace(min(unknown_names))} is not a dead letter."
            " See `silobuzz retry --list`."
        )
    return [job for job in jobs if not names or job.name in names]


def requeue_dead_letters(db: sqlite3.Connection, names: Collection[str]) -> list[DeadLetter]:
    dead_letters = select_dead_letters(db, names)
    for job in dead_letters:
        progress.requeue_dead_letter(db, job)
    return dead_letters
