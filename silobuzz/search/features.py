"""The inputs of the learned rankers. Changing one means training the rankers again."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence, Set

import numpy as np

from silobuzz.domain.ids import ChannelId
from silobuzz.domain.memory import Kind, Memory
from silobuzz.journal.tables.search_entries import hash_term, hash_terms
from silobuzz.models.message_encoder import ALONE, CONTEXTUAL, EXTRA
from silobuzz.models.vectors import Flags, Floats
from silobuzz.nlp.intent.question import Question
from silobuzz.nlp.text.terms import extract_content_words
from silobuzz.search.candidates import Candidate, Query
from silobuzz.search.token_matching import match_with_context

_NEAR_PERIOD_SECONDS = 7 * 86_400
_SAME_SUBJECT_COSINE_MIN = 0.55
_MATCHED_COSINE = 0.55

_hash_channel_name = functools.lru_cache(maxsize=4096)(hash_terms)


def build_candidate_features(
    query: Query, candidates: Sequence[Candidate], channel_names: Mapping[ChannelId, str]
) -> Floats:
    """Return a row for each of `candidates`: all that is known without the cross-encoder."""
    vectors = np.array([candidate.encoding.vectors for candidate in candidates])
    alone, contextual, extra = (
        vectors[:, part] @ query.encoding.vectors[part] for part in (ALONE, CONTEXTUAL, EXTRA)
    )
    if len(query.encoding.vectors[EXTRA]):
        alone = np.maximum(alone, extra)
        contextual = np.maximum(contextual, extra)
    for name in {channel_names.get(candidate.memory.channel, "") for candidate in candidates}:
        query.store_terms(name, _hash_channel_name(name))
    get_terms = query.find_terms
    identifiers = {hash_term(word) for word in query.question.words if not word.isalpha()}
    by_terms = np.array(
        [
            _match_terms(query, candidate, get_terms, identifiers, channel_names)
            for candidate in candidates
        ]
    )
    by_tokens = _match_tokens(query, candidates)
    relevance = np.column_stack([3 * alone, 3 * contextual, by_terms[:, :2], by_tokens[:, :2]])
    own = [_describe_candidate(query.question, item, get_terms) for item in candidates]
    return np.column_stack(
        [
            relevance,
            relevance - relevance.max(axis=0),
            by_terms[:, 2:],
            by_tokens[:, 2:],
            _compare_neighbors(candidates, vectors[:, CONTEXTUAL], relevance.sum(axis=1)),
            own,
            np.tile(_describe_query(query), (len(candidates), 1)),
        ]
    ).astype(np.float32)


def append_reranker_features(features: Floats, logits: Floats, question: Question) -> Floats:
    """Return `features` with the cross-encoder's `logits`, which cover only its first rows."""
    # A short list means a nearly empty memory, where an absent word says little.
    shared = np.array([math.log(len(features)) - 2, Kind.DECISION in question.kinds], np.float32)
    relative = logits - logits.max(axis=0, initial=-np.inf)
    read = np.column_stack([logits / 4, relative / 4, np.ones(len(logits), np.float32)])
    padded = np.pad(read, ((0, len(features) - len(read)), (0, 0)))
    return np.column_stack([features, padded, np.tile(shared, (len(features), 1))])


def build_pair_features(candidates: Sequence[Candidate]) -> Floats:
    """Return an array whose element [i, j] says how candidate j stands to candidate i."""
    vectors = np.array([candidate.encoding.vectors for candidate in candidates])
    times = np.array([candidate.position[0] for candidate in candidates], np.float64)
    is_later, is_context = _compare_positions(candidates), _match_contexts(candidates)
    channels = np.array([candidate.source_channel for candidate in candidates])
    authors = np.array([candidate.memory.author for candidate in candidates])
    planes = [
        is_later,
        is_later.T,
        np.log1p(np.abs(times - times[:, None]) / 600) / 5,
        2 * vectors[:, ALONE] @ vectors[:, ALONE].T,
        2 * vectors[:, CONTEXTUAL] @ vectors[:, CONTEXTUAL].T,
        is_context,
        is_context.T,
        channels == channels[:, None],
        authors == authors[:, None],
    ]
    return np.stack(planes, axis=2).astype(np.float32)


def _match_tokens(query: Query, candidates: Sequence[Candidate]) -> Floats:
    """Columns: the coverage alone and with context, then of the turn before, and two shortfalls."""
    turns = [(item.encoding.token_signs, *item.context_signs) for item in candidates]
    own, previous, nearby = match_with_context(query.encoding, turns)
    # A question about a detail that nobody gave has a token that matches poorly.
    unmatched = np.maximum(_MATCHED_COSINE - nearby, 0) ** 2
    outmatched = (nearby.max(axis=0) - nearby) ** 2
    columns = [4 * own - 1, 4 * nearby - 1, 4 * previous - 1, 20 * unmatched, 20 * outmatched]
    return np.column_stack([column @ query.encoding.token_shares for column in columns])


def _match_terms(
    query: Query,
    candidate: Candidate,
    get_terms: Callable[[str], Set[int]],
    identifiers: Set[int],
    channel_names: Mapping[ChannelId, str],
) -> list[float]:
    def measure_coverage(terms: Set[int]) -> float:
        return sum(weight for term, weight in query.term_weights.items() if term in terms)

    own = get_terms(candidate.memory.text)
    context = [get_terms(memory.text) for memory in candidate.context]
    nearby = set(own).union(*context)
    matched_count = len(query.term_weights.keys() & own)
    return [
        measure_coverage(own),
        measure_coverage(nearby),
        measure_coverage(context[0]) if context else 0,
        measure_coverage(get_terms(channel_names.get(candidate.memory.channel, "")) - nearby),
        bool(query.term_weights) and query.term_weights.keys() <= own,
        matched_count and matched_count / _count_words(candidate.memory.text),
        not identifiers.isdisjoint(own),
        not identifiers <= nearby,
    ]


def _count_words(text: str) -> int:
    return max(len(set(extract_content_words(text))), 1)


def _compare_neighbors(
    candidates: Sequence[Candidate], vectors: Floats, relevance: Floats
) -> Floats:
    """The relevance of the best candidate that is later on its subject, before it, and after it."""
    is_update = _compare_positions(candidates) & (vectors @ vectors.T > _SAME_SUBJECT_COSINE_MIN)
    is_context = _match_contexts(candidates)
    shares = np.exp((relevance - relevance.max()) / 2)
    return np.column_stack(
        [(relation * shares).max(axis=1) for relation in (is_update, is_context, is_context.T)]
    )


def _describe_candidate(
    question: Question, candidate: Candidate, get_terms: Callable[[str], Set[int]]
) -> list[float]:
    memory, labels = candidate.memory, candidate.encoding.labels
    previous = candidate.context[0] if candidate.context else None
    names = question.names
    return [
        *(labels.decision, labels.action_item, labels.fact, labels.proposal, labels.question),
        *(labels.update, labels.provisional, labels.completion),
        math.log1p(min(len(memory.text), 1000)) - 4,
        memory.by_bot and memory.kind is not Kind.EXPLICIT and not memory.credit,
        memory.thread is not None,
        "?" in memory.text,
        bool(previous and "?" in previous.text),
        bool(previous and previous.author == memory.author),
        bool(names) and memory.author in names[0].people,
        any(memory.author in name.people for name in names[1:]),
        any(name.word and hash_term(name.word) in get_terms(memory.text) for name in names),
        memory.channel in question.channels,
        _match_period(question, memory),
    ]


def _describe_query(query: Query) -> list[float]:
    question, labels = query.question, query.encoding.labels
    return [
        math.log1p(min(len(query.term_weights), 12)) - 1.5,
        sum(query.term_weights[term] for term in query.absent_terms),
        *map(bool, (question.names, question.channels, question.period)),
        labels.asks_reason,
        labels.asks_list,
    ]


def _match_period(question: Question, memory: Memory) -> float:
    """1 within the period, and less near it: people tell of an event in the days around it."""
    if not (period := question.period):
        return 0
    distance = max(period.start - memory.created_at, memory.created_at - period.end, 0)
    return 1 / (1 + distance / _NEAR_PERIOD_SECONDS)


def _compare_positions(candidates: Sequence[Candidate]) -> Flags:
    positions = np.array([time << 31 | seq for time, seq in (c.position for c in candidates)])
    return np.asarray(positions > positions[:, None])


def _match_contexts(candidates: Sequence[Candidate]) -> Flags:
    """Element [i, j] is whether candidate j is one of the two turns that candidate i follows."""
    index_by_id = {candidate.memory.id: index for index, candidate in enumerate(candidates)}
    is_context = np.zeros((len(candidates), len(candidates)), bool)
    for index, candidate in enumerate(candidates):
        ids = (memory.id for memory in candidate.context[:2])
        is_context[index, [index_by_id[id_] for id_ in ids if id_ in index_by_id]] = True
    return is_context
