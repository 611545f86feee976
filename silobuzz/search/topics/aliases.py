"""Infers that two spellings are one name: one abbreviates or misspells the other, and either
their messages share a topic or the encoder knows them as synonyms.
"""

import collections
import difflib
from collections.abc import Iterator, Sequence

import numpy as np

from silobuzz.models.message_encoder import ALONE
from silobuzz.models.vectors import Floats
from silobuzz.nlp.text.topic_names import TopicName
from silobuzz.nlp.text.words import Word
from silobuzz.search.topics.documents import Document, MentionIndex, encode_name
from silobuzz.search.topics.naming import choose_spelling
from silobuzz.search.topics.tagger import is_rare_word, is_uncommon_word

_CONTEXT_LOGIT_MIN = -1.5
_NAME_COSINE_MIN = 0.4
_NAME_SCORE_MIN = 0.05
_VOWELS = frozenset("aeiou")
_ABBREVIATIONS_MAX = 8
_CLIPPED_LETTERS_MAX = 3
_SHORT_LETTERS_MAX = 4
_MISSPELLING_LETTERS_MIN = 6
_MISSPELLING_RATIO_MIN = 0.85


class AliasFinder:
    """Finds aliases among `documents`, whose `score_pairs` is `logits`."""

    def __init__(self, documents: Sequence[Document], logits: Floats) -> None:
        self.mentions = MentionIndex(documents)
        self._logits = logits
        self._occurrences: dict[str, list[tuple[int, Word]]] = collections.defaultdict(list)
        self._candidate_keys: dict[str, dict[str, None]] = collections.defaultdict(dict)
        self._spellings: dict[str, str] = {}
        for index, document in enumerate(documents):
            for word, score in zip(document.words, document.name_scores, strict=True):
                self._occurrences[word.key].append((index, word))
                if word.is_content and score >= _NAME_SCORE_MIN:
                    self._candidate_keys[word.key[0]][word.key] = None

    def find_aliases(self, name: TopicName) -> list[TopicName]:
        """Return the other spellings of `name`. Each is mentioned in one of the documents."""
        holders = sorted(self.mentions.find_holders([name]))
        aliases = []
        for text, indices in self._iterate_candidates(name) if holders else ():
            others = sorted(set(indices).difference(holders))
            if others and (
                self._measure_agreement(holders, others) >= _CONTEXT_LOGIT_MIN
                or _compare_names(name.text, text) >= _NAME_COSINE_MIN
            ):
                aliases.append(TopicName.from_text(text))
        return aliases

    def _measure_agreement(self, holders: Sequence[int], others: Sequence[int]) -> float:
        """Return the mean logit of each message with its nearest one on the other side."""
        block = self._logits[np.ix_(holders, others)]
        return float(min(block.max(axis=0).mean(), block.max(axis=1).mean()))

    def _iterate_candidates(self, name: TopicName) -> Iterator[tuple[str, list[int]]]:
        spellings = name.text.lower().split()
        initials = "".join(spelling[0] for spelling in spellings)
        for key in self._candidate_keys.get(name.key[:1], ()):
            text = self._choose_spelling(key)
            if len(spellings) == 1:
                is_variant = key != name.key and are_variants(spellings[0], text.lower())
            else:
                is_variant = text.lower() == initials and (text.isupper() or is_rare_word(text))
            if is_variant:
                yield text, [index for index, _ in self._occurrences[key]]

    def _choose_spelling(self, key: str) -> str:
        if key not in self._spellings:
            self._spellings[key] = choose_spelling([word for _, word in self._occurrences[key]])
        return self._spellings[key]


def list_abbreviations(name: TopicName) -> list[str]:
    """Return the likeliest short forms of `name`, by which to search for its aliases."""
    first, *others = spellings = name.text.lower().split()
    if others:
        return ["".join(spelling[0] for spelling in spellings)]
    pairs = (first[0] + letter for letter in first[1:] if letter not in _VOWELS)
    forms = dict.fromkeys([_build_numeronym(first), *pairs])
    return [form for form in forms if are_variants(form, first)][:_ABBREVIATIONS_MAX]


def are_variants(first: str, second: str) -> bool:
    """Return whether one lower-case word could abbreviate or misspell the other."""
    short, long = sorted((first, second), key=len)
    if short == _build_numeronym(long) and len(long) > _SHORT_LETTERS_MAX:
        return True
    if not (short.isalpha() and long.isalpha() and len(short) > 1 and is_uncommon_word(short)):
        return False
    if len(short) <= _SHORT_LETTERS_MAX:
        letters = iter(long)
        is_subsequence = all(letter in letters for letter in short)
        is_plausible = is_rare_word(long) or _VOWELS.isdisjoint(short)
        return is_subsequence and is_plausible and len(long) > len(short) + 2
    is_clipped = long.startswith(short) and len(long) - len(short) <= _CLIPPED_LETTERS_MAX
    return all(map(is_rare_word, (short, long))) and (is_clipped or _is_misspelled(short, long))


def _is_misspelled(short: str, long: str) -> bool:
    # An upper bound on the ratio comes first, since `SequenceMatcher` is slow.
    shared_count = sum(map(long.__contains__, short))
    return (
        len(short) >= _MISSPELLING_LETTERS_MIN
        and 2 * shared_count >= _MISSPELLING_RATIO_MIN * (len(short) + len(long))
        and difflib.SequenceMatcher(None, short, long).ratio() >= _MISSPELLING_RATIO_MIN
    )


def _build_numeronym(word: str) -> str:
    """Return "k8s" for "kubernetes"."""
    return f"{word[0]}{len(word) - 2}{word[-1]}"


def _compare_names(first: str, second: str) -> float:
    return float(np.dot(*(encode_name(n).vectors[ALONE] for n in (first, second))))
