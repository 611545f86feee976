import datetime

import pytest

from silobuzz.nlp.text.relative_dates import resolve_dates
from tests.nlp.talk import DAY, MONDAY

WEDNESDAY_THE_NINTH = MONDAY + 2 * DAY


@pytest.mark.parametrize(
    ("text", "phrase", "day"),
    [
        ("we ship tomorrow", "tomorrow", 10),
        ("the day after tomorrow, then", "the day after tomorrow", 11),
        ("we decided to ship on Friday", "on Friday", 11),
        ("it slipped to Monday", "Monday", 14),
        ("the outage was on Monday", "on Monday", 7),
        ("demo next Tuesday", "next Tuesday", 15),
        ("due by Friday next week", "by Friday next week", 18),
        ("as said last Friday", "last Friday", 4),
        ("launch is in two weeks", "in two weeks", 23),
        ("it broke 3 days ago", "3 days ago", 6),
    ],
)
def test_a_day_counts_from_the_message(text, phrase, day):
    assert resolve_dates(text, WEDNESDAY_THE_NINTH, datetime.UTC) == [
        (phrase, datetime.date(2026, 9, day))
    ]


@pytest.mark.parametrize(
    "text",
    [
        "see you next Friday",
        "we ship on Wednesday",
        "no deploys on Fridays",
        "every week on Monday",
        "on Friday 2 October",
        "we built it in two weeks",
        "the last night of the tour",
    ],
)
def test_an_ambiguous_day_is_not_resolved(text):
    assert resolve_dates(text, WEDNESDAY_THE_NINTH, datetime.UTC) == []


@pytest.mark.parametrize("said_at", [0, -1, 2**62])
def test_nothing_counts_from_an_unknown_time(said_at):
    assert resolve_dates("tomorrow", said_at, datetime.UTC) == []
