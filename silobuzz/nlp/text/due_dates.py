"""Finds the date by which an action item is due, counted from when it was said."""

import re
from collections.abc import Iterator
from datetime import date, datetime, timedelta, tzinfo

from silobuzz.common.memoization import memoize_by_digest
from silobuzz.nlp.text.date_expressions import Ambiguity, DateExpression, match_date_expression
from silobuzz.nlp.text.relative_dates import resolve_dates
from silobuzz.nlp.text.sentences import split_sentences

_CHARACTERS_MAX = 1000
_DEADLINE = r"by|before|until|till?|due(?: on| by|:)?|deadline(?: is|:)?|no later than"
_PREFIX = re.compile(
    rf"\b(?:(?P<deadline>{_DEADLINE})|(?P<preposition>on|in)"
    r"|(?P<excluded>from|since|after|starting|every|each|next|about|(?<!end )of|for the))"
    r" (?:the )?(?:end of )?$"
)
_END_OF_UNIT = re.compile(
    r"\b(?:eo(?P<initial>[dwm])|(?:end of (?:the |this )?|(?=next (?:week|month)))"
    r"(?P<next>next )?(?P<unit>day|week|month))\b"
)
_CLAUSE_END = re.compile(r"\s*(?:$|[?.,;:!)\]]|[-–—(]|(?:at|and|so|please|pls|latest)\b)")
_POSSESSIVE = re.compile(r"['’]s\b")
_WORD_START = re.compile(r"(?<![\w/.#-])\w")
# Each step is shorter than the recurrence interval of the expressions that need it.
_OCCURRENCE_STEP_DAYS = (0, 6, 27, 33, 200, 366)
_HORIZON_DAYS = 270
"""A date without a year that is further ahead than this means its last occurrence."""
_FRIDAY = 4

type _Candidate = tuple[int, int, date]
"""The start and the end of a phrase in its sentence, and its last day."""


@memoize_by_digest(10_000)
def find_due_date(text: str, created_at: int, zone: tzinfo) -> date | None:
    """Return the first deadline in `text`, or else its first date that is not in the past."""
    if not 0 < created_at < 2**37:  # Unknown, or beyond the range of `date`.
        return None
    now = datetime.fromtimestamp(created_at, zone)
    ranked: list[tuple[bool, int, int, int, date]] = []
    for index, sentence in enumerate(split_sentences(text[:_CHARACTERS_MAX].lower())):
        for start, end, day in _list_candidates(sentence, now, zone):
            role = _get_prefix_role(sentence, start)
            if day >= now.date() and role != "excluded" and not _POSSESSIVE.match(sentence, end):
                ranked.append((role != "deadline", index, start, -end, day))
    return min(ranked)[-1] if ranked else None


def _get_prefix_role(sentence: str, start: int) -> str | None:
    prefix = _PREFIX.search(sentence, max(start - 30, 0), start)
    return prefix.lastgroup if prefix else None


def _list_candidates(sentence: str, now: datetime, zone: tzinfo) -> Iterator[_Candidate]:
    for phrase, day in resolve_dates(sentence, int(now.timestamp()), zone):
        start = sentence.find(phrase)
        yield start + 3 * phrase.startswith("by "), start + len(phrase), day
    for match in _END_OF_UNIT.finditer(sentence):
        unit = match["initial"] or match["unit"][0]
        yield *match.span(), _get_last_day(now.date(), unit, bool(match["next"]))
    consumed_end = 0
    for word in _WORD_START.finditer(sentence):
        start = word.start()
        if start < consumed_end or not (expression := match_date_expression(sentence, start)):
            continue
        consumed_end = expression.match.end()
        if _is_due_date(expression, sentence) and (last_day := _resolve_last_day(expression, now)):
            yield start, consumed_end, last_day


def _is_due_date(expression: DateExpression, sentence: str) -> bool:
    """A date in mid-clause with no preposition describes something: "the March 3 invoice"."""
    match = expression.match
    role, ends_clause = (
        _get_prefix_role(sentence, match.start()),
        _CLAUSE_END.match(sentence, match.end()),
    )
    if expression.is_duration:
        return False
    match expression.ambiguity:
        case Ambiguity.NONE:
            return bool(role or ends_clause or not expression.is_recurring)
        case Ambiguity.NEEDS_PREPOSITION if match.groupdict().get("weekday"):
            return bool(role or ends_clause or not match.start())
        case Ambiguity.NEEDS_PREPOSITION:
            return bool(role and expression.is_recurring and ends_clause)
        case Ambiguity.NEEDS_CLAUSE_END:
            return role == "deadline" or bool(role and ends_clause)
        case Ambiguity.NEEDS_SINCE:
            return role == "deadline" and match[0] != "now"


def _resolve_last_day(expression: DateExpression, now: datetime) -> date | None:
    """Return the last day of the first occurrence of `expression` that ends today or later."""
    is_recurring = expression.is_recurring or expression.ambiguity is Ambiguity.NEEDS_SINCE
    end_of_day = now.replace(hour=23, minute=59)
    for days in _OCCURRENCE_STEP_DAYS if is_recurring else (0,):
        try:
            start, end = expression.resolve_interval(end_of_day + timedelta(days=days))
        except ValueError, OverflowError:  # Such as 31 February.
            continue
        last_day = max(start, end - timedelta(seconds=1)).astimezone(now.tzinfo).date()
        if last_day >= now.date():
            is_too_far = is_recurring and (start - now).days > _HORIZON_DAYS
            return None if is_too_far else last_day
    return None


def _get_last_day(today: date, unit: str, is_next: bool) -> date:
    """`unit` is the initial of day, week or month. A week's work ends on Friday."""
    if unit == "d":
        return today + timedelta(days=is_next)
    if unit == "w":
        return max(today, today + timedelta(days=_FRIDAY - today.weekday(), weeks=is_next))
    year, month_index = divmod(12 * today.year + today.month + is_next, 12)
    return date(year, month_index + 1, 1) - timedelta(days=1)
