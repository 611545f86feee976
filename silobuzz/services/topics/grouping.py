"""Groups memories by topic, and tests whether they belong to a named one.

Every function blocks and may run a model, so call it through `Journal.read`.
"""

import sqlite3
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import attrs

from silobuzz.domain.memory import Memory, MemoryId
from silobuzz.journal.inference_cache import InferenceCache
from silobuzz.journal.tables import model_labels
from silobuzz.nlp.text.topic_names import TopicName
from silobuzz.search.engine import ReadableChannels, SearchEngine
from silobuzz.services.topics.names import list_linked_ids, load_name_rules, load_people

if TYPE_CHECKING:
    from silobuzz.search.topics.documents import Document
    from silobuzz.search.topics.membership import Members

GROUPED_MEMORIES_MAX = 1200
"""Time and memory grow with the square of the number of memories in one comparison."""
_GROUPS = InferenceCache[list["TopicGroup"]](8)
_MEMBERS = InferenceCache["Members | None"](8)


@attrs.frozen
class TopicGroup:
    name: str = attrs.field(repr=False)
    """Untrusted text. Empty if `memories` have no word to name it by."""
    memories: Sequence[Memory]
    name_sources: Sequence[Memory]
    """An answer that shows `name` lists these in `Answer.quotes`."""
    word_keys: Mapping[MemoryId, frozenset[str]] = attrs.field(repr=False)
    """`collect_keys` of each of `memories`."""
    substance: float
    """The expected number of `memories` that are not small talk. Below 1, it may be no topic."""


def group_by_topic(
    db: sqlite3.Connection, memories: Sequence[Memory], readable: ReadableChannels
) -> list[TopicGroup]:
    """Partition the readable `memories`. Groups and their members keep the order of `memories`.

    Related turns improve the result, so pass all of a period, not only those that are shown.
    """
    visible = tuple(memory for memory in memories if memory.channel in readable)
    return list(
        _GROUPS.get_or_compute(db, readable, visible, lambda: _find_groups(db, visible, readable))
    )


def _find_groups(
    db: sqlite3.Connection, memories: Sequence[Memory], readable: ReadableChannels
) -> list[TopicGroup]:
    from silobuzz.search.topics.documents import load_documents  # Imports numpy.
    from silobuzz.search.topics.entities import collect_person_keys
    from silobuzz.search.topics.groups import find_named_clusters
    from silobuzz.search.topics.similarity import score_pairs

    rules = load_name_rules(db, readable)
    excluded_keys = collect_person_keys(load_people(db, memories))
    groups: dict[str | int, TopicGroup] = {}
    for start in range(0, len(memories), GROUPED_MEMORIES_MAX):
        documents = load_documents(db, memories[start : start + GROUPED_MEMORIES_MAX])
        clusters = find_named_clusters(documents, score_pairs(documents), rules, excluded_keys)
        for cluster in sorted(clusters, key=lambda cluster: cluster.indices[0]):
            name, members = (
                TopicName.from_text(cluster.name),
                [documents[i] for i in cluster.indices],
            )
            key = name.key or len(groups)
            known = groups.get(key) or TopicGroup(
                name.text, [], find_sources(db, name, members), {}, 0
            )
            groups[key] = TopicGroup(
                known.name,
                [*known.memories, *(d.memory for d in members)],
                known.name_sources,
                {**known.word_keys, **{d.memory.id: d.word_keys for d in members}},
                known.substance + sum(d.substance for d in members),
            )
    return list(groups.values())


def find_members(
    db: sqlite3.Connection,
    engine: SearchEngine,
    name: str,
    readable: ReadableChannels,
    extra: Sequence[Memory] = (),
) -> Members | None:
    """Return the newest readable members of the topic `name`, or None if it has none."""
    from silobuzz.search.topics.membership import MemberFinder  # Imports numpy.

    def infer_members() -> Members | None:
        parsed = TopicName.from_text(name)
        rules = load_name_rules(db, readable, parsed)
        linked_ids = list_linked_ids(db, readable, rules.get_equivalents(parsed))
        return MemberFinder(db, engine, readable, rules).find_members(parsed, extra, linked_ids)

    return _MEMBERS.get_or_compute(db, readable, (name, *extra), infer_members)


def find_sources(
    db: sqlite3.Connection, name: TopicName, documents: Sequence[Document]
) -> list[Memory]:
    """Return the first of `documents` with each word of `name`, and the sources of its label."""
    holders = (
        next((d.memory for d in documents if key in d.keys), None)
        for key in (name.key, *(word.key for word in name.words))
    )
    sources = list(dict.fromkeys(filter(None, holders)))
    if not any(document.model_topic for document in documents):
        return sources
    channels = {memory.channel for memory in sources}
    label_sources = model_labels.load_topic_sources(db, (memory.id for memory in sources))
    return [*sources, *(memory for memory in label_sources if memory.channel in channels)]
