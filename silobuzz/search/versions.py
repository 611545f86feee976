"""Selects the pairs of memories that a `ChangeDetector` scores. Every function blocks."""

import functools
import itertools
import sqlite3
from collections.abc import Mapping, Sequence

import attrs

from silobuzz.common.memoization import memoize_by_digest
from silobuzz.domain.ids import UserId
from silobuzz.domain.memory import Kind, Memory, Origin
from silobuzz.journal.inference_cache import InferenceCache
from silobuzz.journal.tables import conversation, encodings, people
from silobuzz.models.message_encoder import CONTEXTUAL
from silobuzz.models.vectors import Floats
from silobuzz.nlp.protocols import UPDATE_PROBABILITY_MIN, Turn
from silobuzz.nlp.text.equality import align_values, has_equal_values, is_restatement
from silobuzz.search.candidates import Candidate
from silobuzz.search.engine import ReadableChannels, SearchEngine
from silobuzz.search.replacements import build_replacement_features, estimate_replacement
from silobuzz.search.version_search import COSINE_MIN, VersionSearch

_PAIRS_PER_MEMORY_MAX = 3
_MEMOIZED_PAIRS_MAX = 3000
_is_restatement = memoize_by_digest(_MEMOIZED_PAIRS_MAX)(is_restatement)
_PAIRS = InferenceCache[list["VersionPair"]](1000)


@attrs.frozen
class VersionPair:
    older: Memory
    newer: Memory
    turns: tuple[Turn, Turn]
    """The two as a model reads them."""
    features: Floats = attrs.field(eq=False, repr=False)
    has_equal_values: bool = False
    """The newer repeats the older's numbers, dates and times, so it seldom replaces it."""
    is_certain: bool = False
    """The ranker is so sure that the older is outdated that a detector adds nothing."""

    def correct_probability(self, probability: float) -> float:
        """Return a `ChangeDetector`'s `probability` of a replacement, corrected by `features`."""
        return estimate_replacement(self.features, probability)


def build_pair(older: Candidate, newer: Candidate, names: Mapping[UserId, str]) -> VersionPair:
    first = older.build_turn(names, newer.memory.text)
    second = newer.build_turn(names, older.memory.text)
    is_aligned, are_values_equal = _compare_values(first.text, second.text)
    if not is_aligned:  # A model would take another format of a value for another value.
        second = attrs.evolve(second, text=align_values(second.text, first.text))
    return VersionPair(
        older.memory,
        newer.memory,
        (first, second),
        build_replacement_features(older, newer),
        are_values_equal,
    )


@memoize_by_digest(_MEMOIZED_PAIRS_MAX)
def _compare_values(older: str, newer: str) -> tuple[bool, bool]:
    return align_values(newer, older) == newer, has_equal_values(older, newer)


def can_replace(newer: Candidate, older: Candidate) -> bool:
    """Return whether the order, the sources and the texts of the two allow a replacement."""
    first, second = older.memory, newer.memory
    if _is_from_person(first) and not _is_from_person(second):
        return False
    return (
        newer.position > older.position
        and first.created_at != 0
        and (first.event is None or first.event != second.event)
        and Kind.HANDOFF not in (first.kind, second.kind)
        and not _is_restatement(first.text, second.text)
    )


def find_version_pairs(
    db: sqlite3.Connection,
    engine: SearchEngine,
    memories: Sequence[Memory],
    channels: ReadableChannels,
    *,
    is_later: bool,
) -> list[VersionPair]:
    """Pair each of `memories` with the few later, or earlier, ones likeliest to be its versions."""
    pairs = []
    for memory in memories if is_later else _filter_updates(db, memories):
        find_pairs = functools.partial(_find_pairs, db, engine, memory, channels, is_later=is_later)
        pairs += _PAIRS.get_or_compute(db, channels, (memory, is_later), find_pairs)
    return pairs


def _find_pairs(
    db: sqlite3.Connection,
    engine: SearchEngine,
    memory: Memory,
    channels: ReadableChannels,
    *,
    is_later: bool,
) -> list[VersionPair]:
    with engine.open_retriever(db, channels) as retriever:
        stored = retriever.build_candidates(retriever.load_rows_by_memory([memory]))
        own = stored[0] if stored else retriever.build_unstored_candidate(memory)
        search = VersionSearch(db, retriever, channels)
        found = {row.memory: row for row in search.find_rows(own, is_later=is_later)}
        eligible = _filter_updates(db, list(found)) if is_later else found
        others = retriever.build_candidates(map(found.__getitem__, eligible))
    ordered = [
        (own, other) if is_later else (other, own)
        for other in others
        if other.memory.id != memory.id and (other.position > own.position) == is_later
    ]
    priors = {pair: prior for pair in ordered if (prior := _estimate_prior(*pair))}
    likeliest = (
        pair
        for pair in sorted(priors, key=priors.__getitem__, reverse=True)
        if can_replace(*pair[::-1])
    )
    names = people.get_people(db).names
    return [build_pair(*pair, names) for pair in itertools.islice(likeliest, _PAIRS_PER_MEMORY_MAX)]


def _filter_updates(db: sqlite3.Connection, memories: Sequence[Memory]) -> list[Memory]:
    """Omit the `memories` whose stored labels show that they replace nothing."""
    ids = [memory.id for memory in memories]
    labels, quoted_ids = encodings.load_labels(db, ids), conversation.get_quoted_ids(db, ids)
    return [
        memory
        for memory in memories
        if memory.id not in labels
        or labels[memory.id].update >= UPDATE_PROBABILITY_MIN
        or memory.kind is Kind.EXPLICIT
        or memory.id in quoted_ids  # It is labelled again, with the message that it answers.
    ]


def _is_from_person(memory: Memory) -> bool:
    return not memory.by_bot and memory.origin is not Origin.IMPORTED


def _estimate_prior(older: Candidate, newer: Candidate) -> float:
    """Return a cheap measure of how likely `newer` replaces `older`: 0 if implausible."""
    cosine = float(older.encoding.vectors[CONTEXTUAL] @ newer.encoding.vectors[CONTEXTUAL])
    update = 1 if newer.memory.kind is Kind.EXPLICIT else newer.encoding.labels.update
    is_near = cosine >= COSINE_MIN or older.memory in newer.context
    is_plausible = is_near and update >= UPDATE_PROBABILITY_MIN
    return max(cosine, COSINE_MIN) + 0.2 * update if is_plausible else 0
