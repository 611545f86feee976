"""Parses a grant's expiry."""

import contextlib
import datetime
import re

from silobuzz.common.errors import OperatorError

_DURATION = re.compile(r"([0-9]{1,6}) ?([smhdw])")
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_LIFETIME_YEARS_MAX = 100


def parse_expiry(text: str, now: float, zone: datetime.tzinfo) -> int:
    """Return the Unix time of a duration from `now`, an ISO 8601 time, or the end of a date."""
    expires_at = _parse_timestamp(text.strip(), now, zone)
    if expires_at is None:
        raise OperatorError(
            "The expiry is not understood. Give a duration (90m, 12h, 30d, 2w), a date"
            " (2030-03-01) or an ISO 8601 time."
        )
    if not now < expires_at <= now + _LIFETIME_YEARS_MAX * 366 * _UNIT_SECONDS["d"]:
        raise OperatorError(
            f"The expiry must be in the future, and within {_LIFETIME_YEARS_MAX} years."
        )
    return expires_at


def _parse_timestamp(text: str, now: float, zone: datetime.tzinfo) -> int | None:
    if duration := _DURATION.fullmatch(text.lower()):
        return int(now) + int(duration[1]) * _UNIT_SECONDS[duration[2]]
    with contextlib.suppress(ValueError, OverflowError):
        next_day = datetime.date.fromisoformat(text) + datetime.timedelta(days=1)
        return int(datetime.datetime.combine(next_day, datetime.time(), zone).timestamp())
    with contextlib.suppress(ValueError, OverflowError):
        moment = datetime.datetime.fromisoformat(text.upper())
        return int(moment.replace(tzinfo=moment.tzinfo or zone).timestamp())
    return None
