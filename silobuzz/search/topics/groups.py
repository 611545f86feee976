"""Partitions documents into named topics, as admins' rules allow."""

import collections
import math
from collections.abc import Collection, Sequence

import attrs
import numpy as np

from silobuzz.models.vectors import Floats
from silobuzz.nlp.text.topic_names import NameRules, TopicName, is_any_mentioned
from silobuzz.nlp.text.words import collect_keys
from silobuzz.search.topics.clustering import find_clusters
from silobuzz.search.topics.documents import Document
from silobuzz.search.topics.membership import assign_sides
from silobuzz.search.topics.naming import GroupNamer
from silobuzz.search.topics.similarity import SAME_TOPIC_LOGIT_MIN

_ENCODED_GROUPS_MAX = 30
_ACTIVITY_HALF_LIFE_SECONDS = 14 * 86400
_RULE_MENTION_SHARE_MIN = 0.4


@attrs.frozen
class NamedCluster:
    name: str = attrs.field(repr=False)
    """Empty if its documents have no word to name it by."""
    indices: Sequence[int]


def find_named_clusters(
    documents: Sequence[Document], logits: Floats, rules: NameRules, excluded_keys: Collection[str]
) -> list[NamedCluster]:
    """Return a partition of `documents`, whose `score_pairs` is `logits`. Names are unique."""
    splits = rules.list_splits()
    sides = [assign_sides(documents, logits, part, whole) for part, whole in splits]
    by_name: dict[TopicName, list[int]] = collections.defaultdict(list)
    unnamed = []
    namer = GroupNamer(excluded_keys, _ENCODED_GROUPS_MAX)
    clusters = find_clusters(logits, SAME_TOPIC_LOGIT_MIN)
    for cluster in sorted(clusters, key=lambda c: -measure_activity([documents[i] for i in c])):
        for indices in _split_cluster(cluster, documents, splits, sides):
            group = [documents[index] for index in indices]
            name = TopicName.from_text(namer.choose_name(group))
            if name.key:
                by_name[_apply_rules(name, group, rules)] += indices
            else:
                unnamed.append(NamedCluster("", indices))
    return [*(NamedCluster(n.text, sorted(indices)) for n, indices in by_name.items()), *unnamed]


def measure_activity(group: Sequence[Document]) -> float:
    """Return the logarithm of the substance of `group`, in which newer documents count more."""
    terms = [
        math.log2(d.substance) + d.memory.created_at / _ACTIVITY_HALF_LIFE_SECONDS for d in group
    ]
    largest = max(terms)
    return largest + math.log2(sum([2 ** (term - largest) for term in terms]))


def _split_cluster(
    cluster: list[int],
    documents: Sequence[Document],
    splits: Sequence[tuple[Sequence[TopicName], Sequence[TopicName]]],
    sides: Sequence[Floats],
) -> list[list[int]]:
    """Divide `cluster` by the sides of each split whose part it mentions."""
    relevant = [
        side
        for (part, _), side in zip(splits, sides, strict=True)
        if any(is_any_mentioned(part, documents[index].keys) for index in cluster)
    ]
    parts: dict[tuple[bool, ...], list[int]] = collections.defaultdict(list)
    for index in cluster:
        parts[tuple(side[index] > 0 for side in relevant)].append(index)
    return list(parts.values())


def _apply_rules(name: TopicName, group: Sequence[Document], rules: NameRules) -> TopicName:
    """Return the name that a rule gives to `group`, or else `name`, which was inferred."""
    name_keys = collect_keys(name.words) | {name.key}
    parts = [part[0] for part, _ in rules.list_splits()]
    matches = {}
    for names in rules.list_groups():
        share = np.mean([is_any_mentioned(names, d.keys) for d in group])
        is_named = is_any_mentioned(names, name_keys)
        if is_named or share >= _RULE_MENTION_SHARE_MIN:
            matches[names[0]] = (names[0] in parts, name in names, is_named, share)
    return max(matches, key=matches.__getitem__, default=name)
