"""Scores the console's suggested merges against the `topics` labels of a workspace."""

import collections
from collections.abc import Iterator

from scripts.topics.corpus import EncodedWorkspace
from scripts.topics.scoring import Score
from silobuzz.services.topics.grouping import TopicGroup
from silobuzz.services.topics.suggestions import find_suggestions

_LABEL_SHARE_MIN = 0.3


def score_merges(workspace: EncodedWorkspace) -> Iterator[Score]:
    """A suggestion is correct if one label covers `_LABEL_SHARE_MIN` of each of its groups."""
    pairs = zip(workspace.memories, workspace.labels.messages, strict=True)
    topics = {memory.id: message.topics for memory, message in pairs}

    def find_main_labels(group: TopicGroup) -> set[str]:
        counts = collections.Counter(label for m in group.memories for label in topics[m.id])
        count_min = _LABEL_SHARE_MIN * len(group.memories)
        return {label for label, count in counts.items() if count >= count_min}

    for suggestion in find_suggestions(workspace.db, workspace.channels):
        shared_labels = find_main_labels(suggestion.source) & find_main_labels(suggestion.target)
        yield "suggested merges: precision", bool(shared_labels)
