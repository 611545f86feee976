"""Messages, questions and feedback over time. No message is read."""

import datetime
import sqlite3
from collections.abc import Mapping, Sequence

import attrs

from silobuzz.journal.tables import activity_counts, feedback
from silobuzz.journal.tables.activity_counts import Metric
from silobuzz.journal.tables.feedback import FeedbackKind


@attrs.frozen(kw_only=True)
class Activity:
    """Each sequence of counts has one for each of `days`."""

    days: Sequence[datetime.date]
    message_counts: Sequence[int]
    answered_counts: Sequence[int]
    declined_counts: Sequence[int]
    feedback_counts: Mapping[FeedbackKind, int]

    @property
    def question_count(self) -> int:
        return sum(self.answered_counts) + sum(self.declined_counts)

    @property
    def answered_share(self) -> float | None:
        return sum(self.answered_counts) / self.question_count if self.question_count else None


def load_activity(
    db: sqlite3.Connection, day_count: int, now: float, zone: datetime.tzinfo
) -> Activity:
    """Return the last `day_count` days of `zone`, including today."""
    today = datetime.datetime.fromtimestamp(now, zone).date()
    days = [today + datetime.timedelta(days=offset) for offset in range(1 - day_count, 2)]
    boundaries = [
        int(datetime.datetime.combine(day, datetime.time(), zone).timestamp()) for day in days
    ]
    return Activity(
        days=days[:-1],
        message_counts=activity_counts.sum_intervals(db, Metric.MESSAGES, boundaries),
        answered_counts=activity_counts.sum_intervals(db, Metric.ANSWERED, boundaries),
        declined_counts=activity_counts.sum_intervals(db, Metric.DECLINED, boundaries),
        feedback_counts=feedback.count_by_kind(db, boundaries[0]),
    )
