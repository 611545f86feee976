"""A question's way through the index: parse, retrieve, rerank, select. Every function blocks."""

import heapq
import sqlite3
from collections.abc import Mapping, Sequence
from itertools import islice

import attrs

from silobuzz.domain.ids import ChannelId, UserId
from silobuzz.domain.memory import Kind, Memory, RankingEvidence, ResultItem
from silobuzz.journal.tables import channels, listings, people
from silobuzz.journal.tables.search_entries import hash_term
from silobuzz.models.builtin import load_models
from silobuzz.models.vectors import Floats
from silobuzz.nlp.intent.question import Question, parse_question
from silobuzz.search.candidates import Candidate, Query, RankedCandidate, Ranking
from silobuzz.search.cascade import rank_in_cascade
from silobuzz.search.engine import ReadableChannels, SearchEngine, SearchRequest
from silobuzz.search.expansion import correct_names
from silobuzz.search.features import build_candidate_features, build_pair_features
from silobuzz.search.identifier_filter import filter_by_identifiers
from silobuzz.search.namesake_filter import filter_by_namesakes
from silobuzz.search.ranking import SHORTLIST_LENGTH, Shortlist, load_ranker, select_shortlist
from silobuzz.search.selection import (
    Selection,
    add_quoted_message,
    find_needed_turn,
    is_uncertain,
    pair_entries,
    select_answer,
    select_related,
)

_LISTING_SCAN_LENGTH = 200


@attrs.frozen(eq=False)
class Retrieval:
    """The candidates of `query`, with a row of `features` and a first score for each."""

    query: Query
    candidates: Sequence[Candidate]
    features: Floats
    scores: Floats
    names: Mapping[UserId, str]


def parse_request(db: sqlite3.Connection, request: SearchRequest) -> Question:
    return parse_question(
        request.text,
        now=request.now,
        zone=request.zone,
        asker=request.asker,
        people=people.get_people(db).names,
        channels=_get_channel_names(db, request.channels),
    )


def list_by_facets(
    db: sqlite3.Connection, engine: SearchEngine, request: SearchRequest, question: Question
) -> list[Memory]:
    """Answer a `question` that has no subject, such as "what did Ana decide last week?".

    Return the newest matches, the labelled ones before plain talk and bots.
    """
    scan_length = _LISTING_SCAN_LENGTH + request.cursor.shown_count
    if not question.kinds:
        with engine.open_retriever(db, request.channels, request.memory_filter) as retriever:
            found = retriever.retrieve_newest(question, scan_length)
        return sorted(found, key=lambda memory: (memory.by_bot, memory.kind is Kind.TALK))
    scope, period = question.channels or request.channels, question.period or listings.ALL_TIME
    by_kind = (
        listings.iterate_by_kind(db, kind, scope, period, request.memory_filter)
        for kind in question.kinds
    )
    newest = heapq.merge(*by_kind, key=lambda memory: -memory.created_at)
    matching = (m for m in newest if not question.names or m.author in question.names[0].people)
    return list(islice(matching, scan_length))


def retrieve_candidates(
    db: sqlite3.Connection, engine: SearchEngine, request: SearchRequest, question: Question
) -> Retrieval | None:
    """Return None if nothing is found."""
    names, is_known = people.get_people(db).names, load_models().encoder.is_dictionary_word
    with engine.open_retriever(db, request.channels, request.memory_filter) as retriever:
        query = retriever.build_query(question, request.extra)
        if (text := correct_names(request.text, query, names.values(), is_known)) != request.text:
            question = parse_request(db, attrs.evolve(request, text=text))
            query = retriever.build_query(question, request.extra)
        candidates = retriever.retrieve_candidates(query, request.extra)
    candidates = filter_by_namesakes(db, request.codec, question, candidates)
    if not (candidates := filter_by_identifiers(question.text, candidates)):
        return None
    features = build_candidate_features(query, candidates, _get_channel_names(db, request.channels))
    scores = load_ranker().score_features(features)
    return Retrieval(query, candidates, features, scores, names)


def rerank_candidates(retrieval: Retrieval, length_min: int = 0) -> Ranking:
    """Rank the most promising candidates, `length_min` or more. The cross-encoder settles doubt."""
    length = max(length_min, SHORTLIST_LENGTH)
    indices = select_shortlist(retrieval.candidates, retrieval.scores, length)
    question = retrieval.query.question

    def score_candidates(candidates: Sequence[Candidate]) -> Floats:
        turns = [candidate.build_turn(retrieval.names, question.text) for candidate in candidates]
        return load_models().cross_encoder.score_turns(question.text, turns)

    chosen = [retrieval.candidates[index] for index in indices]
    shortlist = Shortlist(
        chosen, retrieval.features[indices], build_pair_features(chosen), retrieval.scores[indices]
    )
    return rank_in_cascade(question, shortlist, score_candidates)


def select_entries(
    retrieval: Retrieval, ranking: Ranking, limit: int, *, is_broad: bool
) -> Selection:
    """Select what to show. If `is_broad`, that includes all that is on the topic."""
    query = retrieval.query
    entries = (select_related if is_broad else select_answer)(query, ranking, limit)
    if not (entries := add_quoted_message(query, retrieval.candidates, entries, limit)):
        return Selection()
    items = [
        ResultItem(entry.candidate.memory, ranking=_explain_rank(query, entry)) for entry in entries
    ]
    if needed_turn := find_needed_turn(query, entries):
        first = attrs.evolve(items[0], support=(needed_turn,))
        items = [first, *(item for item in items[1:] if item.memory.id != needed_turn.id)]
    return Selection(items, pair_entries(entries, retrieval.names), is_uncertain(ranking))


def _explain_rank(query: Query, entry: RankedCandidate) -> RankingEvidence:
    own = query.find_terms(entry.candidate.memory.text)
    nearby = set[int]().union(*(query.find_terms(turn.text) for turn in entry.candidate.context))
    terms = {word: hash_term(word) for word in query.question.words}
    return RankingEvidence(
        answers=entry.answers,
        on_topic=entry.on_topic,
        outdated=entry.outdated,
        matched_words=tuple(word for word, term in terms.items() if term in own),
        context_words=tuple(word for word, term in terms.items() if term in nearby - own),
    )


def _get_channel_names(db: sqlite3.Connection, readable: ReadableChannels) -> dict[ChannelId, str]:
    known = channels.get_channels(db).values()
    return {
        channel.id: channel.name
        for channel in known
        if channel.id in readable and not channel.is_dm
    }
