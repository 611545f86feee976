from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from silobuzz.nlp.text.periods import Period, find_period, parse_period


def parse_timestamp(moment):
    return int(datetime.fromisoformat(moment).replace(tzinfo=UTC).timestamp())


NOW = parse_timestamp("2026-09-16T10:00")  # A Wednesday.
UNIX_START = "1970-01-01T00:00:01"
JUST_AFTER = "2026-09-16T10:00:01"


@pytest.mark.parametrize(
    ("text", "start", "end"),
    [
        ("today", "2026-09-16", "2026-09-17"),
        ("Yesterday", "2026-09-15", "2026-09-16"),
        ("last week", "2026-09-07", "2026-09-14"),
        ("this month", "2026-09-01", "2026-10-01"),
        ("last quarter", "2026-04-01", "2026-07-01"),
        ("March", "2026-03-01", "2026-04-01"),
        ("december", "2025-12-01", "2026-01-01"),
        ("may 2023", "2023-05-01", "2023-06-01"),
        ("3d", "2026-09-13T10:00", JUST_AFTER),
        ("2 weeks", "2026-09-02T10:00", JUST_AFTER),
        ("the last week", "2026-09-09T10:00", JUST_AFTER),
        ("two days ago", "2026-09-14", "2026-09-15"),
        ("since monday", "2026-09-14", JUST_AFTER),
        ("last wednesday", "2026-09-09", "2026-09-10"),
        ("last weekend", "2026-09-12", "2026-09-14"),
        ("2026-03-01", "2026-03-01", "2026-03-02"),
        ("3rd of June, 2023", "2023-06-03", "2023-06-04"),
        ("oct 6", "2025-10-06", "2025-10-07"),
        ("the day before yesterday", "2026-09-14", "2026-09-15"),
        ("the week before last", "2026-08-31", "2026-09-07"),
        ("the week of Sept 2", "2026-08-31", "2026-09-07"),
        ("Tuesday last week", "2026-09-08", "2026-09-09"),
        ("Q4", "2025-10-01", "2026-01-01"),
        ("2026-02", "2026-02-01", "2026-03-01"),
        ("March last year", "2025-03-01", "2025-04-01"),
        ("early June", "2026-06-01", "2026-06-11"),
        ("21/08/2026", "2026-08-21", "2026-08-22"),
        ("3.8.2026", "2026-08-03", "2026-08-04"),
        ("between 2026-08-03 and 2026-08-10", "2026-08-03", "2026-08-11"),
        ("between 2026-08-10 and 2026-08-03", "2026-08-03", "2026-08-11"),
        ("2026-08-03..2026-08-10", "2026-08-03", "2026-08-11"),
        ("from Dec 28 to Jan 3", "2025-12-28", "2026-01-04"),
        ("Sep 10 through Sep 20", "2026-09-10", "2026-09-21"),
        ("Aug 3-7", "2026-08-03", "2026-08-08"),
        ("August 3-7, 2024", "2024-08-03", "2024-08-08"),
        ("between the 3rd and the 7th of August", "2026-08-03", "2026-08-08"),
        ("between 3 and 7 August", "2026-08-03", "2026-08-08"),
        ("between March and May 2024", "2024-03-01", "2024-06-01"),
        ("from November 2024 to February", "2024-11-01", "2025-03-01"),
        ("from Thursday to Monday", "2026-09-10", "2026-09-15"),
        ("mon-tue", "2026-09-14", "2026-09-16"),
        ("between 2 and 3 weeks ago", "2026-08-24", "2026-09-07"),
        ("after June but before September", "2026-07-01", "2026-09-01"),
        ("from August until now", "2026-08-01", JUST_AFTER),
        ("before March", UNIX_START, "2026-03-01"),
        ("prior to last week", UNIX_START, "2026-09-07"),
        ("up to March 3", UNIX_START, "2026-03-04"),
        ("March 3 or earlier", UNIX_START, "2026-03-04"),
        ("older than 3 days", UNIX_START, "2026-09-13T10:00"),
        ("after March 3", "2026-03-04", JUST_AFTER),
        ("on or after March 3", "2026-03-03", JUST_AFTER),
        ("from March 3 onwards", "2026-03-03", JUST_AFTER),
        ("since the 20th", "2026-08-20", JUST_AFTER),
        ("before the end of March", UNIX_START, "2026-04-01"),
        ("from the start of March to the end of April", "2026-03-01", "2026-05-01"),
        ("the first week of August", "2026-08-01", "2026-08-08"),
        ("more than two weeks ago", UNIX_START, "2026-09-02T10:00"),
        ("less than 3 days ago", "2026-09-13T10:00", JUST_AFTER),
        ("between Christmas and New Year", "2025-12-25", "2026-01-02"),
        ("since 8/21", "2026-08-21", JUST_AFTER),
        ("earlier this week", "2026-09-14", "2026-09-21"),
        ("this year so far", "2026-01-01", "2027-01-01"),
        ("since 9am", "2026-09-16T09:00", JUST_AFTER),
        ("since yesterday at 3:30 pm", "2026-09-15T15:30", JUST_AFTER),
    ],
)
def test_a_period_is_read_from_now(text, start, end):
    assert parse_period(text, NOW, UTC) == Period(parse_timestamp(start), parse_timestamp(end))


@pytest.mark.parametrize(
    "text",
    [
        "",
        "soon",
        "31 february",
        "2026-13-01",
        "9999 years ago",
        "3d x",
        "3/4/2026",
        "2026-13",
        "between",
    ],
)
def test_anything_else_is_no_period(text):
    assert parse_period(text, NOW, UTC) is None


@pytest.mark.parametrize(
    "sentence",
    [
        "may i deploy",
        "is port 2020 open",
        "a 30 day trial",
        "who sits on the 3rd floor?",
        "what is due before friday?",
        "what did we say about meetings after 5pm?",
        "did it expire after 30 days?",
        "what is the plan for q3?",
        "who fixed cve-2024-12?",
        "what was written by april?",
        "was it capped at 30 days?",
        "did we agree on 24/7 support?",
    ],
)
def test_a_sentence_names_no_period_by_accident(sentence):
    assert find_period(sentence, NOW, UTC) is None


@pytest.mark.parametrize(
    ("sentence", "phrase"),
    [
        ("what did we decide between may and june about tea?", "between may and june"),
        ("what was said about the budget before march 3?", "before march 3"),
        ("what are the decisions after aug 3?", "after aug 3"),
        ("what may we have discussed in may?", "in may"),
        ("what did we decide the day before yesterday?", "the day before yesterday"),
        ("did we move it from monday to the big room?", "from monday"),
    ],
)
def test_find_period_returns_the_whole_phrase(sentence, phrase):
    mention = find_period(sentence, NOW, UTC)
    assert (mention.phrase, mention.period) == (phrase, parse_period(phrase, NOW, UTC))


@pytest.mark.parametrize(
    ("zone", "text", "start", "end"),
    [
        ("Pacific/Kiritimati", "today", "2026-09-16T10:00", "2026-09-17T10:00"),
        ("America/Los_Angeles", "yesterday", "2026-09-15T07:00", "2026-09-16T07:00"),
        ("Europe/Berlin", "March 29", "2026-03-28T23:00", "2026-03-29T22:00"),
        ("Asia/Kolkata", "2 hours ago", "2026-09-16T07:30", "2026-09-16T08:30"),
    ],
)
def test_period_boundaries_follow_the_zone(zone, text, start, end):
    expected = Period(parse_timestamp(start), parse_timestamp(end))
    assert parse_period(text, NOW, ZoneInfo(zone)) == expected
