"""Resolves phrases such as "tomorrow" and "on Friday" against a message's timestamp.

An ambiguous phrase is not resolved, such as "next Friday" said on a Monday,
"on Friday" said on a Friday, or "on Fridays".
"""

import datetime
import re
from itertools import islice

from silobuzz.nlp.text.date_expressions import MONTH_PATTERN, NUMBER_WORDS, WEEKDAYS
from silobuzz.nlp.text.sentences import split_sentences

_COUNTS = {"a": 1} | NUMBER_WORDS
_NAMED_DAYS = {
    "the day after tomorrow": 2,
    "the day before yesterday": -2,
    "tomorrow": 1,
    "yesterday": -1,
    "last night": -1,
}
_UNIT_DAYS = {"day": 1, "week": 7, "fortnight": 14}
_DURATION = rf"(?:\d{{1,3}}|{'|'.join(_COUNTS)}) (?:{'|'.join(_UNIT_DAYS)})s?"
_RELATIVE = re.compile(
    rf"\b(?:(?<!the )(?P<named>{'|'.join(_NAMED_DAYS)})|in (?P<ahead>{_DURATION})"
    rf"|(?P<back>{_DURATION}) (?P<direction>ago|from (?:now|today))"
    r"|(?P<which>on|by|until|till|to|for|is|it|due|this|next|last)"
    rf" (?P<weekday>{'|'.join(WEEKDAYS)})(?!['’]s)(?: (?P<week>this|next|last) week)?)\b",
    re.IGNORECASE | re.ASCII,
)
_EXPLICIT_DATE = re.compile(
    r",? \(?(?:the \d|\d\d?(?:st|nd|rd|th|/)|\d{4}-|after next|week\b|of\b"
    rf"|\d\d? {MONTH_PATTERN}\b|{MONTH_PATTERN}\.? \d)",
    re.IGNORECASE,
)
_RECURRENCE = re.compile(
    r"\b(?:every|each|weekly|always|usually|from now on|the last)\b", re.IGNORECASE
)
_PAST = re.compile(
    r"\b(?:was|were|had|did|went|got|met|saw|came|ran|broke|sent|built|made|wrote|\w{2,}[^e\W]ed)\b"
)
_FUTURE = re.compile(
    r"'ll\b|\b(?:will|is|are|due|let'?s|going|(?:decided|agreed|planned|need) \w+)\b"
)
_PREFILTER_WORDS = ("day", "week", "night", "morrow")
"""Every match contains one of these, and a substring test is much cheaper than the pattern."""
_DATES_MAX = 5


def resolve_dates(
    text: str, created_at: int, zone: datetime.tzinfo
) -> list[tuple[str, datetime.date]]:
    """Return each relative phrase in `text` with its date, counted from `created_at` in `zone`."""
    if not 0 < created_at < 2**37:  # Unknown, or beyond the range of `datetime.date`.
        return []
    if not any(word in text.lower() for word in _PREFILTER_WORDS):
        return []
    today = datetime.datetime.fromtimestamp(created_at, zone).date()
    days: dict[str, datetime.date] = {}
    for sentence in split_sentences(text):
        for match in islice(_RELATIVE.finditer(sentence), _DATES_MAX):
            if (offset := _compute_day_offset(match, today.weekday())) is not None:
                days.setdefault(_extract_phrase(match), today + datetime.timedelta(offset))
    return list(days.items())[:_DATES_MAX]


def _extract_phrase(match: re.Match[str]) -> str:
    if match["which"] and match["which"].lower() not in ("on", "by", "this", "next", "last"):
        return match.string[match.start("weekday") : match.end()]
    return match[0]


def _compute_day_offset(match: re.Match[str], today: int) -> int | None:
    if match["named"]:
        return _NAMED_DAYS[match["named"].lower()]
    prefix = match.string[: match.start()][-200:].lower()
    is_past = bool(_PAST.search(prefix)) and not _FUTURE.search(prefix)
    if match["back"]:
        return _parse_duration_days(match["back"]) * (
            -1 if match["direction"].lower() == "ago" else 1
        )
    if _RECURRENCE.search(match.string):
        return None
    if match["ahead"]:  # "We built it in two weeks" is a duration.
        return None if is_past else _parse_duration_days(match["ahead"])
    if _EXPLICIT_DATE.match(match.string, match.end()):
        return None
    return _compute_weekday_offset(match, today, is_past=is_past)


def _parse_duration_days(duration: str) -> int:
    count, unit = duration.lower().split()
    return (_COUNTS.get(count) or int(count)) * _UNIT_DAYS[unit.removesuffix("s")]


def _compute_weekday_offset(match: re.Match[str], today: int, *, is_past: bool) -> int | None:
    offset_in_week = WEEKDAYS.index(match["weekday"].lower()) - today
    which = match["which"].lower()
    if match["week"]:
        return offset_in_week + {"last": -7, "this": 0, "next": 7}[match["week"].lower()]
    if which == "next":
        return offset_in_week + 7 if offset_in_week <= 0 else None
    if which == "last":
        return offset_in_week - 7 if offset_in_week >= 0 else None
    if offset_in_week == 0:
        return None
    if is_past and which in ("on", "this"):
        return offset_in_week % 7 - 7
    return offset_in_week % 7
