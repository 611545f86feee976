"""Which memories belong to a named topic: those that mention it, and those that continue them."""

import itertools
import math
import sqlite3
from collections.abc import Collection, Iterator, Sequence

import attrs
import numpy as np
from numpy.typing import NDArray

from silobuzz.domain.filters import NO_FILTER, MemoryFilter
from silobuzz.domain.memory import Memory, MemoryId
from silobuzz.journal.tables import neighbors, rows
from silobuzz.models.message_encoder import ALONE, CONTEXTUAL
from silobuzz.models.vectors import Flags, Floats, compute_sigmoid
from silobuzz.nlp.intent.question import parse_question
from silobuzz.nlp.text.identifiers import find_identifiers, has_only_conflicting_ids
from silobuzz.nlp.text.topic_names import NameRules, TopicName, is_any_mentioned
from silobuzz.search.engine import ReadableChannels, SearchEngine
from silobuzz.search.topics.aliases import AliasFinder, list_abbreviations
from silobuzz.search.topics.clustering import find_clusters
from silobuzz.search.topics.documents import Document, encode_name, load_documents
from silobuzz.search.topics.naming import choose_spelling
from silobuzz.search.topics.similarity import SAME_TOPIC_LOGIT_MIN, score_pairs
from silobuzz.search.topics.tagger import is_proper_name, is_rare_word
from silobuzz.search.topics.weights import compute_logits

_MENTIONS_MAX = 120
_WORD_MENTIONS_MAX = 20
_ABBREVIATION_MENTIONS_MAX = 4
_NEAREST_COUNT = 40
_EXPANDED_ANCHORS_MAX = 24
_THREAD_REPLIES_MAX = 10
_NAMES_MAX = 8
_WORDS_MAX = 6
_PRIOR_DOCUMENT_COUNT = 200
_RARE_WORD_WEIGHT = 2
_COVERAGE_MIN = 0.4
_ANCHOR_SHARPNESS = 6
_ANCHOR_WEIGHT_MIN = 0.2
_PROBABILITY_MIN = 0.22


@attrs.frozen(eq=False)
class Candidates:
    """The documents that may belong to a topic, with a row for each in every array."""

    names: Sequence[TopicName]
    documents: Sequence[Document]
    coverage: Floats
    """The weighted share of the words of any of `names` that a document has."""
    name_vector: Floats
    pair_logits: Floats


@attrs.frozen(eq=False)
class Members:
    names: Sequence[TopicName]
    """The name to display, and then its aliases."""
    documents: Sequence[Document]
    """Oldest first."""
    probabilities: Floats
    is_mention: Flags

    @property
    def is_truncated(self) -> bool:
        """Whether older mentions may have been left out."""
        return bool(self.is_mention.sum() >= _MENTIONS_MAX)


@attrs.frozen
class MemberFinder:
    """Reads one snapshot of the journal, within `channels`. Every method blocks."""

    _db: sqlite3.Connection
    _engine: SearchEngine
    _channels: ReadableChannels
    _rules: NameRules = attrs.Factory(NameRules)

    def find_members(
        self, name: TopicName, extra: Sequence[Memory] = (), linked_ids: Collection[MemoryId] = ()
    ) -> Members | None:
        """Return the newest members of `name`, or None if no readable memory is about it.

        `extra` are also judged, whatever their age. `linked_ids` are known to be members.
        """
        candidates = self.collect_candidates(name, extra, linked_ids)
        for fallback in self._iterate_fallbacks(name) if not candidates else ():
            if fallback != name and (candidates := self.collect_candidates(fallback, extra)):
                break
        if not candidates:
            return None
        documents = candidates.documents
        probabilities = compute_sigmoid(
            compute_logits("member", iterate_member_features(candidates))
        )
        is_mention = candidates.coverage == 1
        is_member = is_mention | (probabilities >= _PROBABILITY_MIN)
        expected = [found for found in find_identifiers(name.text) if found.is_certain]
        is_member &= [not has_only_conflicting_ids(d.memory.text, expected) for d in documents]
        is_member &= ~_match_other_names(candidates)
        indices = np.flatnonzero(is_member & ~self._match_split_parts(candidates))
        if not len(indices):
            return None
        members = [documents[index] for index in indices.tolist()]
        first, *aliases = candidates.names
        if len(self._rules.get_equivalents(first)) == 1:
            first = _apply_spelling(first, members)
        return Members([first, *aliases], members, probabilities[indices], is_mention[indices])

    def collect_candidates(
        self, name: TopicName, extra: Sequence[Memory] = (), linked_ids: Collection[MemoryId] = ()
    ) -> Candidates | None:
        if not name.is_specific:
            return None
        names = self._rules.get_equivalents(name)[:_NAMES_MAX]
        vector = encode_name(name.text).vectors
        linked = sorted(rows.load_memories(self._db, linked_ids), key=lambda m: m.created_at)
        given = [*extra, *linked[-_MENTIONS_MAX:]]
        holders, window = self._retrieve_holders(names)
        nearest = self._retrieve_nearest(vector, window)
        documents = self._add_documents([], [*given, *nearest, *holders])
        coverage = _measure_coverage(documents, names, linked_ids)
        if coverage.max(initial=0) < _COVERAGE_MIN:
            return None
        weights = _weigh_anchors(documents, coverage, vector)
        documents = self._expand_anchors(documents, weights, window)
        logits = score_pairs(documents)
        if aliases := self._find_aliases(names, AliasFinder(documents, logits)):
            names = [*names, *aliases]
            documents = self._add_documents(documents, self._retrieve_holders(aliases)[0])
            logits = score_pairs(documents)
        coverage = _measure_coverage(documents, names, linked_ids)
        return Candidates(names, documents, coverage, vector, logits)

    def _iterate_fallbacks(self, name: TopicName) -> Iterator[TopicName]:
        """Yield `name` respelled, and then its rarest words, as "Redshift" of "Redshift exit"."""
        yield (name := self._respell_name(name))
        rare_words = [word for word in name.words if is_rare_word(word.text)]
        distinctive = list(filter(is_proper_name, rare_words)) or rare_words
        yield TopicName.from_text(" ".join(word.text for word in distinctive))

    def _respell_name(self, name: TopicName) -> TopicName:
        """Return `name` with its typos replaced by readable words, as a search does."""
        if not any(map(is_proper_name, name.words)):
            return name
        with self._engine.open_retriever(self._db, self._channels) as retriever:
            query = retriever.build_query(parse_question(name.text, now=0))
        respelled = TopicName.from_text(query.question.text)
        # An unknown name is no typo for an ordinary word: "Acme" is not "came".
        changed = {w.text for w in respelled.words if w.key not in {v.key for v in name.words}}
        return respelled if all(map(is_rare_word, changed)) else name

    def _retrieve_holders(self, names: Sequence[TopicName]) -> tuple[list[Memory], MemoryFilter]:
        """Return the newest mentions of `names`, and their period if older ones were left out."""
        found, start_times = [], []
        with self._engine.open_retriever(self._db, self._channels) as retriever:
            for name in names:
                for spelling in {name.text, "".join(name.text.split())}:
                    found += (holders := retriever.retrieve_holders(spelling, _MENTIONS_MAX))
                    if len(holders) == _MENTIONS_MAX:
                        start_times.append(holders[-1].memory.created_at)
                for abbreviation in list_abbreviations(name):
                    found += retriever.retrieve_holders(abbreviation, _ABBREVIATION_MENTIONS_MAX)
                for word in name.words[:_WORDS_MAX]:
                    found += retriever.retrieve_holders(word.text, _WORD_MENTIONS_MAX)
        window = MemoryFilter(start=min(start_times)) if start_times else NO_FILTER
        return [row.memory for row in found], window

    def _retrieve_nearest(self, vector: Floats, window: MemoryFilter) -> list[Memory]:
        with self._engine.open_retriever(self._db, self._channels, window) as retriever:
            return [row.memory for row in retriever.retrieve_nearest(vector, _NEAREST_COUNT)]

    def _expand_anchors(
        self, documents: Sequence[Document], weights: Floats, window: MemoryFilter
    ) -> list[Document]:
        """Add the turns around the newest anchors, and the rows nearest to their mean vector."""
        centroid = weights @ np.array([d.encoding.vectors for d in documents])
        nearest, found = self._retrieve_nearest(centroid, window), []
        anchors = np.flatnonzero(weights >= _ANCHOR_WEIGHT_MIN)[-_EXPANDED_ANCHORS_MAX:].tolist()
        for row in rows.load_rows(self._db, (documents[index].memory.id for index in anchors)):
            found += neighbors.get_context(self._db, row)[:2]
            found += neighbors.get_next_turns(self._db, row, 3)
            found += neighbors.get_thread_replies(
                self._db, row.memory, _THREAD_REPLIES_MAX, newest_first=True
            )
        return self._add_documents(documents, [*nearest, *(row.memory for row in found)])

    def _add_documents(self, known: Sequence[Document], found: Sequence[Memory]) -> list[Document]:
        """Return `known` and the readable ones of `found`, oldest first."""
        known_ids = {d.memory.id for d in known}
        added = {m.id: m for m in found if m.id not in known_ids and m.channel in self._channels}
        documents = [*known, *load_documents(self._db, list(added.values()))]
        return sorted(documents, key=lambda d: (d.memory.created_at, d.seq))

    def _find_aliases(self, names: Sequence[TopicName], finder: AliasFinder) -> list[TopicName]:
        aliases = dict.fromkeys(alias for name in names for alias in finder.find_aliases(name))
        return [
            alias
            for alias in aliases
            if alias not in names and not self._rules.are_separated(alias, names[0])
        ][:_NAMES_MAX]

    def _match_split_parts(self, candidates: Candidates) -> Flags:
        """Return which candidates belong to the other side of a split."""
        is_excluded = np.zeros(len(candidates.documents), bool)
        for part, whole in self._rules.list_splits():
            if candidates.names[0] in (*part, *whole):
                sides = assign_sides(candidates.documents, candidates.pair_logits, part, whole)
                is_excluded |= sides == (-1 if candidates.names[0] in part else 1)
        return is_excluded


def assign_sides(
    documents: Sequence[Document],
    logits: Floats,
    part: Sequence[TopicName],
    whole: Sequence[TopicName],
) -> Floats:
    """Return 1 for each document that is nearer to `part`, and -1 if to `whole`; 0 if unknown."""
    in_part, in_whole = (
        np.array([is_any_mentioned(names, d.keys) for d in documents]) for names in (part, whole)
    )
    in_whole &= ~in_part
    if not (in_part.any() and in_whole.any()):
        return np.asarray(in_part.astype(np.float32) - in_whole, np.float32)
    sides = np.sign(logits[:, in_part].max(axis=1) - logits[:, in_whole].max(axis=1))
    return np.asarray(np.select([in_part, in_whole], [1, -1], sides), np.float32)


def iterate_member_features(candidates: Candidates) -> Iterator[tuple[str, Floats]]:
    documents, coverage, vector = candidates.documents, candidates.coverage, candidates.name_vector
    vectors = np.array([d.encoding.vectors for d in documents])
    weights = _weigh_anchors(documents, coverage, vector)
    links = compute_sigmoid(candidates.pair_logits)
    np.fill_diagonal(links, 0)
    contextual = vectors[:, CONTEXTUAL] @ vector[CONTEXTUAL]
    yield "coverage", coverage
    yield "contextual", contextual
    yield "contextual_margin", contextual - contextual.max()
    yield "alone", vectors[:, ALONE] @ vector[ALONE]
    yield "anchor", weights
    yield "mean_logit", np.minimum(candidates.pair_logits, 4) @ weights / weights.sum()
    yield "mean_link", links @ weights / weights.sum()
    yield "best_link", (links * weights).max(axis=1)
    yield "substance", np.array([d.substance for d in documents], np.float32)
    in_cluster = np.zeros_like(weights)
    for indices in find_clusters(candidates.pair_logits, SAME_TOPIC_LOGIT_MIN):
        in_cluster[indices] = weights[indices].max()
    yield "cluster_anchor", in_cluster
    threads = _get_threads(documents)
    yield "thread_anchor", ((threads[:, None] == threads) * weights).max(axis=1)


def _get_threads(documents: Sequence[Document]) -> NDArray[np.str_]:
    return np.array([d.memory.thread or d.memory.event or d.memory.id for d in documents])


def _match_other_names(candidates: Candidates) -> Flags:
    """Return which candidates only resemble the mentions of a proper name, and are about another.

    To the encoder, "Acme has signed" and "Globex has signed" are much alike.
    """
    documents, is_anchor = candidates.documents, candidates.coverage >= _COVERAGE_MIN
    if not any(map(is_proper_name, candidates.names[0].words)):
        return np.zeros(len(documents), bool)
    own = [{w.key for w in d.words if w.is_content and is_proper_name(w)} for d in documents]
    known = set[str]().union(*itertools.compress(own, is_anchor))
    threads = _get_threads(documents)
    is_other = np.array([bool(keys) and known.isdisjoint(keys) for keys in own])
    return np.asarray(is_other & ~np.isin(threads, threads[is_anchor]))


def _apply_spelling(name: TopicName, documents: Sequence[Document]) -> TopicName:
    """Return `name` as `documents` spell it, if it is one word."""
    words = [word for document in documents for word in document.words if word.key == name.key]
    return TopicName.from_text(choose_spelling(words)) if words else name


def _weigh_anchors(documents: Sequence[Document], coverage: Floats, vector: Floats) -> Floats:
    """Return, from 0 to 1, how surely each document is about the name, by itself."""
    cosines = np.array([d.encoding.vectors[CONTEXTUAL] for d in documents]) @ vector[CONTEXTUAL]
    scores = coverage + cosines
    return np.asarray(np.exp(_ANCHOR_SHARPNESS * (scores - scores.max())), np.float32)


def _measure_coverage(
    documents: Sequence[Document], names: Sequence[TopicName], linked_ids: Collection[MemoryId]
) -> Floats:
    coverage = np.array(
        [d.memory.id in linked_ids or is_any_mentioned(names, d.keys) for d in documents],
        np.float32,
    )
    for name in names:
        has_words = np.array([[w.key in d.keys for w in name.words] for d in documents], bool)
        if not has_words.size:
            continue
        counts = has_words.sum(axis=0)
        is_rare = np.array([is_rare_word(word.text) for word in name.words])
        if not counts.all():
            continue  # "Acme renewal" is not about some other renewal.
        rarities = [math.log1p(_PRIOR_DOCUMENT_COUNT / max(count, 3)) for count in counts]
        weights = np.where(is_rare, _RARE_WORD_WEIGHT, 1) * rarities
        coverage = np.maximum(coverage, (has_words @ weights / weights.sum()).clip(max=0.99))
    return np.asarray(coverage, np.float32)
