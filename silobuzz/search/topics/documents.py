"""Memories with what the topic models read of them."""

import collections
import functools
import math
import sqlite3
from collections.abc import Iterable, Sequence

import attrs
import numpy as np

from silobuzz.common.memoization import memoize_by_digest
from silobuzz.domain.memory import Kind, Memory
from silobuzz.journal.memory_cache import MemoryCache
from silobuzz.journal.tables import encodings, model_labels, rows
from silobuzz.models.builtin import ENCODER_NAME, load_models
from silobuzz.models.message_encoder import CONTEXTUAL, EXTRA, Encoding
from silobuzz.models.vectors import Floats, normalize_vectors
from silobuzz.nlp.protocols import Labels, Turn
from silobuzz.nlp.text.topic_names import TopicName
from silobuzz.nlp.text.words import Word, build_key, collect_keys, parse_words
from silobuzz.search.index.vectors import load_encodings
from silobuzz.search.topics.tagger import score_words
from silobuzz.search.topics.weights import compute_probability

_ENCODED_ON_DEMAND_MAX = 16
_SUBSTANCE_LABELS = (
    "decision",
    "action_item",
    "fact",
    "proposal",
    "question",
    "update",
    "provisional",
)
_LABELLED_SUBSTANCE_MIN = 0.9
_BLANK_ENCODING = Encoding(np.zeros(EXTRA.start, np.float32), Labels())


@attrs.frozen(eq=False)
class Document:
    memory: Memory
    seq: int
    """0 if the journal does not hold it."""
    encoding: Encoding
    words: Sequence[Word]
    word_keys: frozenset[str] = attrs.field(repr=False)
    """`collect_keys` of `words`."""
    name_scores: Sequence[float]
    """For each of `words`, the probability that it is in the name of the topic."""
    model_topic: str = attrs.field(default="", repr=False)
    """The topic that a language model gave it, or empty."""

    @functools.cached_property
    def keys(self) -> frozenset[str]:
        topic_key = build_key(self.model_topic)
        return self.word_keys | {topic_key} if topic_key else self.word_keys

    @functools.cached_property
    def content_scores(self) -> dict[str, float]:
        """The `name_scores` of the content words, by key. Of a repeated word, the last counts."""
        scored = zip(self.words, self.name_scores, strict=True)
        return {word.key: score for word, score in scored if word.is_content}

    @functools.cached_property
    def best_scores(self) -> dict[str, float]:
        """As `content_scores`, but of a repeated word the highest score counts."""
        best: dict[str, float] = {}
        for word, score in zip(self.words, self.name_scores, strict=True):
            if word.is_content:
                best[word.key] = max(score, best.get(word.key, 0))
        return best

    @functools.cached_property
    def substance(self) -> float:
        """The probability that it is about some topic, unlike small talk or a bot's routine."""
        probability = compute_probability("substance", self.get_substance_features())
        is_labelled = self.memory.kind not in (Kind.TALK, Kind.FACT)
        return max(probability, _LABELLED_SUBSTANCE_MIN if is_labelled else 0)

    def get_substance_features(self) -> dict[str, float]:
        return {
            **{name: getattr(self.encoding.labels, name) for name in _SUBSTANCE_LABELS},
            "length": math.log1p(min(len(self.words), 40)),
            "name": max(self.name_scores, default=0),
            "by_bot": self.memory.by_bot,
            "in_thread": self.memory.thread is not None,
        }


class MentionIndex:
    """Finds the `documents` that mention a name, without testing each."""

    def __init__(self, documents: Sequence[Document]) -> None:
        self._holders: dict[str, set[int]] = collections.defaultdict(set)
        for index, document in enumerate(documents):
            for key in document.keys:
                self._holders[key].add(index)

    def find_holders(self, names: Iterable[TopicName]) -> set[int]:
        """Return the indices of the documents in which any of `names` `is_mentioned`."""
        found = set[int]()
        for name in names:
            whole, *parts = (self._holders[k] for k in (name.key, *(w.key for w in name.words)))
            found.update(whole, set.intersection(*parts) if parts else ())
        return found


def compute_centroid(group: Sequence[Document]) -> Floats:
    """Return the unit `CONTEXTUAL` vector of `group`, in which small talk counts for little."""
    vectors = [d.substance * d.encoding.vectors[CONTEXTUAL] for d in group]
    return normalize_vectors(np.sum(vectors, axis=0))


@memoize_by_digest(2000)
def encode_name(name: str) -> Encoding:
    """Return the encoding of a topic's or an entity's `name`, which recurs in each listing."""
    return load_models().encoder.encode_question(name)


def load_documents(db: sqlite3.Connection, memories: Sequence[Memory]) -> list[Document]:
    """Return a document for each of `memories`. Blocks, and may run the encoder.

    Of those with no stored encoding, the first few are encoded, and the rest have only words.
    """
    documents = _DOCUMENTS.get_values(db, memories)
    topics = model_labels.get_topics(db, (memory.id for memory in memories))
    return [
        attrs.evolve(d, model_topic=topic) if (topic := topics.get(d.memory.id)) else d
        for d in documents
    ]


def _build_documents(db: sqlite3.Connection, memories: Sequence[Memory]) -> list[Document]:
    seqs = rows.get_seqs(db, (memory.id for memory in memories))
    is_current = encodings.get_encoder_name(db).partition("+")[0] == ENCODER_NAME
    stored = load_encodings(db, seqs.values(), has_extra=False) if is_current else {}
    # A copy, since a cached row of the batch's matrix would retain all of it.
    found = {
        memory_id: Encoding(stored[seq].vectors.copy(), stored[seq].labels)
        for memory_id, seq in seqs.items()
        if seq in stored
    }
    for memory in [m for m in memories if m.id not in found][:_ENCODED_ON_DEMAND_MAX]:
        found[memory.id] = load_models().encoder.encode_turn(Turn(memory.text))
    return [
        Document(
            m,
            seqs.get(m.id, 0),
            found.get(m.id, _BLANK_ENCODING),
            words := parse_words(m.text),
            collect_keys(words),
            score_words(words),
        )
        for m in memories
    ]


_DOCUMENTS = MemoryCache(_build_documents, 3000)
