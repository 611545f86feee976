"""Finds what else counts as a match for each term of a question.

The index has no vocabulary. Its hashes only point to readable rows, and the similar words are
read from those. So a hidden or an erased word can take no part in a result.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from itertools import compress, pairwise
from operator import attrgetter

import attrs

from silobuzz.journal.tables.search_entries import hash_affix_key, hash_term, hash_words
from silobuzz.models.vectors import Floats
from silobuzz.nlp.intent.question import Question, get_first_name
from silobuzz.nlp.text.sentences import is_question
from silobuzz.nlp.text.similar_words import (
    WordMatcher,
    generate_edits,
    get_affix_keys,
    get_probe_keys,
    is_expandable,
    is_hash,
    replace_words,
)
from silobuzz.nlp.text.spellings import extract_written_words, find_spellings
from silobuzz.nlp.text.terms import extract_content_words, split_words
from silobuzz.search.candidates import Query, TermAliases
from silobuzz.search.index.scan import Scan
from silobuzz.search.offered import OfferedMemory

_EXPANDED_WORDS_MAX = 4
_SIMILAR_WORDS_MAX = 8
_KEYWORDS_MAX = 3
_CONTEXT_SHARE_MIN = 0.6
_ROWS_PER_TERM = 3
_ROWS_PER_AFFIX = 8
_AFFIX_ROUNDS_MAX = 4
_PART_LENGTH_MIN = 2
_HASH_LENGTHS = range(7, 13)
_NUMBERED_WORD = re.compile(r"([a-z]{3,})([0-9]+)")


def find_spelling_aliases(question: Question) -> dict[int, set[frozenset[int]]]:
    """Return the other spellings of the words of `question`, and the keys for its names."""
    aliases: dict[int, set[frozenset[int]]] = defaultdict(set)
    spellings = [(item.source, item.words) for item in find_spellings(question.text)]
    spellings += [
        (f"{first} {second}", (first + second,))
        for first, second in pairwise(split_words(question.text))
        if {first, second}.issubset(question.words) and not (first + second).isdigit()
    ]
    spellings += [
        (word, match.groups())
        for word in question.words
        if (match := _NUMBERED_WORD.fullmatch(word))
    ]
    terms = set(map(hash_term, question.words))
    for source, words in spellings:
        for term in terms.intersection(map(hash_term, extract_content_words(source))):
            aliases[term].add(frozenset(map(hash_term, words)))
    for name in filter(attrgetter("word"), question.names):
        aliases[hash_term(name.word)].update(frozenset({hash_term(key)}) for key in name.people)
    return dict(aliases)


def correct_names(
    text: str, query: Query, names: Iterable[str], is_dictionary_word: Callable[[str], bool]
) -> str:
    """Return `text` with each absent word of `query` that misspells one first name corrected."""
    absent = [word for word in query.question.words if hash_term(word) in query.absent_terms]
    first_names = set(map(get_first_name, names)) if absent else set()
    matcher, corrections = WordMatcher(is_dictionary_word), {}
    for word in absent[:_EXPANDED_WORDS_MAX]:
        near = [name for name in first_names if name[:1] == word[0] and word not in name]
        similar = [n for n in matcher.find_similar(word, near) if matcher.is_certain(word, n)]
        if len(similar) == 1:
            corrections[word] = similar[0].title()
    return replace_words(text, corrections)


def _select_offered(
    word: str,
    matcher: WordMatcher,
    question: Question,
    offered: Collection[OfferedMemory],
    *,
    needs_context: bool,
) -> list[str]:
    """Return the words of `offered` that `word` may stand for, the certain ones first.

    If `needs_context`, any other must occur in a text with most of the rest of `question`.
    """
    other_terms = set(map(hash_term, question.words)) - {hash_term(word)}
    plausible = {
        other: None
        for item in offered
        for other in matcher.find_similar(word, sorted(extract_written_words(item.memory.text)))
        if not needs_context
        or matcher.is_certain(word, other)
        or len(other_terms & item.term_hashes) >= _CONTEXT_SHARE_MIN * max(len(other_terms), 1)
    }
    ordered = sorted(plausible, key=lambda other: not matcher.is_certain(word, other))
    return ordered[:_SIMILAR_WORDS_MAX]


@attrs.frozen
class TermExpander:
    """Expands the words that no readable row holds."""

    _scan: Scan
    _load_texts: Callable[[Iterable[int]], list[str]]
    """Returns the texts of the readable rows with the given seqs."""
    _is_dictionary_word: Callable[[str], bool]

    def expand_question(
        self, question: Question, offered: Collection[OfferedMemory] = ()
    ) -> tuple[Question, TermAliases]:
        """Return `question` with its `text` respelled for the models, and its terms' aliases.

        The words of `offered`, a remote store's results, count as held, and as similar ones.
        """
        held_terms = set[int]().union(*(item.term_hashes for item in offered))
        aliases = find_spelling_aliases(question)
        scan = self._scan.with_aliases(aliases)
        absent = [
            word
            for word in question.words
            if is_expandable(word)
            and hash_term(word) not in held_terms
            and not scan.count_holders(hash_term(word))
        ]
        if not absent:
            return question, aliases
        held_weights = scan.weigh_terms(filter(scan.count_holders, map(hash_term, question.words)))
        total = sum(held_weights.values())
        coverage = scan.compute_coverage({t: weight / total for t, weight in held_weights.items()})
        is_keyword_search = len(question.words) <= _KEYWORDS_MAX and not is_question(question.text)
        matcher = WordMatcher(self._is_dictionary_word, is_keyword_search)
        corrections = {}
        for word in sorted(absent, key=self._is_dictionary_word)[:_EXPANDED_WORDS_MAX]:
            is_known = self._is_dictionary_word(word)
            needs_context = not is_keyword_search and (is_known or bool(held_weights))
            phrases = self._find_splits(word, coverage) or self._select_similar(
                word, matcher, coverage, needs_context=needs_context
            )
            phrases = phrases or _select_offered(
                word, matcher, question, offered, needs_context=not is_keyword_search
            )
            for phrase in phrases:
                terms = frozenset(map(hash_term, phrase.split()))
                aliases.setdefault(hash_term(word), set()).add(terms)
            if phrases and (is_keyword_search or not is_known):
                corrections[word] = phrases[0]
        return attrs.evolve(question, text=replace_words(question.text, corrections)), aliases

    def _find_splits(self, word: str, coverage: Floats) -> list[str]:
        """Return the phrases, such as "health check", that a readable row has for `word`."""
        indices = range(_PART_LENGTH_MIN, len(word) - _PART_LENGTH_MIN + 1)
        splits = [(word[:index], word[index:]) for index in indices]
        held = self._scan.filter_indexed(hash_words(part for split in splits for part in split))
        phrases = []
        for split in splits:
            if held.issuperset(terms := tuple(hash_words(split))):
                texts = self._load_texts(
                    self._scan.sample_holders(terms, _ROWS_PER_AFFIX, coverage)
                )
                if any(
                    pair == terms
                    for text in texts
                    for pair in pairwise(hash_words(split_words(text)))
                ):
                    phrases.append(" ".join(split))
        return phrases

    def _select_similar(
        self, word: str, matcher: WordMatcher, coverage: Floats, *, needs_context: bool
    ) -> list[str]:
        """Return the readable words that `word` may stand for, likeliest first.

        `coverage` is each row's share of the question's other terms. If `needs_context`, a match
        that is not certain must occur in a row with most of them.
        """
        similar = matcher.find_similar(word, self._read_vocabulary(word, coverage))
        shares = {w: self._scan.find_best_coverage(hash_term(w), coverage) for w in similar}
        plausible = [
            other
            for other in similar
            if not needs_context
            or matcher.is_certain(word, other)
            or shares[other] >= _CONTEXT_SHARE_MIN
        ]
        share_min = _CONTEXT_SHARE_MIN * max(map(shares.__getitem__, plausible), default=0)

        def get_sort_key(other: str) -> tuple[float, bool, int, str]:
            holder_count = self._scan.count_holders(hash_term(other))
            return -shares[other], not matcher.is_certain(word, other), -holder_count, other

        likely = (other for other in plausible if shares[other] >= share_min)
        return sorted(likely, key=get_sort_key)[:_SIMILAR_WORDS_MAX]

    def _read_vocabulary(self, word: str, coverage: Floats) -> set[str]:
        """Return readable words, among which are those that are similar to `word`."""
        variants = [word[:n] for n in _HASH_LENGTHS] if is_hash(word) else [*generate_edits(word)]
        terms = hash_words(variants)
        held = self._scan.filter_indexed(terms)
        samples = (self._scan.sample_holders([term], _ROWS_PER_TERM, coverage) for term in held)
        return self._read_words([seq for seqs in samples for seq in seqs]).union(
            # The sample for "deploy" may well lack the form "deployment".
            filter(self._is_dictionary_word, compress(variants, map(held.__contains__, terms))),
            *(self._read_affixed_words(key, coverage) for key in get_probe_keys(word)),
        )

    def _read_affixed_words(self, key: str, coverage: Floats) -> set[str]:
        """Return words with the affix `key`. Each round skips the rows of the words found."""
        words: set[str] = set()
        for _ in range(_AFFIX_ROUNDS_MAX):
            seqs = self._scan.sample_holders(
                [hash_affix_key(key)], _ROWS_PER_AFFIX, coverage, set(map(hash_term, words))
            )
            words |= {word for word in self._read_words(seqs) if key in get_affix_keys(word)}
            if len(seqs) < _ROWS_PER_AFFIX:
                break
        return words

    def _read_words(self, seqs: Collection[int]) -> set[str]:
        texts = self._load_texts(seqs) if seqs else []
        return {word for text in texts for word in extract_written_words(text)}
