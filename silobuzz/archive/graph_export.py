"""The entities, topics and relationships of a package, inferred from the exported memories."""

import heapq
import itertools
import sqlite3
from collections.abc import Callable, Iterable, Sequence

import attrs

from silobuzz.archive.fields import JsonObject, format_timestamp
from silobuzz.archive.items import NO_RESHARE
from silobuzz.domain.ids import ChannelId
from silobuzz.domain.memory import Memory, MemoryId, derive_id
from silobuzz.domain.topics import Entity, EntityType
from silobuzz.journal.database import Journal
from silobuzz.journal.tables import imported_entities, rows, topic_rules
from silobuzz.services.topics import entities
from silobuzz.services.topics.grouping import GROUPED_MEMORIES_MAX, group_by_topic

RULES_KEY = "buzz_topic_rules"
_MEMORIES_MAX = 5 * GROUPED_MEMORIES_MAX
_RELATIONSHIPS_MAX = 20_000
_TOPIC_SUBSTANCE_MIN = 1.5


@attrs.define
class GraphExporter:
    _journal: Journal
    _list_channels: Callable[[sqlite3.Connection], Sequence[ChannelId]]
    _newest: list[tuple[int, MemoryId]] = attrs.field(init=False, factory=list)

    def add_memories(self, exported: Iterable[Memory]) -> None:
        for memory in exported:
            is_full = len(self._newest) >= _MEMORIES_MAX
            push = heapq.heappushpop if is_full else heapq.heappush
            push(self._newest, (memory.created_at, memory.id))

    def build_sections(self, now: float) -> dict[str, list[JsonObject]]:
        """Return the arrays of `silo.json`, by their keys. Each batch has its own transaction."""
        inferred: list[Entity] = []
        ids = [memory_id for _, memory_id in sorted(self._newest)]
        for batch in itertools.batched(ids, GROUPED_MEMORIES_MAX, strict=False):
            inferred += self._journal.read_blocking(self._infer_batch, batch)
        return self._journal.read_blocking(self._write_sections, inferred, format_timestamp(now))

    def _infer_batch(self, db: sqlite3.Connection, ids: Sequence[MemoryId]) -> list[Entity]:
        channels, memories = frozenset(self._list_channels(db)), rows.load_memories(db, ids)
        topics = [
            Entity(name=g.name, type=EntityType.TOPIC, memory_ids=[m.id for m in g.memories])
            for g in group_by_topic(db, memories, channels)
            if g.name and g.substance >= _TOPIC_SUBSTANCE_MIN
        ]
        return [*entities.infer_entities(db, memories, channels), *topics]

    def _write_sections(
        self, db: sqlite3.Connection, inferred: Sequence[Entity], timestamp: str
    ) -> dict[str, list[JsonObject]]:
        channels = self._list_channels(db)
        imported = [
            found
            for found in imported_entities.list_entities(db, channels)
            if not any(
                m.credit.endswith(NO_RESHARE) for m in rows.load_memories(db, found.source_ids)
            )
        ]
        graph = entities.build_graph(
            db, [entity for entity in inferred if entity.type != EntityType.TOPIC], imported
        )
        rules = topic_rules.list_rules(db, channels)
        candidates = [*(found.entity for found in imported), *inferred]
        topics = entities.merge_entities(e for e in candidates if e.type == EntityType.TOPIC)
        return {
            "entities": [
                {
                    "id": _derive_entity_id(entity.name),
                    "name": entity.name,
                    "type": entity.type,
                    "alternate_names": entity.aliases,
                    "created_at": timestamp,
                    "updated_at": timestamp,
                }
                for entity in graph.entities
            ],
            "relationships": [
                {
                    "id": derive_id("relationship", link.source, link.target, link.type),
                    "source_entity_id": _derive_entity_id(link.source),
                    "target_entity_id": _derive_entity_id(link.target),
                    "type": link.type,
                    "weight": link.weight,
                    "created_at": timestamp,
                }
                for link in graph.relationships[:_RELATIONSHIPS_MAX]
            ],
            "topics": [
                {
                    "id": derive_id("topic", topic.name),
                    "name": topic.name,
                    "sort_order": index,
                    "memory_ids": topic.memory_ids,  # The format has no links to topics.
                }
                for index, topic in enumerate(topics)
            ],
            "memory_entity_links": [
                {"memory_id": id_, "entity_id": _derive_entity_id(entity.name), "role": "mentioned"}
                for entity in graph.entities
                for id_ in entity.memory_ids
            ],
            **({RULES_KEY: list(map(attrs.asdict, rules))} if rules else {}),
        }


def _derive_entity_id(name: str) -> str:
    return derive_id("entity", name)
