"""Suggests merges of recent topics, for an admin to accept or reject."""

import heapq
import sqlite3

import attrs

from silobuzz.domain.audience import InBucket
from silobuzz.domain.memory import Bucket
from silobuzz.nlp.text.topic_names import TopicName
from silobuzz.search.engine import ReadableChannels
from silobuzz.services.answers.recall import RecallService
from silobuzz.services.topics.grouping import TopicGroup, group_by_topic
from silobuzz.services.topics.listing import select_newest
from silobuzz.services.topics.names import load_name_rules

_GROUPS_MAX = 60
_SUGGESTIONS_MAX = 10


@attrs.frozen
class MergeSuggestion:
    source: TopicGroup
    target: TopicGroup


async def suggest_merges(service: RecallService, bucket: Bucket) -> list[MergeSuggestion]:
    """Use only the open channels of `bucket`: a rule for it shows its names to every reader."""
    readable = await service.prepare_read(InBucket(bucket))
    return await service.journal.read(find_suggestions, readable)


def find_suggestions(db: sqlite3.Connection, readable: ReadableChannels) -> list[MergeSuggestion]:
    """Return the likeliest first, except for pairs that a rule has split. This blocks."""
    from silobuzz.search.topics.documents import load_documents  # Imports numpy.
    from silobuzz.search.topics.merges import GROUP_SIZE_MAX, find_merge_candidates

    found = group_by_topic(db, select_newest(db, readable), readable)
    topics = (g for g in found if g.name and g.substance >= 1 and len(g.memories) > 1)
    leading = heapq.nlargest(_GROUPS_MAX, topics, key=lambda group: group.substance)
    groups = [group for group in leading if len(group.memories) <= GROUP_SIZE_MAX]
    names = [TopicName.from_text(group.name) for group in groups]
    documents = [load_documents(db, g.memories) for g in groups]
    rules = load_name_rules(db, readable)
    return [
        MergeSuggestion(groups[source], groups[target])
        for source, target in find_merge_candidates(names, documents)
        if not rules.are_separated(names[source], names[target])
    ][:_SUGGESTIONS_MAX]
