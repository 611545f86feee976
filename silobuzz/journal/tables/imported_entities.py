"""The entities, topics and relationships of packages. Triggers erase them with their sources."""

import sqlite3
from collections.abc import Collection, Iterable, Sequence

import attrs

from silobuzz.common.json_codec import from_json
from silobuzz.domain.ids import ChannelId
from silobuzz.domain.memory import MemoryId, derive_id
from silobuzz.domain.topics import Entity, Relationship
from silobuzz.journal.tables.rows import IN_LIST, encode_list, select_column
from silobuzz.nlp.text.topic_names import TopicName

_IS_READABLE = f"NOT EXISTS (SELECT 1 FROM json_each(channels) WHERE value NOT {IN_LIST})"


@attrs.frozen
class ImportedEntity:
    entity: Entity
    source_ids: Sequence[MemoryId]
    """`entity.memory_ids` or, if it has none, a memory of each channel of its package."""

    @property
    def id(self) -> str:
        return derive_id("entity", self.entity.type, self.entity.name, *sorted(self.source_ids))


@attrs.frozen
class ImportedRelationship:
    source_id: str
    target_id: str
    type: str = attrs.field(repr=False)
    weight: float


def add_entities(db: sqlite3.Connection, entities: Iterable[ImportedEntity]) -> int:
    """Store the new `entities` whose sources are all present, and return their number."""
    added_count = 0
    for imported in entities:
        entity, source_ids, entity_id = imported.entity, set(imported.source_ids), imported.id
        query = f"SELECT channel FROM memories WHERE id {IN_LIST} AND id NOT IN tombstones"
        channels = select_column(db, query, encode_list(source_ids))
        if not channels or len(channels) < len(source_ids):
            continue
        row = entity_id, entity.name, entity.type, *map(encode_list, (entity.aliases, {*channels}))
        query = "INSERT OR IGNORE INTO imported_entities VALUES (?, ?, ?, ?, ?)"
        if not db.execute(query, row).rowcount:
            continue
        keys = {TopicName.from_text(name).key for name in (entity.name, *entity.aliases)}
        db.executemany("INSERT INTO imported_keys VALUES (?, ?)", [(k, entity_id) for k in keys])
        db.executemany(
            "INSERT INTO imported_sources VALUES (?, ?, ?)",
            [(entity_id, id_, bool(entity.memory_ids)) for id_ in source_ids],
        )
        added_count += 1
    return added_count


def add_relationships(
    db: sqlite3.Connection, relationships: Iterable[ImportedRelationship]
) -> None:
    """Store those of `relationships` whose entities are both present."""
    db.executemany(
        "INSERT OR IGNORE INTO imported_relationships SELECT ?1, ?2, ?3, ?4"
        " WHERE (SELECT count(*) FROM imported_entities WHERE id IN (?1, ?2)) = 2",
        map(attrs.astuple, relationships),
    )


def list_entities(
    db: sqlite3.Connection,
    channels: Collection[ChannelId],
    keys: Collection[str] | None = None,
    limit: int = -1,
) -> list[ImportedEntity]:
    """Return the entities whose sources are all in `channels`; with `keys`, those so named."""
    condition, parameters = _IS_READABLE, [encode_list(channels)]
    if keys is not None:
        condition += f" AND id IN (SELECT entity FROM imported_keys WHERE key {IN_LIST})"
        parameters.append(encode_list(keys))
    found = db.execute(
        f"SELECT id, name, type, aliases FROM imported_entities WHERE {condition} LIMIT ?",
        (*parameters, limit),
    )
    entities = []
    for entity_id, name, type_, aliases in found.fetchall():
        query = "SELECT memory, is_member FROM imported_sources WHERE entity = ?"
        sources = dict(db.execute(query, (entity_id,)).fetchall())
        members = [id_ for id_, is_member in sources.items() if is_member]
        entity = Entity(name=name, type=type_, aliases=from_json(aliases), memory_ids=members)
        entities.append(ImportedEntity(entity, list(sources)))
    return entities


def list_links(db: sqlite3.Connection, entity_ids: Iterable[str]) -> list[ImportedRelationship]:
    """Return the relationships both of whose ends are among `entity_ids`."""
    query = f"SELECT * FROM imported_relationships WHERE source {IN_LIST} AND +target {IN_LIST}"
    return [ImportedRelationship(*row) for row in db.execute(query, [encode_list(entity_ids)] * 2)]


def list_relationships(
    db: sqlite3.Connection, entities: Sequence[ImportedEntity]
) -> list[Relationship]:
    """Return the relationships among `entities`, by their names."""
    names = {imported.id: imported.entity.name for imported in entities}
    return [
        Relationship(names[link.source_id], names[link.target_id], link.type, link.weight)
        for link in list_links(db, names)
    ]
