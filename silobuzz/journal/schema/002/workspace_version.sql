-- The version of everything that inference reads. See journal/inference_cache.py.
-- It is random, since a counter repeats after a rollback.
CREATE TABLE content_version (value INTEGER NOT NULL) STRICT;
INSERT INTO content_version VALUES (random());

CREATE TRIGGER version_memories_on_insert AFTER INSERT ON memories
BEGIN UPDATE content_version SET value = random(); END;
CREATE TRIGGER version_memories_on_update AFTER UPDATE ON memories
BEGIN UPDATE content_version SET value = random(); END;
CREATE TRIGGER version_memories_on_delete AFTER DELETE ON memories
BEGIN UPDATE content_version SET value = random(); END;

CREATE TRIGGER version_search_entries_on_insert AFTER INSERT ON search_entries
BEGIN UPDATE content_version SET value = random(); END;
CREATE TRIGGER version_search_entries_on_update AFTER UPDATE ON search_entries
BEGIN UPDATE content_version SET value = random(); END;
CREATE TRIGGER version_search_entries_on_delete AFTER DELETE ON search_entries
BEGIN UPDATE content_version SET value = random(); END;

CREATE TRIGGER version_encodings_on_insert AFTER INSERT ON encodings
BEGIN UPDATE content_version SET value = random(); END;
CREATE TRIGGER version_encodings_on_update AFTER UPDATE ON encodings
BEGIN UPDATE content_version SET value = random(); END;
CREATE TRIGGER version_encodings_on_delete AFTER DELETE ON encodings
BEGIN UPDATE content_version SET value = random(); END;

CREATE TRIGGER version_tombstones_on_insert AFTER INSERT ON tombstones
BEGIN UPDATE content_version SET value = random(); END;
CREATE TRIGGER version_tombstones_on_update AFTER UPDATE ON tombstones
BEGIN UPDATE content_version SET value = random(); END;
CREATE TRIGGER version_tombstones_on_delete AFTER DELETE ON tombstones
BEGIN UPDATE content_version SET value = random(); END;

CREATE TRIGGER version_rejoinders_on_insert AFTER INSERT ON rejoinders
BEGIN UPDATE content_version SET value = random(); END;
CREATE TRIGGER version_rejoinders_on_update AFTER UPDATE ON rejoinders
BEGIN UPDATE content_version SET value = random(); END;
CREATE TRIGGER version_rejoinders_on_delete AFTER DELETE ON rejoinders
BEGIN UPDATE content_version SET value = random(); END;

CREATE TRIGGER version_reopened_items_on_insert AFTER INSERT ON reopened_items
BEGIN UPDATE content_version SET value = random(); END;
CREATE TRIGGER version_reopened_items_on_update AFTER UPDATE ON reopened_items
BEGIN UPDATE content_version SET value = random(); END;
CREATE TRIGGER version_reopened_items_on_delete AFTER DELETE ON reopened_items
BEGIN UPDATE content_version SET value = random(); END;

CREATE TRIGGER version_model_labels_on_insert AFTER INSERT ON model_labels
BEGIN UPDATE content_version SET value = random(); END;
CREATE TRIGGER version_model_labels_on_update AFTER UPDATE ON model_labels
BEGIN UPDATE content_version SET value = random(); END;
CREATE TRIGGER version_model_labels_on_delete AFTER DELETE ON model_labels
BEGIN UPDATE content_version SET value = random(); END;

CREATE TRIGGER version_model_topic_sources_on_insert AFTER INSERT ON model_topic_sources
BEGIN UPDATE content_version SET value = random(); END;
CREATE TRIGGER version_model_topic_sources_on_update AFTER UPDATE ON model_topic_sources
BEGIN UPDATE content_version SET value = random(); END;
CREATE TRIGGER version_model_topic_sources_on_delete AFTER DELETE ON model_topic_sources
BEGIN UPDATE content_version SET value = random(); END;

CREATE TRIGGER version_topic_rules_on_insert AFTER INSERT ON topic_rules
BEGIN UPDATE content_version SET value = random(); END;
CREATE TRIGGER version_topic_rules_on_update AFTER UPDATE ON topic_rules
BEGIN UPDATE content_version SET value = random(); END;
CREATE TRIGGER version_topic_rules_on_delete AFTER DELETE ON topic_rules
BEGIN UPDATE content_version SET value = random(); END;

CREATE TRIGGER version_imported_entities_on_insert AFTER INSERT ON imported_entities
BEGIN UPDATE content_version SET value = random(); END;
CREATE TRIGGER version_imported_entities_on_update AFTER UPDATE ON imported_entities
BEGIN UPDATE content_version SET value = random(); END;
CREATE TRIGGER version_imported_entities_on_delete AFTER DELETE ON imported_entities
BEGIN UPDATE content_version SET value = random(); END;

CREATE TRIGGER version_imported_keys_on_insert AFTER INSERT ON imported_keys
BEGIN UPDATE content_version SET value = random(); END;
CREATE TRIGGER version_imported_keys_on_update AFTER UPDATE ON imported_keys
BEGIN UPDATE content_version SET value = random(); END;
CREATE TRIGGER version_imported_keys_on_delete AFTER DELETE ON imported_keys
BEGIN UPDATE content_version SET value = random(); END;

CREATE TRIGGER version_imported_sources_on_insert AFTER INSERT ON imported_sources
BEGIN UPDATE content_version SET value = random(); END;
CREATE TRIGGER version_imported_sources_on_update AFTER UPDATE ON imported_sources
BEGIN UPDATE content_version SET value = random(); END;
CREATE TRIGGER version_imported_sources_on_delete AFTER DELETE ON imported_sources
BEGIN UPDATE content_version SET value = random(); END;

CREATE TRIGGER version_imported_relationships_on_insert AFTER INSERT ON imported_relationships
BEGIN UPDATE content_version SET value = random(); END;
CREATE TRIGGER version_imported_relationships_on_update AFTER UPDATE ON imported_relationships
BEGIN UPDATE content_version SET value = random(); END;
CREATE TRIGGER version_imported_relationships_on_delete AFTER DELETE ON imported_relationships
BEGIN UPDATE content_version SET value = random(); END;
