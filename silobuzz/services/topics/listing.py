"""The topics and the entities that a set of readers have talked about lately."""

import itertools
import sqlite3
from collections.abc import Sequence

import attrs

from silobuzz.domain.answers import DisplayNames
from silobuzz.domain.audience import Readers
from silobuzz.domain.filters import MemoryFilter
from silobuzz.domain.memory import Memory
from silobuzz.domain.topics import Entity, EntityType
from silobuzz.journal.tables import activity
from silobuzz.journal.tables.listings import ALL_TIME
from silobuzz.nlp.text.periods import Period
from silobuzz.nlp.text.topic_names import TopicName
from silobuzz.search.engine import ReadableChannels
from silobuzz.services.answers.recall import RecallService
from silobuzz.services.topics import entities
from silobuzz.services.topics.grouping import GROUPED_MEMORIES_MAX
from silobuzz.services.topics.names import list_stated_sources
from silobuzz.services.topics.ranking import ActiveTopic, find_active_topics

ACTIVE_SECONDS = 30 * 86400
_NEIGHBORS_MAX = 3
_ENTITIES_PER_TYPE_MAX = 10


@attrs.frozen
class TopicList:
    topics: Sequence[ActiveTopic]
    """The most active first."""
    display_names: DisplayNames
    has_more: bool


@attrs.frozen
class ListedEntity:
    entity: Entity
    neighbors: Sequence[str] = attrs.field(repr=False)
    """The names of the listed entities that it occurs with most."""
    name_sources: Sequence[Memory]


async def list_active_topics(
    service: RecallService, readers: Readers, period: Period, limit: int
) -> TopicList:
    """Return the topics that have a notable message in `period`."""
    readable = await service.prepare_read(readers)

    def read_topics(db: sqlite3.Connection) -> list[ActiveTopic]:
        return [
            attrs.evolve(
                topic,
                name_sources=[
                    *topic.name_sources,
                    *list_stated_sources(db, readable, [TopicName.from_text(topic.name)]),
                ],
            )
            for topic in find_active_topics(db, service.search, readable, period, limit + 1)
        ]

    found = await service.journal.read(read_topics)
    result = await service.build_result(readers, [topic.latest for topic in found[:limit]])
    items = {item.memory.id: item for item in result.items}
    topics = [
        attrs.evolve(topic, latest=items[topic.latest.memory.id])
        for topic in found
        if topic.latest.memory.id in items
    ]
    return TopicList(topics, result.display_names, len(found) > limit)


async def list_entities(
    service: RecallService, readers: Readers, limit_per_type: int = _ENTITIES_PER_TYPE_MAX
) -> list[ListedEntity]:
    """Return the most mentioned entities of each type, those of one type together."""
    readable = await service.prepare_read(readers)

    def read_entities(db: sqlite3.Connection) -> list[ListedEntity]:
        graph = entities.load_graph(db, select_newest(db, readable), readable)
        types = [*EntityType, *(entity.type for entity in graph.entities)]
        ordered = sorted(graph.entities, key=lambda entity: types.index(entity.type))
        listed = {
            entity.name: entity
            for _, same_type in itertools.groupby(ordered, lambda entity: entity.type)
            for entity in itertools.islice(same_type, limit_per_type)
        }

        def list_neighbors(entity: Entity) -> list[str]:
            others = filter(None, map(listed.get, graph.list_neighbors(entity.name)))
            names = (o.name for o in others if not o.type == entity.type == EntityType.PERSON)
            return list(itertools.islice(names, _NEIGHBORS_MAX))

        return [
            ListedEntity(e, list_neighbors(e), entities.list_name_sources(db, e, readable))
            for e in listed.values()
        ]

    return await service.journal.read(read_entities)


def get_active_period(memory_filter: MemoryFilter, now: float) -> Period:
    """Return the period of `memory_filter`, by default the last `ACTIVE_SECONDS` up to its end."""
    default_start = min(memory_filter.end, int(now)) - ACTIVE_SECONDS
    return Period(
        memory_filter.start if memory_filter.start > 1 else default_start, memory_filter.end
    )


def select_newest(db: sqlite3.Connection, readable: ReadableChannels) -> list[Memory]:
    """Return the `GROUPED_MEMORIES_MAX` newest memories, oldest first, reading little else."""
    return activity.list_newest(db, readable, ALL_TIME, GROUPED_MEMORIES_MAX)[::-1]
