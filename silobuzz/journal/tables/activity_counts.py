"""Counts of messages and questions over time. They name no person and no channel."""

import enum
import itertools
import sqlite3
from collections.abc import Sequence

from silobuzz.journal.tables.rows import select_column

_SLOT_SECONDS = 900


class Metric(enum.StrEnum):
    MESSAGES = "messages"
    """The stored messages. Triggers on `memories` maintain it."""
    ANSWERED = "answered"
    DECLINED = "declined"


def count_question(db: sqlite3.Connection, asked_at: float, *, is_answered: bool) -> None:
    db.execute(
        "INSERT INTO activity_counts VALUES (?, ?, 1) ON CONFLICT DO UPDATE SET count = count + 1",
        (Metric.ANSWERED if is_answered else Metric.DECLINED, int(asked_at) // _SLOT_SECONDS),
    )


def sum_intervals(db: sqlite3.Connection, metric: Metric, boundaries: Sequence[int]) -> list[int]:
    """Return the count between each two consecutive `boundaries`, which are Unix seconds."""
    query = (
        "SELECT ifnull(sum(count), 0) FROM activity_counts"
        " WHERE metric = ? AND slot >= ? AND slot < ?"
    )
    return [
        select_column(db, query, metric, start // _SLOT_SECONDS, end // _SLOT_SECONDS)[0]
        for start, end in itertools.pairwise(boundaries)
    ]
