"""Keyword search in the shared rows. It reads a bounded number of rows, however common a term."""

import itertools
import math
from collections.abc import Callable, Collection, Mapping, Sequence

import attrs
from psycopg import Connection, sql

from silobuzz.nlp.text.similar_words import (
    WordMatcher,
    generate_edits,
    get_affix_keys,
    get_probe_keys,
    is_expandable,
)
from silobuzz.nlp.text.spellings import extract_written_words
from silobuzz.nlp.text.terms import stem_word
from silobuzz.stores.postgres.search_scope import SearchScope, select_seqs

_HOLDERS_MAX = 300
"""A term with this many holders is common, and is sought only in combinations."""
_COMBINED_TERMS_MAX = 4
_NEWEST_ROW_COUNT = 1000
_SAMPLED_HOLDER_COUNT = 20
_EXPANDED_WORDS_MAX = 4
_SIMILAR_WORDS_MAX = 8
_VOCABULARY_ROUNDS_MAX = 4
_VOCABULARY_ROWS_PER_ROUND = 16
_VOCABULARY_SCANNED_COUNT = 2000
_TERMS_PER_SCAN = 32
"""A GIN scan compares each match with each term, so several short scans are faster than one."""

_HOLDERS = sql.SQL(
    "SELECT {index}, ARRAY("
    "SELECT seq FROM memories WHERE terms @> {terms}::text[] AND {condition} LIMIT {limit})"
)
_NEWEST = """
    SELECT seq FROM memories WHERE {partition} AND {is_shared}
    ORDER BY created_at DESC LIMIT {count}
"""
_NEWEST_HOLDERS = """
    SELECT seq FROM memories
    WHERE seq = ANY (ARRAY({newest})) AND coalesce(terms && {terms}::text[], false)
"""
_VOCABULARY = sql.SQL("""
    SELECT ARRAY(
        SELECT text FROM (
            SELECT text, terms FROM memories
            WHERE terms && string_to_array(batch, ' ') AND {condition} LIMIT {scanned_count}
        ) AS holders WHERE NOT terms && {known}::text[] LIMIT {limit}
    ) FROM unnest({batches}::text[]) WITH ORDINALITY AS batches (batch, index) ORDER BY index
""")
# Naming the author scores as a common term.
_RANK = """
    SELECT seq FROM memories, unnest({terms}::text[], {weights}::float[]) AS query (term, weight)
    WHERE seq = ANY ({seqs}::bigint[]) AND array_position(terms, term) IS NOT NULL GROUP BY seq
    ORDER BY sum(weight) + 2 * (author = ANY ({authors}::text[]))::int DESC,
        created_at DESC, seq DESC
    LIMIT {limit}
"""


@attrs.frozen
class KeywordResult:
    seqs: Sequence[int]
    """Best first."""
    corrections: Mapping[str, str]
    """For each word that is certainly misspelled, the word that the rows have."""


@attrs.frozen
class KeywordSearch:
    _db: Connection
    _scope: SearchScope
    _is_dictionary_word: Callable[[str], bool]

    def find_rows(
        self, words: Sequence[str], spellings: Sequence[str], authors: Collection[str], limit: int
    ) -> KeywordResult:
        """`spellings` are other forms of `words`. A word that no row holds finds similar ones."""
        holders = self._find_holders([*words, *spellings])
        absent = [word for word in words if is_expandable(word) and not holders[stem_word(word)]]
        matcher, corrections = WordMatcher(self._is_dictionary_word, allows_any_prefix=True), {}
        for word in sorted(absent, key=self._is_dictionary_word)[:_EXPANDED_WORDS_MAX]:
            similar = matcher.find_similar(word, sorted(self._read_vocabulary(word, matcher)))
            similar.sort(key=lambda other: not matcher.is_certain(word, other))
            holders |= self._find_holders(similar[:_SIMILAR_WORDS_MAX])
            if similar and matcher.is_certain(word, similar[0]):
                corrections[word] = similar[0]
        common = [term for term, seqs in holders.items() if len(seqs) == _HOLDERS_MAX]
        row_count, pool = self._scope.row_count, set(self._combine_terms(common))
        for term, seqs in holders.items():
            pool.update(seqs[:_SAMPLED_HOLDER_COUNT] if term in common else seqs)
        seqs = select_seqs(
            self._db,
            _RANK,
            seqs=list(pool),
            terms=list(holders),
            weights=[math.log1p(row_count / (len(seqs) + 1)) for seqs in holders.values()],
            authors=list(authors),
            limit=limit,
        )
        return KeywordResult(seqs, corrections)

    def _find_holders(self, words: Sequence[str]) -> dict[str, list[int]]:
        """Return the seqs of the rows that hold each of `words`, by term."""
        terms = list(dict.fromkeys(map(stem_word, words)))
        return dict(zip(terms, self._select_holders([[term] for term in terms]), strict=True))

    def _combine_terms(self, common: Sequence[str]) -> list[int]:
        """Return the rows with several of the `common` terms, and the newest rows with any."""
        if not common:
            return []
        combined = common[:_COMBINED_TERMS_MAX]
        subsets = [list(common)] if len(common) > 1 else []
        if len(combined) > 2:
            subsets += map(list, itertools.combinations(combined, len(combined) - 1))
        newest = self._scope.conditions.build_union(_NEWEST, count=_NEWEST_ROW_COUNT)
        return [
            *itertools.chain(*self._select_holders(subsets)),
            *select_seqs(self._db, _NEWEST_HOLDERS, newest=newest, terms=list(common)),
        ]

    def _select_holders(self, term_lists: Sequence[list[str]]) -> list[list[int]]:
        """Return, for each of `term_lists`, up to `_HOLDERS_MAX` rows with all of its terms."""
        if not term_lists:
            return []
        condition = self._scope.term_condition
        query = sql.SQL(" UNION ALL ").join(
            _HOLDERS.format(index=index, terms=terms, condition=condition, limit=_HOLDERS_MAX)
            for index, terms in enumerate(term_lists)
        )
        return [seqs for _, seqs in sorted(self._db.execute(query))]

    def _read_vocabulary(self, word: str, matcher: WordMatcher) -> set[str]:
        """Return the words that are one edit from `word`, or that start or end like it."""
        # The edits that `matcher` rejects include the common words, which cost the most to read.
        variants = sorted(set(map(stem_word, matcher.find_similar(word, generate_edits(word)))))
        batches = list(map(set, itertools.batched(variants, _TERMS_PER_SCAN, strict=False)))
        vocabulary = self._read_words(batches, self._scope.term_filter, set())
        keys = [{key} for key in get_probe_keys(word)]
        return self._read_words(keys, self._scope.term_condition, vocabulary)

    def _read_words(self, batches: list[set[str]], condition: sql.SQL, known: set[str]) -> set[str]:
        """Return `known` and the words whose stem or affix key is in one of `batches`."""
        words = set(known)
        # Each round skips the rows of the words found, which may be common ones.
        for _ in range(_VOCABULARY_ROUNDS_MAX):
            if not batches:
                break
            query = _VOCABULARY.format(
                batches=list(map(" ".join, batches)),
                known=list(set(map(stem_word, words))),
                condition=condition,
                scanned_count=_VOCABULARY_SCANNED_COUNT,
                limit=_VOCABULARY_ROWS_PER_ROUND,
            )
            unfinished = []
            for terms, (texts,) in zip(batches, self._db.execute(query), strict=True):
                found = {
                    word
                    for word in set[str]().union(*map(extract_written_words, texts))
                    if not terms.isdisjoint([stem_word(word), *get_affix_keys(word)])
                }
                words |= found
                if found and len(texts) == _VOCABULARY_ROWS_PER_ROUND:
                    unfinished.append(terms.difference(map(stem_word, found)))
            batches = unfinished
        return words
