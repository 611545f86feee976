"""Decides which words a typo, a prefix or a part of a compound may stand for."""

import re
import string
from collections.abc import Callable, Iterable, Mapping

import attrs
import Stemmer

from silobuzz.nlp.text.terms import fold_text, stem_word

_AFFIX_LENGTH = 4
_PREFIXED_LENGTH_MIN = 6
_COMPOUND_LENGTH_MIN = 2 * _AFFIX_LENGTH
_SUBSTITUTION_LENGTH_MIN = 5
_CERTAIN_SUBSTITUTION_LENGTH_MIN = 7
_TWO_EDITS_LENGTH_MIN = 9
_TYPO_LENGTH_MAX = 24
_HASH_LENGTH_MIN = 6
_WORD = re.compile(r"[^\W_]+")
_HEX_DIGITS = frozenset(string.hexdigits)
_DERIVED_WORD = re.compile(r"(?P<base>\w{3,}?(?P<last>\w))(?P=last)?(?P<ending>er|ed|est|ing|ly)")
_ALPHABETS = [
    "".join(map(chr, range(ord(first), ord(last) + 1)))
    for first, last in ("az", "αω", "ая", "את", "ءي")
]
# A message's language is unknown, so two words match if any of these stems them alike.
_STEMMERS = [
    Stemmer.Stemmer(language, 0)
    for language in """
    german dutch french spanish portuguese italian swedish danish finnish turkish greek
    """.split()  # noqa: SIM905
]


def get_affix_keys(word: str) -> list[str]:
    """Return the keys under which the index lists `word` for searches by its start or end."""
    if len(word) < _PREFIXED_LENGTH_MIN or word.isdigit():
        return []
    prefix_key, suffix_key = get_probe_keys(word)
    is_compound = len(word) >= _COMPOUND_LENGTH_MIN and word.isalpha()
    return [prefix_key, suffix_key] if is_compound else [prefix_key]


def get_probe_keys(word: str) -> tuple[str, str]:
    """Return the affix keys of the words that start, and of those that end, like `word`."""
    return f"{word[:_AFFIX_LENGTH]}*", f"*{word.removesuffix('s')[-_AFFIX_LENGTH:]}"


def is_expandable(word: str) -> bool:
    """Return whether `word` may stand for another. A number or a ticket id never does."""
    return is_hash(word) or (word.isalpha() and len(word) >= _AFFIX_LENGTH)


def is_hash(word: str) -> bool:
    is_mixed = not (word.isdigit() or word.isalpha())
    return len(word) >= _HASH_LENGTH_MIN and is_mixed and _HEX_DIGITS.issuperset(word)


def derive_base_forms(word: str) -> set[str]:
    """Return `word`, and the English words from which a regular ending would derive it."""
    forms = {word, singular := word.removesuffix("s")}
    if match := _DERIVED_WORD.fullmatch(singular):
        forms |= {match["base"], singular.removesuffix(match["ending"])}
        forms |= {match["base"] + "e"} if match["ending"].startswith("e") else set()
    return forms


def generate_edits(word: str) -> set[str]:
    """Return every string that is one deletion, transposition, substitution or insertion away."""
    if not word.isalpha() or len(word) > _TYPO_LENGTH_MAX:
        return set()
    letters = {*word, *next((alphabet for alphabet in _ALPHABETS if word[0] in alphabet), "")}
    edits = set()
    for index in range(len(word) + 1):
        head, tail = word[:index], word[index:]
        edits |= {head + tail[1:], head + tail[1:2] + tail[:1] + tail[2:]}
        edits.update([head + letter + rest for rest in (tail, tail[1:]) for letter in letters])
    return edits - {word}


def replace_words(text: str, corrections: Mapping[str, str]) -> str:
    """Return `text` with each word that is a key of `corrections`, once folded, replaced."""
    return _WORD.sub(lambda match: corrections.get(fold_text(match[0]), match[0]), text)


@attrs.frozen
class WordMatcher:
    is_dictionary_word: Callable[[str], bool] = lambda _: False
    """Two dictionary words are never typos of each other: "lunch" is not "launch"."""
    allows_any_prefix: bool = False
    """Unless set, a dictionary word matches only compounds: "plan" is no prefix of "planet"."""

    def find_similar(self, word: str, vocabulary: Iterable[str]) -> list[str]:
        """Return the words of `vocabulary` that `word` may stand for."""
        if not is_expandable(word):
            return []
        if is_hash(word):
            hashes = filter(is_hash, vocabulary)
            return [other for other in hashes if other.startswith(word) or word.startswith(other)]
        return [
            other
            for other in vocabulary
            if other.isalpha()
            and len(other) >= _AFFIX_LENGTH
            and (
                self._is_part(word, other)
                or self._is_typo(word, other)
                or self._is_inflection(word, other)
            )
        ]

    def is_certain(self, word: str, other: str) -> bool:
        """Return whether `word` means `other`, one of its similar words, in any context."""
        if self.is_dictionary_word(word):
            return False
        if word in other:
            return True
        is_long = len(word) >= _CERTAIN_SUBSTITUTION_LENGTH_MIN and self.is_dictionary_word(other)
        return word[0] == other[0] and (
            (_measure_distance(word, other) == 1 and (is_long or not _is_substitution(word, other)))
            or other.startswith(word[:-1])
        )

    def _is_part(self, word: str, other: str) -> bool:
        singular, other_singular = word.removesuffix("s"), other.removesuffix("s")
        if other.startswith(word):
            if self.allows_any_prefix or not self.is_dictionary_word(word):
                return True
            remainder = other[len(word) :]
        elif len(singular) >= _AFFIX_LENGTH and other_singular.endswith(singular):
            remainder = other_singular.removesuffix(singular)
        else:
            return False
        return len(remainder) >= _AFFIX_LENGTH and (
            self.is_dictionary_word(remainder) or not self.is_dictionary_word(other)
        )

    def _is_typo(self, word: str, other: str) -> bool:
        distance, stem = _measure_distance(word, other), stem_word(word)
        is_near = distance <= 1 + (len(word) >= _TWO_EDITS_LENGTH_MIN and word[0] == other[0])
        if not is_near and not (
            len(stem) > _SUBSTITUTION_LENGTH_MIN and _measure_distance(stem, stem_word(other)) <= 1
        ):
            return False
        is_known = self.is_dictionary_word(word)
        if is_known and self.is_dictionary_word(other):
            return False
        # A substitution in a short or a correct word usually gives another word: SAML, YAML.
        is_strict = is_known or len(word) < _SUBSTITUTION_LENGTH_MIN
        return not is_strict or (distance == 1 and not _is_substitution(word, other))

    def _is_inflection(self, word: str, other: str) -> bool:
        return (
            word[:_AFFIX_LENGTH] == other[:_AFFIX_LENGTH]
            and not self.is_dictionary_word(word)
            and any(stemmer.stemWord(word) == stemmer.stemWord(other) for stemmer in _STEMMERS)
        )


def _measure_distance(word: str, other: str) -> int:
    """Return the number of edits between the two, of which a transposition is one, up to 3."""
    from rapidfuzz.distance import OSA  # Deferred, since storing a message needs none of it.

    return OSA.distance(word, other, score_cutoff=2)


def _is_substitution(word: str, other: str) -> bool:
    return len(word) == len(other) and sorted(word) != sorted(other)
