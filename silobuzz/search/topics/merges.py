"""Finds pairs of named groups that may be one topic, although clustering kept them apart."""

import itertools
from collections.abc import Sequence

from silobuzz.nlp.text.topic_names import TopicName
from silobuzz.nlp.text.words import collect_keys
from silobuzz.search.topics.documents import Document, compute_centroid
from silobuzz.search.topics.similarity import score_pairs

GROUP_SIZE_MAX = 3
"""For larger groups, no measure of similarity or of the names reaches a precision of 0.7."""
_NEAREST_LOGIT_MIN = -0.8
_CENTROID_COSINE_MIN = 0.63


def find_merge_candidates(
    names: Sequence[TopicName], groups: Sequence[Sequence[Document]]
) -> list[tuple[int, int]]:
    """Return the indices of each group and its merge target, the most similar pair first.

    The target is the group whose name is part of the other's, or else the earlier in `groups`.
    """
    centroids, cosines = list(map(compute_centroid, groups)), {}
    for earlier, later in itertools.combinations(range(len(groups)), 2):
        cosine = float(centroids[earlier] @ centroids[later])
        if cosine >= _CENTROID_COSINE_MIN and _are_linked(groups[earlier], groups[later]):
            is_part = names[later].is_mentioned(collect_keys(names[earlier].words))
            cosines[(earlier, later) if is_part else (later, earlier)] = cosine
    return sorted(cosines, key=cosines.__getitem__, reverse=True)


def _are_linked(first: Sequence[Document], second: Sequence[Document]) -> bool:
    """Return whether the messages of either group are, on average, close to one in the other."""
    logits = score_pairs([*first, *second])[: len(first), len(first) :]
    return any(logits.max(axis=axis).mean() >= _NEAREST_LOGIT_MIN for axis in (0, 1))
