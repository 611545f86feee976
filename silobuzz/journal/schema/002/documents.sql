-- The header of each note version, issue, pull request and comment that has been received. A row
-- holds no text, and outlives its memory so that a repeated read adds nothing.
CREATE TABLE documents (
    id         TEXT PRIMARY KEY,
    type       TEXT NOT NULL,
    author     TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    address    TEXT NOT NULL,
    root       TEXT,
    state      TEXT,
    channel    TEXT NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX documents_by_address ON documents (address, created_at);
CREATE INDEX documents_by_root ON documents (root, created_at) WHERE root IS NOT NULL;

-- The newest announcement of each repository.
CREATE TABLE repositories (
    id         TEXT NOT NULL,
    address    TEXT PRIMARY KEY,
    owner      TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    channel    TEXT,
    -- It had a joined channel when the cursors were last checked, so they cover its items.
    is_followed INTEGER NOT NULL DEFAULT 0
) STRICT, WITHOUT ROWID;

-- Each stream of document events has been read from its beginning up to `complete_through`.
CREATE TABLE document_cursors (
    stream           TEXT PRIMARY KEY,
    complete_through INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
