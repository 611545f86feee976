-- Search records lose the strand and the kind. See journal/tables/search_entries.py.
UPDATE search_entries
SET record = CAST(substr(record, 1, 4) || substr(record, 9, 26) || substr(record, 36, 1) AS BLOB);

DROP TABLE search_vectors;
DROP TABLE search_sentences;
DROP TABLE search_progress;

-- Indexer: the memories that lack an encoding, taken newest first.
CREATE TABLE encoding_queue (
    created_at INTEGER NOT NULL,
    seq        INTEGER NOT NULL,
    PRIMARY KEY (created_at, seq)
) STRICT, WITHOUT ROWID;
INSERT INTO encoding_queue SELECT created_at, seq FROM memories;

-- What the encoder made of each memory, packed as search/index/vectors.py says.
CREATE TABLE encodings (
    seq         INTEGER PRIMARY KEY,
    vectors     BLOB NOT NULL,
    labels      BLOB NOT NULL,
    token_signs BLOB NOT NULL
) STRICT;

-- The signs of those vectors, as a log that readers follow by `version`.
CREATE TABLE encoding_signs (
    version INTEGER PRIMARY KEY AUTOINCREMENT,
    seq     INTEGER NOT NULL UNIQUE,
    signs   BLOB NOT NULL
) STRICT;

-- The other memories that an encoding has read. It is erased when any of them changes.
CREATE TABLE encoding_sources (
    seq    INTEGER NOT NULL,
    source INTEGER NOT NULL,
    PRIMARY KEY (seq, source)
) STRICT, WITHOUT ROWID;
CREATE INDEX encoding_sources_by_source ON encoding_sources (source);

-- Finds the turns before and after a message that is in no thread.
CREATE INDEX memories_outside_threads ON memories (channel, created_at)
WHERE thread IS NULL AND origin = 'message';
