-- What a language model made of a message, beyond the kind that is stored with it.
CREATE TABLE model_labels (
    memory TEXT PRIMARY KEY,
    model  TEXT NOT NULL,
    owner  TEXT,           -- A user id.
    topic  TEXT NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX model_labels_by_topic ON model_labels (topic);

-- The other messages from which a label's topic may have its words.
CREATE TABLE model_topic_sources (
    source TEXT NOT NULL,
    memory TEXT NOT NULL,
    PRIMARY KEY (source, memory)
) STRICT, WITHOUT ROWID;
CREATE INDEX model_topic_sources_by_memory ON model_topic_sources (memory);

CREATE TRIGGER erase_model_topic_sources AFTER DELETE ON model_labels
BEGIN
    DELETE FROM model_topic_sources WHERE memory = OLD.memory;
END;

CREATE TRIGGER erase_model_topics_on_delete AFTER DELETE ON memories
BEGIN
    UPDATE model_labels SET topic = ''
    WHERE memory IN (SELECT memory FROM model_topic_sources WHERE source = OLD.id);
    DELETE FROM model_topic_sources WHERE source = OLD.id;
END;

CREATE TRIGGER erase_model_topics_on_update AFTER UPDATE OF text ON memories
WHEN OLD.text != NEW.text
BEGIN
    UPDATE model_labels SET topic = ''
    WHERE memory IN (SELECT memory FROM model_topic_sources WHERE source = OLD.id);
END;

-- The model's verdicts on whether one memory replaces another.
CREATE TABLE model_verdicts (
    old         TEXT NOT NULL,
    new         TEXT NOT NULL,
    model       TEXT NOT NULL,
    is_replaced INTEGER NOT NULL,
    PRIMARY KEY (old, new)
) STRICT, WITHOUT ROWID;
CREATE INDEX model_verdicts_by_new ON model_verdicts (new);

CREATE TRIGGER erase_model_labels_on_delete AFTER DELETE ON memories
BEGIN
    DELETE FROM model_labels WHERE memory = OLD.id;
    DELETE FROM model_verdicts WHERE old = OLD.id OR new = OLD.id;
END;

-- A label's other sources are the message's support, which is cleared when one of them changes.
CREATE TRIGGER erase_model_labels_on_update AFTER UPDATE OF text, support ON memories
WHEN OLD.text != NEW.text OR OLD.support != NEW.support
BEGIN
    DELETE FROM model_labels WHERE memory = OLD.id;
    DELETE FROM model_verdicts WHERE old = OLD.id OR new = OLD.id;
END;
