"""Reading a package's entities, topics, relationships, admins' rules and feedback.

They only annotate its memories, so an invalid one is skipped and counted, and fails no import.
"""

import collections
import contextlib
import math
import sqlite3
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import attrs

from silobuzz.archive import feedback_items
from silobuzz.archive.feedback_items import FeedbackFields
from silobuzz.archive.fields import Identifier, Label, structure_object
from silobuzz.archive.graph_export import RULES_KEY
from silobuzz.archive.items import ImportSource
from silobuzz.domain.ids import ChannelId, UserId
from silobuzz.domain.memory import MemoryId, get_memory_id
from silobuzz.domain.topics import Entity, EntityType, RuleAction
from silobuzz.journal.tables.imported_entities import ImportedEntity, ImportedRelationship
from silobuzz.journal.tables.listings import parse_id_prefix
from silobuzz.journal.tables.rows import select_column
from silobuzz.nlp.text.topic_names import TopicName
from silobuzz.services.feedback import transfer
from silobuzz.services.topics.editing import InvalidRule, record_rule
from silobuzz.services.topics.entities import CO_OCCURRENCE

if TYPE_CHECKING:
    from silobuzz.archive.staging import Staging

_ALIASES_MAX = 8
_TEXT_SEARCHES_MAX = 300
_LINKS_MAX = 200_000


@attrs.frozen
class _EntityFields:
    id: Identifier
    name: Label
    type: Label
    alternate_names: list[Label] = attrs.Factory(list)


@attrs.frozen
class _TopicFields:
    id: Identifier
    name: Label
    memory_ids: list[Identifier] = attrs.Factory(list)


@attrs.frozen
class _RelationshipFields:
    source_entity_id: Identifier
    target_entity_id: Identifier
    type: Label
    weight: Any = 1.0


@attrs.frozen
class _LinkFields:
    memory_id: Identifier
    entity_id: Identifier


@attrs.frozen
class _RuleFields:
    id: Identifier
    action: Identifier
    name: Label
    target: Label
    channel: Identifier
    author: Identifier
    created_at: int


_SECTIONS: dict[str, tuple[type, int]] = {
    "entities": (_EntityFields, 10_000),
    "topics": (_TopicFields, 10_000),
    "relationships": (_RelationshipFields, 50_000),
    "memory_entity_links": (_LinkFields, _LINKS_MAX),
    RULES_KEY: (_RuleFields, 2000),
    feedback_items.KEY: (FeedbackFields, 20_000),
}
"""The type of each array's elements, and how many are read."""


class PackageGraph:
    """Collects the elements of `silo.json`, in any order."""

    def __init__(self) -> None:
        self.skipped_count = 0
        self._elements: dict[str, list[Any]] = {key: [] for key in _SECTIONS}
        self._ids_by_topic_label: dict[str, list[str]] = collections.defaultdict(list)
        self._topic_link_count = 0

    def add_element(self, key: str, document: Any) -> None:
        if key not in _SECTIONS:
            return
        fields_type, count_max = _SECTIONS[key]
        with contextlib.suppress(ValueError):
            fields: Any = structure_object(document, fields_type)
            link_count = self._topic_link_count + len(getattr(fields, "memory_ids", ()))
            if len(self._elements[key]) < count_max and link_count <= _LINKS_MAX:
                self._elements[key].append(fields)
                self._topic_link_count = link_count
                return
        self.skipped_count += 1

    def add_memory(self, claimed_id: str, document: Any) -> None:
        """Record the `metadata.topic` of a validated memory: a topic's id or name."""
        label = (document.get("metadata") or {}).get("topic")
        if isinstance(label, str) and self._topic_link_count < _LINKS_MAX:
            self._ids_by_topic_label[label[:200].casefold()].append(claimed_id)
            self._topic_link_count += 1

    def resolve_entities(
        self, staging: Staging
    ) -> tuple[list[ImportedEntity], list[ImportedRelationship]]:
        """Return the entities and topics with local ids for their memories, and the links.

        One that a packaged rule names is left to that rule, whose channel decides who may see it.
        """
        rules = self._elements[RULES_KEY]
        ruled = {TopicName.from_text(text) for rule in rules for text in (rule.name, rule.target)}
        resolved: dict[tuple[bool, str], ImportedEntity] = {}
        fallback_ids, search_count = staging.list_channel_samples(), 0
        for package_id, entity in self._iterate_entities():
            names = [TopicName.from_text(text) for text in (entity.name, *entity.aliases)]
            if not (entity.type and all(name.key for name in names)):
                self.skipped_count += 1
            elif ruled.isdisjoint(names):
                ids = staging.resolve_ids(entity.memory_ids)
                if not ids and (search_count := search_count + 1) <= _TEXT_SEARCHES_MAX:
                    ids = staging.find_mentions(names[0])
                imported = ImportedEntity(attrs.evolve(entity, memory_ids=ids), ids or fallback_ids)
                resolved[entity.type == EntityType.TOPIC, package_id] = imported
        entity_ids = {id_: found.id for (is_topic, id_), found in resolved.items() if not is_topic}
        links = [
            ImportedRelationship(source, target, fields.type, _parse_weight(fields.weight))
            for fields in self._elements["relationships"]
            if fields.type not in ("", CO_OCCURRENCE)  # The memories give those again.
            and (source := entity_ids.get(fields.source_entity_id))
            and (target := entity_ids.get(fields.target_entity_id))
        ]
        return list(resolved.values()), links

    def add_rules(
        self, db: sqlite3.Connection, source: ImportSource, channels: Sequence[ChannelId]
    ) -> None:
        """Store the rules of `channels`. A package that forbids resharing gives none."""
        for fields in self._elements[RULES_KEY] if source.manifest.allows_reshare else ():
            is_valid = fields.action in RuleAction and parse_id_prefix(fields.id) == fields.id
            with contextlib.suppress(InvalidRule):
                if is_valid and fields.channel in channels:
                    record_rule(
                        db,
                        RuleAction(fields.action),
                        (fields.name, fields.target),
                        rule_id=MemoryId(fields.id),
                        channel=ChannelId(fields.channel),
                        author=UserId(fields.author),
                        created_at=min(max(fields.created_at, 0), source.now),
                    )
                    continue
            self.skipped_count += 1

    @property
    def feedback(self) -> Sequence[FeedbackFields]:
        return self._elements[feedback_items.KEY]

    def add_feedback(
        self, db: sqlite3.Connection, staging: Staging, source: ImportSource, last_seq: int
    ) -> None:
        """Store the feedback, except any with the id of a memory up to `last_seq`.

        Through such an id it could make that memory a correction, or get it erased.
        """
        query = "SELECT 1 FROM memories WHERE id IN (?, ?) AND +seq <= ?"
        for fields in self.feedback if source.manifest.allows_reshare else ():
            record = feedback_items.read_item(fields, staging.resolve_ids, source.now)
            if not (record and fields.channel in staging.channels):
                self.skipped_count += 1
            elif not select_column(
                db, query, record.entry.id, get_memory_id(record.entry.request.id), last_seq
            ):
                transfer.add_records(db, [record], source.now)

    def _iterate_entities(self) -> Iterator[tuple[str, Entity]]:
        """Yield each entity and topic with its id. `memory_ids` are those of the package."""
        linked_ids = collections.defaultdict(list)
        for link in self._elements["memory_entity_links"]:
            linked_ids[link.entity_id].append(link.memory_id)
        for fields in self._elements["entities"]:
            aliases = [
                a for a in fields.alternate_names[:_ALIASES_MAX] if TopicName.from_text(a).key
            ]
            ids = linked_ids.pop(fields.id, [])
            yield (
                fields.id,
                Entity(name=fields.name, type=fields.type, aliases=aliases, memory_ids=ids),
            )
        for fields in self._elements["topics"]:
            labels = fields.id.casefold(), fields.name.casefold()
            ids = [id_ for label in labels for id_ in self._ids_by_topic_label.pop(label, ())]
            ids += fields.memory_ids
            yield fields.id, Entity(name=fields.name, type=EntityType.TOPIC, memory_ids=ids)


def _parse_weight(value: Any) -> float:
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        if math.isfinite(weight := float(value)):
            return weight
    return 1.0
