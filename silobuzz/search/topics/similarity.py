"""How likely two memories are to share a topic."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Self

import attrs
import numpy as np
from numpy.typing import NDArray

from silobuzz.models.message_encoder import ALONE, CONTEXTUAL
from silobuzz.models.vectors import Floats, Indices
from silobuzz.nlp.text.words import build_key
from silobuzz.search.topics.documents import Document
from silobuzz.search.topics.weights import compute_logits

SAME_TOPIC_LOGIT_MIN = -1.6
"""Two clusters are merged if the mean of their `score_pairs` is at least this."""
_PRIOR_DOCUMENT_COUNT = 200
_BLOCK_ROW_COUNT = 96
_DENSE_HOLDER_COUNT_MIN = 30
_TIME_SCALE_SECONDS = 14 * 86400
_SAME_MODEL_TOPIC_LOGIT = 3.0
"""Not fitted, since the labelled workspaces have no language model's labels."""


def score_pairs(documents: Sequence[Document]) -> Floats:
    """Return a square matrix of the logits that two of `documents` share a topic."""
    features = _PairFeatures(documents)
    logits = np.empty((len(documents), len(documents)), np.float32)
    # A block of rows stays in the CPU cache, and the part below the diagonal is a mirror image.
    for start in range(0, len(documents), _BLOCK_ROW_COUNT):
        rows, columns = slice(start, start + _BLOCK_ROW_COUNT), slice(start, None)
        block = compute_logits("pair", features.iterate_block(rows, columns))
        logits[rows, columns], logits[columns, rows] = block, block.T
    if any(d.model_topic for d in documents):
        topics = _number_values([build_key(d.model_topic) or i for i, d in enumerate(documents)])
        logits[topics[:, None] == topics] += _SAME_MODEL_TOPIC_LOGIT
    return logits


def iterate_pair_features(documents: Sequence[Document]) -> Iterator[tuple[str, Floats]]:
    """Yield each feature of `score_pairs` as a square matrix."""
    return _PairFeatures(documents).iterate_block(slice(None), slice(None))


class _PairFeatures:
    def __init__(self, documents: Sequence[Document]) -> None:
        memories, postings = [d.memory for d in documents], _Postings.from_documents(documents)
        self._vectors = np.array([d.encoding.vectors for d in documents])
        self._word_cosines = postings.compute_cosines(np.ones_like(postings.name_scores))
        self._name_cosines = postings.compute_cosines(postings.name_scores)
        self._numbers = {
            "thread": _number_values([m.thread or m.event or m.id for m in memories]),
            "channel": _number_values([m.channel for m in memories]),
            "author": _number_values([m.author for m in memories]),
        }
        self._times = np.array([m.created_at / _TIME_SCALE_SECONDS for m in memories], np.float32)

    def iterate_block(self, rows: slice, columns: slice) -> Iterator[tuple[str, Floats]]:
        for name, part in (("contextual", CONTEXTUAL), ("alone", ALONE)):
            yield name, self._vectors[rows, part] @ self._vectors[columns, part].T
        yield "words", np.sqrt(self._word_cosines[rows, columns])
        yield "names", self._name_cosines[rows, columns]
        for name, numbers in self._numbers.items():
            yield name, (numbers[rows, None] == numbers[columns]).astype(np.float32)
        yield "time", np.exp(-abs(self._times[rows, None] - self._times[columns]))


@attrs.frozen
class _Postings:
    """Each array has an element for each content word of each document, ordered by word."""

    document_count: int
    document_indices: Indices
    word_indices: Indices
    holder_counts: Indices
    """The number of documents that have the word."""
    name_scores: Floats

    @classmethod
    def from_documents(cls, documents: Sequence[Document]) -> Self:
        numbers: dict[str, int] = {}
        scores = [document.content_scores for document in documents]
        words = np.array([numbers.setdefault(k, len(numbers)) for s in scores for k in s], np.intp)
        order = words.argsort(stable=True)
        return cls(
            len(documents),
            np.arange(len(documents)).repeat(list(map(len, scores)))[order],
            words[order],
            np.bincount(words)[words[order]],
            np.array([score for s in scores for score in s.values()], np.float32)[order],
        )

    def compute_cosines(self, weights: Floats) -> Floats:
        """Return the documents' cosines, by `weights` and the inverse frequency of each word."""
        count, rows = self.document_count, self.document_indices
        weights = weights * np.log1p((count + _PRIOR_DOCUMENT_COUNT) / (self.holder_counts + 1))
        lengths = np.sqrt(np.bincount(rows, weights**2, count) + 1e-9)
        weights = (weights / lengths[rows]).astype(np.float32)
        # A frequent word is a column of a dense matrix. The pairs of a rare one are listed.
        is_frequent = self.holder_counts >= _DENSE_HOLDER_COUNT_MIN
        frequent_words, columns = np.unique(self.word_indices[is_frequent], return_inverse=True)
        dense = np.zeros((count, len(frequent_words)), np.float32)
        dense[rows[is_frequent], columns] = weights[is_frequent]
        cosines = dense @ dense.T.copy()
        (rare,) = (~is_frequent & (self.holder_counts > 1)).nonzero()
        counts = self.holder_counts[rare]
        starts = self.word_indices.searchsorted(self.word_indices[rare])
        first = rare.repeat(counts)
        second = np.arange(len(first)) + (starts - counts.cumsum() + counts).repeat(counts)
        flat_indices = rows[first] * count + rows[second]
        np.add.at(cosines.reshape(-1), flat_indices, weights[first] * weights[second])
        return np.asarray(cosines)


def _number_values(values: Sequence[Hashable]) -> NDArray[np.int32]:
    """Return numbers that are equal where `values` are."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(value, len(numbers)) for value in values], np.int32)
