"""Parses English periods of time: a date expression, a range of two, or a bound on one side."""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta, tzinfo

import attrs

from silobuzz.nlp.text.date_expressions import (
    Ambiguity,
    DateExpression,
    Interval,
    match_date_expression,
)

DAY_SECONDS = 86_400

_PREFIX = re.compile(
    r"(?:(?P<since>(?:ever )?since|on or after|no earlier than|starting(?: from| on| in)?)"
    r"|(?P<after>after|later than|newer than|less than(?=.{0,20} ago))"
    r"|(?P<until>until|till?|up (?:to|until)|through|by|as of|on or before|no later than)"
    r"|(?P<before>before|prior to|earlier than|older than|(?:more than|over)(?=.{0,20} ago))"
    r"|(?P<between>between)"
    r"|(?P<preposition>(?:back |earlier )?(?:in|on)|earlier|during|of|from|for|over|within"
    r"|at(?= the (?:start|beginning|end)))) "
    r"|(?P<this>this) (?!(?:hour|day|week|month|quarter|year)\b)"
)
_PART = re.compile(
    r"(?:the )?(?:(?P<start>start of|beginning of)|(?P<end>end of)|(?P<early>early)|(?P<late>late)"
    r"|(?P<middle>middle of|mid)|(?P<first_week>first week of)"
    r"|(?P<last_week>(?<=the )last week of))(?: in)?[ -]"
)
_CONNECTOR = re.compile(
    r",? (?:(?:and |but )?(?P<exclusive>before)|to|(?:and |up )?(?:until|till?)|up to|through|thru"
    r"|(?P<conjunction>and)) | ?(?:[-\u2013\u2014]|\.\.+) ?"
)
_ONWARDS = re.compile(r" (?:onwards?|forward|on(?=\W*$)|(?:or|and) (?:later|after(?=\W*$)))\b")
_BACKWARDS = re.compile(r" (?:or|and) (?:earlier|before(?=\W*$))\b")
_COMPARISON = re.compile(r"(?:more|less|older|newer) than |over ")
_SO_FAR = re.compile(r" (?:so far|to date)\b")
_NUMBER = re.compile(r"(?:the )?(\d\d?)(?:st|nd|rd|th)?(?!\w|[:./]\d)")
_CLAUSE_END = re.compile(r"\s*(?:$|[?.,;:!]|(?:about|regarding|in|on|by)\b)")
_WORD_START = re.compile(r"(?<![\w/-])\w")
# "What is due before Friday?" bounds an event, and not the time at which it was discussed.
_PROSPECTIVE = re.compile(r"\b(?:is|are|will|due|do|does|must|should|needs?|can|may)\b|'(?:s|ll)\b")
_RETROSPECTIVE = re.compile(
    r"\b(?:did|was|were|had|said|happened|discussed|decided|changed|decisions?|messages?"
    r"|new|recap|summar\w+)\b"
)
# Each step is shorter than the recurrence interval of the expressions that need it.
_OCCURRENCE_STEP_DAYS = (0, 1, 7, 20, 31, 200, 366)


@attrs.frozen
class Period:
    """The half-open interval from `start` to `end`, in Unix seconds."""

    start: int
    end: int


@attrs.frozen
class PeriodMention:
    """A `period`, and the `phrase` that expresses it in a sentence."""

    period: Period
    phrase: str
    has_limits: bool = False
    """It is a range or a bound, and not a single expression."""


@attrs.frozen
class _Operand:
    expression: DateExpression
    end: int
    """The index in the text at which it ends."""
    part: str | None = None
    """The group of `_PART` that precedes `expression`."""
    is_limit: bool = False
    """It limits a range or a bound, where "the end of May" is an instant."""

    def resolve_interval(self, reference: datetime) -> Interval:
        start, end = self.expression.resolve_interval(reference)
        if not self.part:
            return start, end
        third = timedelta(days=(end - start).days // 3) or (end - start) / 3
        match self.part:
            case "start" | "end" if self.is_limit:
                return (start, start) if self.part == "start" else (end, end)
            case "start" | "early":
                return start, start + third
            case "end" | "late":
                return end - third, end
            case "first_week":
                return start, start + timedelta(days=7)
            case "last_week":
                return end - timedelta(days=7), end
        return start + third, end - third


@attrs.frozen
class _Phrase:
    """The syntax of a period, before it is resolved against a time."""

    text: str
    end: int
    prefix: str | None
    """The group of `_PREFIX` that applies to `first`."""
    first: _Operand
    last: _Operand | None = None
    excludes_last: bool = False

    @property
    def is_bound(self) -> bool:
        return self.prefix in ("since", "after", "until", "before")


def parse_period(text: str, now: float, zone: tzinfo) -> Period | None:
    """Return the period that all of `text` expresses at the time `now` in `zone`, or None."""
    normalized_text = " ".join(text.lower().split()).rstrip("?.")
    for phrase in _match_phrases(normalized_text, 0):
        if phrase.end == len(normalized_text):
            return _resolve_phrase(phrase, now, zone)
    return None


def find_period(sentence: str, now: float, zone: tzinfo) -> PeriodMention | None:
    """Return the most specific period in the lowercase `sentence`, or None."""
    is_prospective = bool(_PROSPECTIVE.search(sentence)) and not _RETROSPECTIVE.search(sentence)
    phrases: list[_Phrase] = []
    consumed_end = 0
    for word in _WORD_START.finditer(sentence):
        if word.start() < consumed_end:
            continue
        for phrase in _match_phrases(sentence, word.start()):
            if _is_unambiguous(phrase, sentence):
                consumed_end = phrase.end
                if not (is_prospective and phrase.is_bound and phrase.prefix != "since"):
                    phrases.append(phrase)
                break
    phrases.sort(key=lambda p: (not p.last, not p.is_bound, p.first.expression.rank))
    for phrase in phrases:
        if period := _resolve_phrase(phrase, now, zone):
            return PeriodMention(period, phrase.text, phrase.is_bound or bool(phrase.last))
    return None


def _match_phrases(text: str, start: int) -> Iterator[_Phrase]:
    """Yield each parse of the text at `start`, the longest first."""
    prefix_match = _PREFIX.match(text, start)
    prefixes = [(prefix_match.lastgroup, prefix_match.end())] if prefix_match else []
    for prefix, position in (*prefixes, (None, start)):
        first = _match_operand(text, position)
        if prefix not in ("until", "before"):
            for lower, upper, connector in _match_ranges(text, position, first):
                if not connector["conjunction"] or prefix == "between":
                    is_exclusive = bool(connector["exclusive"])
                    yield _Phrase(
                        text[start : upper.end], upper.end, prefix, lower, upper, is_exclusive
                    )
        if not first or prefix == "between":
            continue
        for bound, pattern in (("since", _ONWARDS), ("until", _BACKWARDS)):
            if suffix := pattern.match(text, first.end):
                yield _Phrase(text[start : suffix.end()], suffix.end(), bound, first)
        end = suffix.end() if (suffix := _SO_FAR.match(text, first.end)) else first.end
        yield _Phrase(text[start:end], end, prefix, first)


def _match_operand(text: str, position: int) -> _Operand | None:
    part = _PART.match(text, position)
    if expression := match_date_expression(text, part.end() if part else position):
        return _Operand(expression, expression.match.end(), part.lastgroup if part else None)
    return None


def _match_ranges(
    text: str, position: int, first: _Operand | None
) -> Iterator[tuple[_Operand, _Operand, re.Match[str]]]:
    """Yield both operands and the connector. In "3-7 May" and "May 3-7", one is only a number."""
    if (
        (number := _NUMBER.match(text, position))
        and (connector := _CONNECTOR.match(text, number.end()))
        and (last := _match_operand(text, connector.end()))
        and (expression := last.expression.replace_number(number[1]))
    ):
        yield _Operand(expression, number.end()), last, connector
    elif first and (connector := _CONNECTOR.match(text, first.end)):
        last = _match_operand(text, connector.end())
        number = _NUMBER.match(text, connector.end())
        if number and not (last and last.end > number.end()):
            last = _complete_operand(text, first, number) or last
        if last:
            yield first, last, connector


def _complete_operand(text: str, first: _Operand, number: re.Match[str]) -> _Operand | None:
    """Return "May 7" for the `number` in "May 3-7", with the year that follows it, if any."""
    if not (last := first.expression.replace_number(number[1])):
        return None
    extended = match_date_expression(last.match[0] + text[number.end() :], 0) or last
    return _Operand(extended, number.end() + len(extended.match[0]) - len(last.match[0]))


def _is_unambiguous(phrase: _Phrase, sentence: str) -> bool:
    ambiguity = phrase.first.expression.ambiguity
    if phrase.last:
        ambiguity = min(ambiguity, phrase.last.expression.ambiguity)
    match ambiguity:
        case Ambiguity.NONE:
            return True
        case Ambiguity.NEEDS_PREPOSITION:
            # "After 3 days" is a delay, and not a date.
            is_delay = phrase.is_bound and phrase.first.expression.is_duration
            is_author = phrase.text.startswith("by ")  # As in "written by April".
            return bool(phrase.prefix or phrase.first.part) and not (is_delay or is_author)
        case Ambiguity.NEEDS_CLAUSE_END:
            has_preposition = phrase.prefix and not phrase.text.startswith(("for ", "of "))
            return bool(has_preposition and _CLAUSE_END.match(sentence, phrase.end))
        case Ambiguity.NEEDS_SINCE:
            return phrase.prefix == "since"


def _resolve_phrase(phrase: _Phrase, now: float, zone: tzinfo) -> Period | None:
    try:
        first, last = _resolve_operands(phrase, datetime.fromtimestamp(int(now), zone))
        start, end = (int(moment.timestamp()) for moment in first)
        last_start, last_end = (int(moment.timestamp()) for moment in last)
    except ValueError, OverflowError:  # Such as 31 February.
        return None
    if phrase.is_bound and phrase.first.expression.is_duration:
        end = start  # "Older than 3 days" refers to the instant 3 days ago.
    elif _COMPARISON.match(phrase.text) and (length := phrase.first.expression.length):
        start = end = int(now - length.total_seconds())
    lower = end if phrase.prefix == "after" else start
    if phrase.last and last_end <= start:
        lower, upper = last_start, end  # The later operand comes first.
    elif phrase.last:
        upper = last_start if phrase.excludes_last else last_end
    elif phrase.prefix in ("since", "after"):
        upper = max(end, int(now) + 1)
    elif phrase.is_bound:
        lower, upper = 1, end if phrase.prefix == "until" else start  # Time 0 means "unknown".
    else:
        upper = end
    return Period(max(lower, 0), max(lower, upper, 0))


def _resolve_operands(phrase: _Phrase, now: datetime) -> tuple[Interval, Interval]:
    """Resolve both ends. A recurring one takes the occurrence that is nearest to the other."""
    first = attrs.evolve(phrase.first, is_limit=phrase.is_bound or bool(phrase.last))
    last = phrase.last and attrs.evolve(phrase.last, is_limit=True)
    if last and first.expression.is_recurring and not last.expression.is_recurring:
        upper = last.resolve_interval(now)
        reference = max(upper[0], upper[1] - timedelta(seconds=1)).astimezone(now.tzinfo)
        return first.resolve_interval(reference), upper
    lower = first.resolve_interval(now)
    if not (last and last.expression.is_recurring):
        return lower, last.resolve_interval(now) if last else lower
    for days in _OCCURRENCE_STEP_DAYS:
        upper = last.resolve_interval(lower[0].astimezone(now.tzinfo) + timedelta(days=days))
        if upper[1] > lower[0]:
            break
    return lower, upper
