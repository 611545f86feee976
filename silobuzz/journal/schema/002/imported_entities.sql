-- The entities and topics of imported packages. Those of chat are inferred, and never stored.
CREATE TABLE imported_entities (
    id       TEXT PRIMARY KEY,
    name     TEXT NOT NULL,
    type     TEXT NOT NULL,
    aliases  TEXT NOT NULL,  -- A JSON list.
    channels TEXT NOT NULL   -- A JSON list: those of its sources. A reader needs them all.
) STRICT, WITHOUT ROWID;

-- `TopicName.key` of each name and alias.
CREATE TABLE imported_keys (
    key    TEXT NOT NULL,
    entity TEXT NOT NULL,
    PRIMARY KEY (entity, key)
) STRICT, WITHOUT ROWID;
CREATE INDEX imported_keys_by_key ON imported_keys (key);

-- An entity is erased with any of its sources. One that is not a member only limits its lifetime.
CREATE TABLE imported_sources (
    entity    TEXT NOT NULL,
    memory    TEXT NOT NULL,
    is_member INTEGER NOT NULL,
    PRIMARY KEY (entity, memory)
) STRICT, WITHOUT ROWID;
CREATE INDEX imported_sources_by_memory ON imported_sources (memory);

CREATE TABLE imported_relationships (
    source TEXT NOT NULL,
    target TEXT NOT NULL,
    type   TEXT NOT NULL,
    weight REAL NOT NULL,
    PRIMARY KEY (source, target, type)
) STRICT, WITHOUT ROWID;
CREATE INDEX imported_relationships_by_target ON imported_relationships (target);

CREATE TRIGGER erase_imported_links AFTER DELETE ON imported_entities
BEGIN
    DELETE FROM imported_keys WHERE entity = OLD.id;
    DELETE FROM imported_sources WHERE entity = OLD.id;
    DELETE FROM imported_relationships WHERE source = OLD.id OR target = OLD.id;
END;

CREATE TRIGGER erase_imported_entities_on_delete AFTER DELETE ON memories
BEGIN
    DELETE FROM imported_entities
    WHERE id IN (SELECT entity FROM imported_sources WHERE memory = OLD.id);
END;

CREATE TRIGGER erase_imported_entities_on_update AFTER UPDATE OF text ON memories
WHEN OLD.text != NEW.text
BEGIN
    DELETE FROM imported_entities
    WHERE id IN (SELECT entity FROM imported_sources WHERE memory = OLD.id);
END;
