from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from silobuzz.domain.subscriptions import Frequency, Schedule
from silobuzz.nlp.intent.schedules import parse_schedule

BERLIN = ZoneInfo("Europe/Berlin")


def parse_local_time(text):
    return datetime.fromisoformat(text).replace(tzinfo=BERLIN).timestamp()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("daily", Schedule(Frequency.DAILY, 9 * 60)),
        ("Daily at 17", Schedule(Frequency.DAILY, 17 * 60)),
        ("daily 12am", Schedule(Frequency.DAILY, 0)),
        ("weekly on Fridays at 4:30 pm", Schedule(Frequency.WEEKLY, 16 * 60 + 30, 4)),
        ("hourly", None),
        ("daily at 25", None),
        ("daily at 13pm", None),
        ("daily on monday", None),
        ("daily weekly", None),
        ("daily at 8 and 17", None),
        ("at 9", None),
    ],
)
def test_parse_schedule(text, expected):
    assert parse_schedule(text) == expected


@pytest.mark.parametrize(
    ("schedule", "now", "expected"),
    [
        (Schedule(Frequency.DAILY), "2027-01-07T09:00", "2027-01-07T09:00"),
        (Schedule(Frequency.DAILY), "2027-01-07T08:59", "2027-01-06T09:00"),
        (Schedule(Frequency.WEEKLY), "2027-01-04T08:59", "2026-12-28T09:00"),
        (Schedule(Frequency.DAILY), "2027-03-28T10:00", "2027-03-28T09:00"),
        (Schedule(Frequency.DAILY, 150), "2027-03-28T10:00", "2027-03-28T03:30"),
    ],
)
def test_the_latest_slot_is_at_the_local_time(schedule, now, expected):
    assert schedule.get_latest_slot(parse_local_time(now), BERLIN) == parse_local_time(expected)


def test_an_hour_that_daylight_saving_time_repeats_is_one_slot():
    schedule, first = Schedule(Frequency.DAILY, 150), parse_local_time("2027-10-31T02:30")
    assert schedule.get_latest_slot(first + 3600, BERLIN) == first
