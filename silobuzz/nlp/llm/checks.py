"""Exact checks of a model's text: its links, numbers, dates and names must be in its sources.

Wording is not checked, so a paraphrase or a translation passes.
"""

import datetime
import re
from collections.abc import Collection, Iterator, Sequence
from decimal import Decimal

import attrs

from silobuzz.nlp.text.relative_dates import resolve_dates
from silobuzz.nlp.text.terms import fold_text, split_words

_MONTHS = """
    january february march april may june july august september october november december
    """.split()  # noqa: SIM905
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_CARDINALS = """
    zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen
    sixteen seventeen eighteen nineteen twenty
    """.split()  # noqa: SIM905
_NUMBER_WORDS = {word: value for value, word in enumerate(_CARDINALS)} | {
    word: 10 * tens
    for tens, word in enumerate(
        ("thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"), 3
    )
}
_MULTIPLIERS = {"k": 10**3, "thousand": 10**3, "m": 10**6, "million": 10**6, "billion": 10**9}
_INFLECTED_STEM_LENGTH_MIN = 4

_LINK = re.compile(r"(?:\w+://|www\.)\S+|[\w.+-]+@[\w.-]+|(?:[a-z\d-]{2,}\.)+[a-z]{2,}(?:/\S*)?")
_NUMBER = re.compile(
    r"(?P<digits>\d{1,3}(?:[,. ]\d{3})+(?![\d.,]\d|\d)|\d+(?:[.,:]\d+)*)"
    r"(?: ?(?P<unit>k|m|thousand|million|billion|pm)\b)?"
)
_GROUPED_DIGITS = re.compile(r"[1-9]\d{0,2}(?:[,. ]\d{3})+")
_WORD = re.compile(r"(?P<boundary>^|[.!?:;¿¡。]\s*)?\W*?(?P<word>[^\W\d_]+)")
# German capitalizes every noun, so there a capital letter does not mark a name.
_GERMAN_WORDS = frozenset(
    {"der", "das", "ist", "sind", "und", "wird", "nicht", "fur", "wir", "auf"}
)
_NON_ENGLISH_WORDS = _GERMAN_WORDS | frozenset(
    "el la los las le les est pour que para por il che di het een nao uma och att jest".split()  # noqa: SIM905
)


@attrs.frozen
class Source:
    text: str = attrs.field(repr=False)
    names: tuple[str, ...] = ()
    """The names of its author and its channel."""
    created_at: int = 0
    zones: tuple[datetime.tzinfo, ...] = (datetime.UTC,)
    """The time zones in which `created_at` may be read."""


def find_unsupported(
    text: str, sources: Sequence[Source], *, question: str = "", people: Collection[str] = ()
) -> list[str]:
    """Return the links, numbers, dates and names in `text` that no one of `sources` has.

    `question` can support a name, but no value. `people` are names even at a sentence's start.
    """
    evidence = fold_text(" \n ".join(part for s in sources for part in (s.text, *s.names)))
    known_links = [_trim_link(link) for link in _LINK.findall(evidence)]
    remainder = fold_text(text)
    links = [_trim_link(link) for link in _LINK.findall(remainder)]
    remainder = _LINK.sub(" ", remainder)
    for date in _list_dates(sources):
        remainder = re.sub(_build_date_pattern(date), " ", remainder)
    return [
        *(link for link in links if not any(_is_same_link(link, known) for known in known_links)),
        *_find_unsupported_numbers(remainder, evidence),
        *_find_unsupported_days(text, remainder, evidence),
        *_find_unsupported_names(text, f"{evidence} {question}", people),
    ]


def _trim_link(link: str) -> str:
    return link.partition("](")[0].rstrip(".,;:!?)]>'\"`/").split("://", 1)[-1].removeprefix("www.")


def _is_same_link(link: str, known: str) -> bool:
    return link in (known, known.partition("/")[0])


def _list_dates(sources: Sequence[Source]) -> Iterator[datetime.date]:
    """Yield the day on which each source was written, and the days that it refers to."""
    for source in sources:
        for zone in source.zones if source.created_at else ():
            yield datetime.datetime.fromtimestamp(source.created_at, zone).date()
            yield from (date for _, date in resolve_dates(source.text, source.created_at, zone))


def _build_date_pattern(date: datetime.date) -> str:
    day, month = rf"0?{date.day}(?:st|nd|rd|th)?", rf"{_MONTHS[date.month - 1][:3]}[a-z]*"
    weekday = rf"(?:{_WEEKDAYS[date.weekday()]},? \(?)?"
    return rf"\b{weekday}(?:{date}|(?:{day} (?:of )?{month}|{month} {day})(?:,? {date.year})?)\b"


def _find_unsupported_numbers(text: str, evidence: str) -> Iterator[str]:
    known = {str(_NUMBER_WORDS[word]) for word in split_words(evidence) if word in _NUMBER_WORDS}
    for match in _NUMBER.finditer(evidence):
        known |= _list_spellings(match)
        if match["unit"] in (None, "m"):  # "30m" may be minutes, and "3 100" two numbers.
            known |= set(map(_normalize_digits, match["digits"].split()))
    for match in _NUMBER.finditer(text):
        if not _list_spellings(match) & known:
            yield match[0]
    # "One" is more often a pronoun, and "two" often counts the items of the answer itself.
    for word in split_words(text):
        if (value := _NUMBER_WORDS.get(word, 0)) > 2 and str(value) not in known:
            yield word


def _list_spellings(match: re.Match[str]) -> set[str]:
    """Return the normal forms of a `_NUMBER`: 1,500 is 1.5k, and 3pm is 15:00."""
    digits, unit = _normalize_digits(match["digits"]), match["unit"]
    if unit == "pm" and len(hour := digits.partition(".")[0]) <= 2:
        return {digits, f"{int(hour) % 12 + 12}{digits.removeprefix(hour)}"}
    if unit in _MULTIPLIERS and digits.count(".") <= 1:
        return {f"{(Decimal(digits) * _MULTIPLIERS[unit]).normalize():f}"}
    return {digits}


def _normalize_digits(digits: str) -> str:
    if _GROUPED_DIGITS.fullmatch(digits):
        return re.sub(r"\D", "", digits)
    return re.sub(r"^0+(?=\d)|\.00$", "", re.sub(r"[,:]", ".", digits))


def _find_unsupported_days(text: str, remainder: str, evidence: str) -> Iterator[str]:
    """Yield English weekdays and months, unless they may translate those of another language."""
    words = set(split_words(evidence))
    if words & _NON_ENGLISH_WORDS or sum(map(str.isascii, words)) < 0.7 * len(words):
        return
    for word in split_words(remainder):
        name = word.removesuffix("s")
        is_day = name in (*_WEEKDAYS, *_MONTHS) and (name != "may" or "May" in text[1:])
        if is_day and not any(len(known) >= 3 and f"{name}s".startswith(known) for known in words):
            yield word


def _find_unsupported_names(text: str, evidence: str, people: Collection[str]) -> Iterator[str]:
    known = {part for word in split_words(evidence) for part in re.split(r"\d+", word)}
    person_words = {word for name in people for word in split_words(name)}
    is_german = bool(_GERMAN_WORDS.intersection(split_words(text)))
    for match in _WORD.finditer(text):
        word, name = match["word"], fold_text(match["word"])
        is_common = match["boundary"] is not None or is_german
        is_name = word[0].isupper() and len(word) > 1 and (name in person_words or not is_common)
        is_day = name.removesuffix("s") in (*_WEEKDAYS, *_MONTHS)
        if is_name and not is_day and not _has_word(name, known):
            yield word


def _has_word(word: str, known: Collection[str]) -> bool:
    """Return whether `known` has `word`, allowing for the ending of a plural or a case."""
    stem = word[: max(len(word) - 2, _INFLECTED_STEM_LENGTH_MIN)]
    return all(part in known for part in split_words(word)) or any(
        len(stem) >= _INFLECTED_STEM_LENGTH_MIN
        and other.startswith(stem)
        and len(other) <= len(word) + 2
        for other in known
    )
