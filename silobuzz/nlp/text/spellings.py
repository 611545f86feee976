"""Other spellings of a text's words. The index stores them, and a question matches by them too."""

import re
from collections.abc import Iterator
from itertools import islice, pairwise

import attrs
import Stemmer

from silobuzz.nlp.text.strikethrough import remove_struck_text
from silobuzz.nlp.text.terms import (
    WORD_CHARACTERS_MAX,
    extract_content_words,
    extract_emoji,
    fold_text,
    get_broader_versions,
    split_words,
)
from silobuzz.nlp.text.user_keys import find_user_keys
from silobuzz.nlp.text.values import find_values

# With these, a compound is written closed, hyphenated or open: oncall, on-call, on call.
_PARTICLES = frozenset({"on", "in", "off", "out", "up", "down", "over", "back"})
_CONNECTED_WORDS = re.compile(r"(?<![^\W_])[^\W_]++(?:[-_][^\W_]++)+")
_CASE_CHANGE = re.compile(r"[A-Z](?:(?<=[a-z0-9].)|(?<=[A-Z].)[a-z]{2})")
_ALPHANUMERIC_RUN = re.compile(r"[^\W_]{4,64}")
_CASE_BOUNDARY = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_CODE_IDENTIFIER = re.compile(r"\b(?:[a-z]{2,}|(?:[A-Z][a-z]+){2})[A-Z][a-z][A-Za-z0-9]*")
_DIGIT = re.compile(r"\d")
_DIGIT_GROUPS = re.compile(r"(?<![\w.-])\d{1,15}(?:(?:\) ?| \(|[ .-])\d{2,8}){0,5}(?!\w)")
_SCANNED_CHARACTERS_MAX = 20_000
"""Beyond this, a value matches only as it is written."""
_VALUES_MAX = 500
_PHONE_DIGITS_MIN = 7
_NATIONAL_DIGITS = 10
_SEMITIC_WORD = re.compile("[\u05d0-\u05ea\u0621-\u064a]{3,}")
# A conjunction, a preposition and the article are written as prefixes of their noun.
_ARABIC_PREFIX = re.compile("^(?:[وف]?(?:[بك]?ال|لل))(?=..)")
_HEBREW_PREFIX = re.compile("ו?(?:כ?ש)?[בלכמ]?ה?")
_HEBREW_STEM_CHARACTERS_MIN = 3

_ARABIC = Stemmer.Stemmer("arabic", 0)


@attrs.frozen
class Spelling:
    """`words`, all together, are another way to write `source`."""

    source: str
    words: tuple[str, ...]


def extract_index_words(text: str) -> set[str]:
    """Return every word by which `text` is found, except in its struck-through spans."""
    text = remove_struck_text(text)
    words = {*extract_content_words(text), *extract_emoji(text), *find_user_keys(text)}
    words.update(*[get_broader_versions(word) for word in words if "." in word])
    words.update(*[spelling.words for spelling in find_spellings(text)])
    return words


def extract_written_words(text: str) -> set[str]:
    """Return the content words of `text` and their camelCase parts, without other spellings."""
    text = remove_struck_text(text)
    return set(extract_content_words(text)).union(*[part.words for part in _split_camel_case(text)])


def space_identifiers(text: str) -> str:
    """Return `text` with maxUploadSize as "max Upload Size". A name like GitHub is unchanged."""
    if not _CASE_CHANGE.search(text):
        return text
    return _CODE_IDENTIFIER.sub(lambda match: _CASE_BOUNDARY.sub(" ", match[0]), text)


def find_spellings(text: str) -> Iterator[Spelling]:
    """Yield the other spellings of the identifiers, compounds, values and nouns of `text`."""
    yield from _split_camel_case(text)
    yield from _join_compounds(text)
    if _DIGIT.search(text):
        yield from _normalize_numbers(text if text.isascii() else fold_text(text))
    if not text.isascii():
        for word in _SEMITIC_WORD.findall(" ".join(extract_content_words(text))):
            yield from (Spelling(word, (base,)) for base in _remove_affixes(word))


def _split_camel_case(text: str) -> Iterator[Spelling]:
    for run in _ALPHANUMERIC_RUN.findall(text) if _CASE_CHANGE.search(text) else ():
        if not run.islower() and len(parts := _CASE_BOUNDARY.split(run)) > 1:
            words = tuple(word for word in extract_content_words(" ".join(parts)) if len(word) > 1)
            if words:
                yield Spelling(run, words)


def _join_compounds(text: str) -> Iterator[Spelling]:
    if "-" in text or "_" in text:
        connected = " ".join([part for part in text.split() if "-" in part or "_" in part])
        for source in _CONNECTED_WORDS.findall(connected):
            # "3-5" is not 35.
            if not source[0].isdigit() and (joined := "".join(split_words(source))):
                yield Spelling(source, (joined[:WORD_CHARACTERS_MAX],))
    words = split_words(text)
    if not _PARTICLES.isdisjoint(words):
        for first, second in pairwise(words):
            if first in _PARTICLES or second in _PARTICLES:
                yield Spelling(f"{first} {second}", (first + second,))


def _normalize_numbers(text: str) -> Iterator[Spelling]:
    text = text[:_SCANNED_CHARACTERS_MAX]
    for value in islice(find_values(text), _VALUES_MAX):
        source = text[value.start : value.end]
        if value.canonical != source or not value.number:
            yield Spelling(source, (value.canonical,))
        if value.number and value.number != value.canonical:
            yield Spelling(source.split()[0], (value.number,))
    has_enough_digits = len(_DIGIT.findall(text)) >= _PHONE_DIGITS_MIN
    for source in _DIGIT_GROUPS.findall(text) if has_enough_digits else ():
        if len(digits := "".join(filter(str.isdigit, source))) >= _PHONE_DIGITS_MIN:
            for number in {digits, digits[-_NATIONAL_DIGITS:]} - {source}:
                yield Spelling(source, (number,))


def _remove_affixes(word: str) -> list[str]:
    if word[0] >= "\u0621":
        noun = _ARABIC_PREFIX.sub("", word)
        return [noun, str(_ARABIC.stemWord(noun)) or noun]
    # A noun may itself start with any of these letters, so every split is kept.
    ends = range(1, len(word) - _HEBREW_STEM_CHARACTERS_MIN + 1)
    return [word[end:] for end in ends[:5] if _HEBREW_PREFIX.fullmatch(word, 0, end)]
