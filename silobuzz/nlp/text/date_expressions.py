"""Matches and resolves one English date expression: "March 3", "last week", "2 days ago".

`periods` combines these into ranges and bounds. The time zone is that of the reference time.
"""

import enum
import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

import attrs

_ONE_TO_TWENTY = """
    one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
    seventeen eighteen nineteen twenty
"""
NUMBER_WORDS = {word: number for number, word in enumerate(_ONE_TO_TWENTY.split(), start=1)}
NUMBER_WORDS |= {"thirty": 30, "forty": 40, "fifty": 50, "sixty": 60, "ninety": 90, "hundred": 100}
MONTH_PATTERN = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")

_MONTH_PREFIXES = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_WEEKDAY_PREFIXES = [name[:3] for name in WEEKDAYS]
_COUNTS = NUMBER_WORDS | {"a": 1, "an": 1, "a couple of": 2, "couple of": 2, "a few": 3, "few": 3}
_UNIT_LENGTHS = {
    "minute": timedelta(minutes=1),
    "hour": timedelta(hours=1),
    "day": timedelta(days=1),
    "week": timedelta(days=7),
    "month": timedelta(days=30),
    "quarter": timedelta(days=91),
    "year": timedelta(days=365),
}
_SHORT_UNITS = {"min": "minute", "h": "hour", "d": "day", "w": "week", "mo": "month", "y": "year"}
_UNIT_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_QUARTER_ORDINALS = ("first", "second", "third", "fourth")

_MONTH = rf"(?P<month>{MONTH_PATTERN})\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_YEAR_DIGITS = r"(?:19[7-9]|20\d)\d"
_YEAR = rf"(?P<year>{_YEAR_DIGITS})"
_YEAR_SUFFIX = rf"(?:(?:, ?| |,? of )(?P<year>{_YEAR_DIGITS}|(?:last|this) year))?"
_WEEKDAY = rf"(?P<weekday>{'|'.join(WEEKDAYS)}|tues|thurs?|{'|'.join(_WEEKDAY_PREFIXES)})"
_COUNT = rf"(?P<count>\d{{1,4}}|{'|'.join(_COUNTS)})"
_UNIT = rf"(?P<unit>{'|'.join(_UNIT_LENGTHS)})"
_CLOCK = (
    r"(?:noon|midnight|(?P<hour>\d\d?)(?=:\d\d| ?[ap]m\b)(?::(?P<minute>\d\d))?"
    r"(?: ?(?P<meridiem>[ap]m))?)"
)

type Interval = tuple[datetime, datetime]
"""Half-open, and empty for an instant."""


class Ambiguity(enum.IntEnum):
    """What a sentence needs for an expression in it to be read as a date."""

    NONE = enum.auto()
    NEEDS_PREPOSITION = enum.auto()
    """Such as "may", "port 2020" and "a 30 day trial"."""
    NEEDS_CLAUSE_END = enum.auto()
    """A preposition too. Such as "on the 3rd floor" and "in the sun room"."""
    NEEDS_SINCE = enum.auto()
    """Such as "meetings after 5pm", which does not say when they were discussed."""


@attrs.frozen
class _Form:
    pattern: re.Pattern[str]
    resolve: Callable[[re.Match[str], datetime], Interval]
    ambiguity: Ambiguity
    is_recurring: bool


@attrs.frozen
class DateExpression:
    match: re.Match[str]
    rank: int
    """The index of its form. A lower one is more specific."""

    @property
    def ambiguity(self) -> Ambiguity:
        groups = self.match.groupdict()
        if groups.get("last") or (groups.get("month") and groups.get("year")):
            return Ambiguity.NONE
        return _FORMS[self.rank].ambiguity

    @property
    def is_duration(self) -> bool:
        """Whether it is a length of time that ends now, such as "3 days"."""
        return _FORMS[self.rank].resolve is _resolve_duration

    @property
    def length(self) -> timedelta | None:
        """The length of time in an expression such as "3 days ago"."""
        return _parse_length(self.match) if "count" in self.match.groupdict() else None

    @property
    def is_recurring(self) -> bool:
        """Whether it has several occurrences, as "March" does and "March 2025" does not."""
        groups = self.match.groupdict()
        return _FORMS[self.rank].is_recurring and not (groups.get("year") or groups.get("last"))

    def resolve_interval(self, reference: datetime) -> Interval:
        """Return the interval, or its latest occurrence that starts by `reference`.

        Raises `ValueError` or `OverflowError` for a nonexistent date, such as 31 February.
        """
        return _FORMS[self.rank].resolve(self.match, reference)

    def replace_number(self, number: str) -> DateExpression | None:
        """Return the expression with `number` as its day, count or hour, if it has one."""
        match = self.match
        for group in ("day", "count", "hour"):
            if match.groupdict().get(group):
                before = match.string[match.start() : match.start(group)]
                after = match.string[match.end(group) : match.end()]
                return match_date_expression(before + number + after, 0)
        return None


def match_date_expression(text: str, position: int) -> DateExpression | None:
    """Return the longest expression that starts at `position` of the lowercase `text`."""
    matches = (
        DateExpression(match, rank)
        for rank, form in enumerate(_FORMS)
        if (match := form.pattern.match(text, position))
    )
    return max(matches, key=lambda expression: expression.match.end(), default=None)


def _resolve_date(match: re.Match[str], now: datetime) -> Interval:
    return _build_annual_day(match, now, _parse_month(match["month"]), int(match["day"]))


def _build_annual_day(match: re.Match[str], now: datetime, month: int, day: int) -> Interval:
    year = _parse_year(match, now) or now.year - ((month, day) > (now.month, now.day))
    return _build_days(datetime(year, month, day, tzinfo=now.tzinfo))


def _resolve_slashed_date(match: re.Match[str], now: datetime) -> Interval:
    """Resolve 21/12/2026 or 12/21/2026. Where both orders are valid, neither is assumed."""
    month, day = sorted((int(match["first"]), int(match["second"])))
    if month != day <= 12:
        raise ValueError(f"the order of day and month in {match[0]} is ambiguous")
    return _build_annual_day(match, now, month, day)


def _resolve_holiday(match: re.Match[str], now: datetime) -> Interval:
    month, day = (12, 25) if match["christmas"] else (1, 1)
    return _build_annual_day(match, now, month, day)


def _resolve_day_of_month(match: re.Match[str], now: datetime) -> Interval:
    day = int(match["day"])
    return _build_days(_get_earlier_unit(now, "month", day > now.day)[0].replace(day=day))


def _resolve_week_of(match: re.Match[str], now: datetime) -> Interval:
    return _get_earlier_unit(_resolve_date(match, now)[0], "week", 0)


def _resolve_month(match: re.Match[str], now: datetime) -> Interval:
    month = _parse_month(match["month"])
    is_in_future = month >= now.month if match.groupdict().get("last") else month > now.month
    year = _parse_year(match, now) or now.year - is_in_future
    return _build_months(now, 12 * year + month - 1, 1)


def _resolve_quarter(match: re.Match[str], now: datetime) -> Interval:
    index = int(match["number"]) - 1 if match["number"] else _QUARTER_ORDINALS.index(match["nth"])
    year = _parse_year(match, now) or now.year - (3 * index >= now.month)
    return _build_months(now, 12 * year + 3 * index, 3)


def _resolve_year(match: re.Match[str], now: datetime) -> Interval:
    return _build_months(now, 12 * int(match["year"]), 12)


def _resolve_named_day(match: re.Match[str], now: datetime) -> Interval:
    return _get_earlier_unit(now, "day", 2 if match["two"] else 1 if match["one"] else 0)


def _resolve_weekday(match: re.Match[str], now: datetime) -> Interval:
    days_back = now.weekday() - _WEEKDAY_PREFIXES.index(match["weekday"][:3])
    groups = match.groupdict()
    if groups.get("last") == "last week":
        return _get_earlier_unit(now, "day", days_back + 7)
    return _get_earlier_unit(now, "day", days_back % 7 or 7 * bool(groups.get("last")))


def _resolve_weekend(_match: re.Match[str], now: datetime) -> Interval:
    return _build_days(now - timedelta(days=now.weekday() + 2), 2)


def _resolve_calendar_unit(match: re.Match[str], now: datetime) -> Interval:
    return _get_earlier_unit(now, match["unit"], match["which"] != "this")


def _resolve_before_last(match: re.Match[str], now: datetime) -> Interval:
    return _get_earlier_unit(now, match["unit"], 2)


def _resolve_ago(match: re.Match[str], now: datetime) -> Interval:
    return _get_earlier_unit(now, _parse_unit(match), _parse_count(match))


def _resolve_duration(match: re.Match[str], now: datetime) -> Interval:
    end = now.astimezone(UTC)  # Arithmetic in another zone would follow its wall clock.
    return end - _parse_length(match), end + timedelta(seconds=1)


def _resolve_now(_match: re.Match[str], now: datetime) -> Interval:
    return now, now + timedelta(seconds=1)


def _resolve_clock(match: re.Match[str], now: datetime) -> Interval:
    instant = _set_clock(now, match)
    if instant > now:
        instant -= timedelta(days=1)
    return instant, instant


def _resolve_day_and_clock(match: re.Match[str], now: datetime) -> Interval:
    if not (day := match_date_expression(match["date"], 0)):
        raise ValueError(f"{match['date']} is not a date expression")
    instant = _set_clock(day.resolve_interval(now)[0], match)
    return instant, instant


def _set_clock(day: datetime, match: re.Match[str]) -> datetime:
    hour = int(match["hour"] or 12 * ("noon" in match[0]))
    if match["meridiem"] and hour <= 12:
        hour = hour % 12 + 12 * (match["meridiem"] == "pm")
    return day.replace(hour=hour, minute=int(match["minute"] or 0), second=0)


def _parse_month(text: str) -> int:
    month = int(text) if text.isdigit() else _MONTH_PREFIXES.index(text[:3]) + 1
    if not 1 <= month <= 12:
        raise ValueError(f"month must be in 1..12, got {month}")
    return month


def _parse_year(match: re.Match[str], now: datetime) -> int | None:
    if not (text := match["year"]):
        return None
    return int(text) if text.isdigit() else now.year - (text == "last year")


def _parse_count(match: re.Match[str]) -> int:
    return _COUNTS.get(match["count"]) or int(match["count"] or 1)


def _parse_length(match: re.Match[str]) -> timedelta:
    return _parse_count(match) * _UNIT_LENGTHS[_parse_unit(match)]


def _parse_unit(match: re.Match[str]) -> str:
    return match["unit"] or _SHORT_UNITS[match["short"]]


def _get_earlier_unit(now: datetime, unit: str, count: int) -> Interval:
    """Return the calendar `unit` that is `count` units before the one containing `now`."""
    if months := _UNIT_MONTHS.get(unit):
        first = ((12 * now.year + now.month - 1) // months - count) * months
        return _build_months(now, first, months)
    if unit == "week":
        return _build_days(now - timedelta(days=now.weekday(), weeks=count), 7)
    if unit == "day":
        return _build_days(now - timedelta(days=count))
    current = now.replace(minute=0 if unit == "hour" else now.minute, second=0).astimezone(UTC)
    start = current - count * _UNIT_LENGTHS[unit]
    return start, start + _UNIT_LENGTHS[unit]


def _build_days(first: datetime, count: int = 1) -> Interval:
    start = datetime(first.year, first.month, first.day, tzinfo=first.tzinfo)
    return start, start + timedelta(days=count)


def _build_months(now: datetime, first: int, count: int) -> Interval:
    """Return `count` months starting at `first`, which is in months since year 0."""
    start, end = (
        datetime(index // 12, index % 12 + 1, 1, tzinfo=now.tzinfo)
        for index in (first, first + count)
    )
    return start, end


def _build_form(
    body: str,
    resolve: Callable[[re.Match[str], datetime], Interval],
    ambiguity: Ambiguity = Ambiguity.NONE,
    *,
    is_recurring: bool = False,
) -> _Form:
    return _Form(re.compile(rf"(?:the )?(?:{body})(?!\w)"), resolve, ambiguity, is_recurring)


_ANY_WEEKDAY = "|".join(WEEKDAYS)
_LEADING_WEEKDAY = rf"(?:(?:{_ANY_WEEKDAY}|{'|'.join(_WEEKDAY_PREFIXES)}),? (?:the )?)?"
_DAY_MONTH = rf"{_LEADING_WEEKDAY}{_DAY}\.? (?:of )?{_MONTH}{_YEAR_SUFFIX}"
_MONTH_DAY = rf"{_LEADING_WEEKDAY}{_MONTH} (?:the )?{_DAY}(?!:\d){_YEAR_SUFFIX}"
_ISO_DATE = rf"{_YEAR}[-/](?P<month>\d\d?)[-/](?P<day>\d\d?)"
_SINGLE_DAY = (
    rf"(?P<date>today|yesterday|(?:last )?(?:{_ANY_WEEKDAY})|{_YEAR_DIGITS}-\d\d-\d\d"
    rf"|{MONTH_PATTERN} \d\d?|\d\d? {MONTH_PATTERN})"
)
_SHORT_UNIT = r"(?<=\d)(?P<short>min|mo|[hdwy])"
_PART_OF_DAY = "(?:morning|afternoon|evening|night)"

# Ordered from the most specific to the least.
_FORMS = (
    *(
        _build_form(rf"week (?:of|starting) (?:the )?{date}", _resolve_week_of, is_recurring=True)
        for date in (_ISO_DATE, _DAY_MONTH, _MONTH_DAY)
    ),
    _build_form(_ISO_DATE, _resolve_date),
    _build_form(rf"(?P<day>\d\d?)\.(?P<month>\d\d?)\.{_YEAR}", _resolve_date),
    _build_form(rf"(?P<first>\d\d?)/(?P<second>\d\d?)/{_YEAR}", _resolve_slashed_date),
    _build_form(_DAY_MONTH, _resolve_date, is_recurring=True),
    _build_form(_MONTH_DAY, _resolve_date, is_recurring=True),
    _build_form(
        rf"(?:(?P<last>last) )?{_MONTH}{_YEAR_SUFFIX}",
        _resolve_month,
        Ambiguity.NEEDS_PREPOSITION,
        is_recurring=True,
    ),
    _build_form(rf"{_YEAR}-(?P<month>\d\d)(?![-/.]\d)", _resolve_month),
    _build_form(
        rf"today|tonight|this {_PART_OF_DAY}|(?P<two>day before yesterday)"
        rf"|(?P<one>yesterday(?: {_PART_OF_DAY})?|last night)",
        _resolve_named_day,
    ),
    _build_form(rf"(?P<weekday>{_ANY_WEEKDAY}) (?:of )?(?P<last>last week)", _resolve_weekday),
    _build_form(
        rf"(?:(?P<last>last) )?(?P<weekday>{_ANY_WEEKDAY})(?: {_PART_OF_DAY})?",
        _resolve_weekday,
        Ambiguity.NEEDS_PREPOSITION,
        is_recurring=True,
    ),
    _build_form(r"(?:last|the) weekend", _resolve_weekend),
    _build_form(rf"{_COUNT} ?(?:{_UNIT}s?|{_SHORT_UNIT}) ago", _resolve_ago),
    _build_form(rf"{_UNIT} before last(?! (?:{'|'.join(_UNIT_LENGTHS)}))", _resolve_before_last),
    _build_form(rf"(?<!the )(?P<which>this|last|previous) {_UNIT}", _resolve_calendar_unit),
    _build_form(
        rf"(?:(?P<last>last|past|previous) )?(?:{_COUNT} ?)?(?:{_UNIT}s?|{_SHORT_UNIT})",
        _resolve_duration,
        Ambiguity.NEEDS_PREPOSITION,
    ),
    _build_form(_YEAR + r"(?![-/.]\d\d?\b)", _resolve_year, Ambiguity.NEEDS_PREPOSITION),
    _build_form(
        rf"(?:q(?P<number>[1-4])|(?P<nth>{'|'.join(_QUARTER_ORDINALS)}) quarter){_YEAR_SUFFIX}",
        _resolve_quarter,
        Ambiguity.NEEDS_CLAUSE_END,
        is_recurring=True,
    ),
    _build_form(
        rf"(?P<first>\d\d?)/(?P<second>\d\d?)(?!/){_YEAR_SUFFIX}",
        _resolve_slashed_date,
        Ambiguity.NEEDS_CLAUSE_END,
        is_recurring=True,
    ),
    _build_form(
        rf"(?:(?P<christmas>christmas|xmas)|new year(?:'?s)?)(?: day)?{_YEAR_SUFFIX}",
        _resolve_holiday,
        Ambiguity.NEEDS_CLAUSE_END,
        is_recurring=True,
    ),
    _build_form(_WEEKDAY, _resolve_weekday, Ambiguity.NEEDS_CLAUSE_END, is_recurring=True),
    _build_form(
        r"(?P<day>\d\d?)(?:st|nd|rd|th)",
        _resolve_day_of_month,
        Ambiguity.NEEDS_CLAUSE_END,
        is_recurring=True,
    ),
    _build_form(
        rf"{_SINGLE_DAY},? (?:at )?{_CLOCK}", _resolve_day_and_clock, Ambiguity.NEEDS_SINCE
    ),
    _build_form(rf"{_CLOCK} (?:on )?{_SINGLE_DAY}", _resolve_day_and_clock, Ambiguity.NEEDS_SINCE),
    _build_form(_CLOCK, _resolve_clock, Ambiguity.NEEDS_SINCE, is_recurring=True),
    _build_form("now", _resolve_now, Ambiguity.NEEDS_SINCE),
)
