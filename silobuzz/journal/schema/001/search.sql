-- A log of what search needs to know of each memory, packed as journal/index/entries.py says.
-- A change deletes the memory's entry and appends another, so readers catch up by `version`.
CREATE TABLE search_entries (
    version INTEGER PRIMARY KEY AUTOINCREMENT,
    seq     INTEGER NOT NULL UNIQUE,
    record  BLOB NOT NULL,
    terms   BLOB NOT NULL
) STRICT;

CREATE TABLE search_vectors (
    version INTEGER PRIMARY KEY,
    bits    BLOB NOT NULL  -- As journal/index/bits.py packs them.
) STRICT;

-- The same from the second opinion's model, for the entries that journal/index/sentences.py picks.
CREATE TABLE search_sentences (
    version INTEGER PRIMARY KEY,
    bits    BLOB NOT NULL
) STRICT;

-- At most one row. Vectors past `through` are missing, or those of an earlier embedder.
CREATE TABLE search_progress (
    embedder TEXT NOT NULL,
    through  INTEGER NOT NULL
) STRICT;
