"""The words of a text as they were typed, for finding and matching names.

Unlike a search term, a word keeps its spelling and its position, and `INC-412` is one word.
"""

import functools
import itertools
import re
from collections.abc import Iterator, Sequence

import attrs

from silobuzz.nlp.text.terms import extract_content_words, fold_text, split_words, stem_word

_TEXT_CHARACTERS_MAX = 1200
_WORD_CHARACTERS_MAX = 40
_NON_PROSE = re.compile(
    r"```.*?(?:```|$)|\b[a-z]{2,10}://\S+|\b(?:nostr:)?n(?:pub|profile|event|ote)1\w{20,}"
    r"|\[secret\]|\S{1,64}@\w+\.\S+",
    re.DOTALL,
)
_LETTER = r"[\w\u0300-\u036f\u0900-\u0963\u0966-\u0dff]"
_WORD = re.compile(rf"(#(?=\d))?[^\W_]{_LETTER}*(?:[-.'’]{_LETTER}+)*(?:\+\+|#(?!\w))?|&")
_LIST_ITEM = re.compile(r"^[ \t]*(?:[-*•]|\d{1,2}[.)]) ", re.MULTILINE)
_LIST_ITEMS_MIN = 3
_POSSESSIVE = re.compile(r"['’]s$", re.IGNORECASE)
_JOINER = re.compile(r"^#|[-_'’]")
_SENTENCE_END = re.compile(r"[.!?:\n]")
_UNSPACED_SCRIPT = re.compile("[\u0e00-\u109f\u1780-\u17ff\u3041-\u9fff\uac00-\ud7af]")


@attrs.frozen(cache_hash=True)
class Word:
    text: str = attrs.field(repr=False)
    key: str = attrs.field(repr=False)
    """Equal for spellings that differ in case, accents, hyphens or inflection."""
    is_content: bool
    """False for a stop word."""
    is_adjacent: bool
    """Only a space separates it from the previous word."""
    starts_sentence: bool


def parse_words(text: str) -> list[Word]:
    """Return the words at the start of `text`, outside its links and code blocks."""
    prose = _NON_PROSE.sub("\n", text[:_TEXT_CHARACTERS_MAX])
    words: list[Word] = []
    end = 0
    for match in _WORD.finditer(prose):
        gap = prose[end : match.start()]
        starts_sentence = not words or (gap != " " and _SENTENCE_END.search(gap) is not None)
        # A token of an unspaced script may be a whole clause, which the cache must not retain.
        build_words = _build_words if match[0].isascii() else _build_words.__wrapped__
        words += build_words(match[0], gap == " ", starts_sentence)
        end = match.end()
    return words


@functools.lru_cache(maxsize=1 << 14)
def _build_words(token: str, is_adjacent: bool, starts_sentence: bool) -> tuple[Word, ...]:
    spelling = _POSSESSIVE.sub("", token)
    if _UNSPACED_SCRIPT.search(spelling):
        parts = split_words(spelling)
        return tuple(Word(part, build_key(part), len(part) > 1, False, False) for part in parts)
    if len(spelling) > _WORD_CHARACTERS_MAX or not (key := build_key(spelling)):
        return ()
    is_content = bool(extract_content_words(spelling))
    return (Word(spelling, key, is_content, is_adjacent, starts_sentence),)


def is_roundup(text: str) -> bool:
    """Return whether `text` is a list, such as standup notes, whose items have their own topics."""
    return len(_LIST_ITEM.findall(text[:_TEXT_CHARACTERS_MAX])) >= _LIST_ITEMS_MIN


@functools.lru_cache(maxsize=1 << 14)
def build_key(spelling: str) -> str:
    """Return the `Word.key` of `spelling`. The words of a phrase are joined first."""
    joined = "".join(_JOINER.sub("", part) for part in fold_text(spelling).split())
    return stem_word(joined) if joined else ""


def collect_keys(words: Sequence[Word]) -> frozenset[str]:
    """Return every key that `words` mention: of each word, its parts, and each adjacent pair."""
    return frozenset(_iterate_keys(words))


def _iterate_keys(words: Sequence[Word]) -> Iterator[str]:
    for word in words:
        yield word.key
        if not word.text.isalnum():
            yield from map(build_key, _JOINER.split(word.text))
    for first, second in itertools.pairwise(words):
        if second.is_adjacent and second.is_content:
            yield build_key(f"{first.text} {second.text}")
