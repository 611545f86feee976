from datetime import datetime, timedelta

import pytest

from silobuzz.common.errors import OperatorError
from silobuzz.common.time_zones import find_zone, get_workspace_zone, load_zone

JULY = datetime.fromisoformat("2026-07-01T00:00Z")


@pytest.mark.parametrize(
    ("value", "hours"),
    [
        ("Europe/Berlin", 2),
        (":Asia/Tokyo", 9),
        ("JST-9", 9),
        ("CET-1CEST,M3.5.0,M10.5.0/3", 2),
        ("", 0),
    ],
)
def test_workspace_zone_follows_tz(monkeypatch, value, hours):
    monkeypatch.setenv("TZ", value)
    assert JULY.astimezone(get_workspace_zone()).utcoffset() == timedelta(hours=hours)


@pytest.mark.parametrize("value", ["Europe/Berln", "Europe", "../x"])
def test_invalid_tz_is_an_operator_error(monkeypatch, value):
    monkeypatch.setenv("TZ", value)
    with pytest.raises(OperatorError, match="TZ is not understood"):
        get_workspace_zone()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("europe/berlin", "Europe/Berlin"),
        ("New York", "America/New_York"),
        ("utc", "UTC"),
        ("GMT+5:30", "UTC+05:30"),
        ("-8", "UTC-08:00"),
        ("+0", "UTC"),
    ],
)
def test_zone_name_round_trips(text, expected):
    assert str(find_zone(text)) == str(load_zone(expected)) == expected


@pytest.mark.parametrize("text", ["Mars/Olympus", "EST", "UTC+15", "../zone.tab", "Europe"])
def test_unknown_zone_is_not_found(text):
    assert find_zone(text) is None
