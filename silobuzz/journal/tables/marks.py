"""People's `!done`, `!reopen`, `!replace` and `!keep`, from any interface, with their times.

The deletion log has a copy, since the relay has no record of those made outside the chat. The
latest mark wins, so a copy, a backup and a replayed command can be applied in any order.
"""

import contextlib
import enum
import math
import sqlite3
from collections.abc import Iterable
from typing import NamedTuple

from silobuzz.domain.memory import MemoryId
from silobuzz.journal import erasure
from silobuzz.journal.tables import meta, overrides, work_items
from silobuzz.journal.tables.rows import has_table, select_column

VERSION_KEY = "marks"


class MarkAction(enum.StrEnum):
    DONE = "done"
    REOPEN = "reopen"
    REPLACE = "replace"
    KEEP = "keep"


class Mark(NamedTuple):
    memory: MemoryId
    action: MarkAction
    marked_at: float
    """0 if unknown."""
    replacement: MemoryId | None = None


def add_mark(db: sqlite3.Connection, mark: Mark, *, is_replayed: bool = False) -> None:
    """Apply `mark`. Raises `ValueError` if it would make a memory replace itself.

    A new mark overrules the current one, whatever its sender's clock says. If `is_replayed`, it
    is ignored unless it is at least as recent.
    """
    if (current_time := _get_current_time(db, mark)) > mark.marked_at and is_replayed:
        return
    marked_at = max(mark.marked_at, math.nextafter(current_time, math.inf))
    _apply_mark(db, mark if is_replayed else mark._replace(marked_at=marked_at))


def merge_marks(db: sqlite3.Connection, marks: Iterable[Mark]) -> None:
    """Apply those of `marks` that are newer than the journal's. Their memories may arrive later."""
    for mark in sorted(marks, key=lambda mark: mark.marked_at):
        ids = [id_ for id_ in (mark.memory, mark.replacement) if id_]
        if mark.marked_at > _get_current_time(db, mark) and not erasure.filter_tombstoned(db, ids):
            with contextlib.suppress(ValueError):  # A cycle would have no current version.
                _apply_mark(db, mark)


def list_marks(db: sqlite3.Connection) -> list[Mark]:
    if not has_table(db, "marks"):
        return []
    found = db.execute("SELECT memory, action, marked_at, replacement FROM marks")
    return [Mark(memory, MarkAction(action), *rest) for memory, action, *rest in found]


def _get_current_time(db: sqlite3.Connection, mark: Mark) -> float:
    """Return the time of the stored mark that `mark` would overrule, or -inf."""
    query = (
        "SELECT marked_at FROM marks WHERE memory = ?"
        " AND (action IN ('done', 'reopen')) = (? IN ('done', 'reopen'))"
    )
    current_time: float = max(select_column(db, query, mark.memory, mark.action), default=-math.inf)
    return current_time


def _apply_mark(db: sqlite3.Connection, mark: Mark) -> None:
    match mark.action:
        case MarkAction.DONE:
            db.execute("INSERT OR IGNORE INTO closed_items VALUES (?)", (mark.memory,))
        case MarkAction.REOPEN:
            work_items.reopen_items(db, [mark.memory], int(mark.marked_at))
        case MarkAction.REPLACE | MarkAction.KEEP:
            overrides.record_override(db, mark.memory, mark.replacement)
    db.execute("REPLACE INTO marks VALUES (?, ?, ?, ?)", mark)
    meta.bump_version(db, VERSION_KEY)
