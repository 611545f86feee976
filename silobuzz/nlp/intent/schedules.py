"""Parses the schedule in the argument of `!subscribe`."""

import re

from silobuzz.domain.subscriptions import Frequency, Schedule
from silobuzz.nlp.text.date_expressions import WEEKDAYS

_WEEKDAY_NAMES = [name[:3] for name in WEEKDAYS]
_SCHEDULE = re.compile(
    r"(?P<frequency>daily|weekly)"
    r"|\b(?P<weekday>mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:days?)?\b"
    r"|\b(?P<hour>\d\d?)(?:[:.](?P<minute>[0-5]\d))? ?(?P<meridiem>[ap]m)?\b"
    r"|\b(?:at|on|for|and|digest)\b|[\s,]+"
)


def parse_schedule(text: str) -> Schedule | None:
    """Parse all of `text`, such as "daily" or "weekly on friday at 4:30pm", or return None."""
    text = text.lower()
    if _SCHEDULE.sub("", text):
        return None
    matches = list(_SCHEDULE.finditer(text))
    frequencies, weekdays, times = (
        [match for match in matches if match[group]] for group in ("frequency", "weekday", "hour")
    )
    if len(frequencies) != 1 or len(times) > 1:
        return None
    default = Schedule(Frequency(frequencies[0][0]))
    minute_of_day = _parse_time(times[0]) if times else default.minute_of_day
    if minute_of_day is None or len(weekdays) > (default.frequency is Frequency.WEEKLY):
        return None
    weekday = _WEEKDAY_NAMES.index(weekdays[0][0][:3]) if weekdays else default.weekday
    return Schedule(default.frequency, minute_of_day, weekday)


def _parse_time(match: re.Match[str]) -> int | None:
    hour, minute = int(match["hour"]), int(match["minute"] or 0)
    if not match["meridiem"]:
        return 60 * hour + minute if hour < 24 else None
    offset = 12 if match["meridiem"] == "pm" else 0
    return 60 * (hour % 12 + offset) + minute if 1 <= hour <= 12 else None
