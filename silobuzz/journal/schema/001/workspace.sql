CREATE TABLE meta (key TEXT PRIMARY KEY, value ANY) STRICT, WITHOUT ROWID;

CREATE TABLE channels (
    id               TEXT PRIMARY KEY,
    standing         TEXT NOT NULL,
    name             TEXT NOT NULL,
    is_open          INTEGER NOT NULL,
    is_dm            INTEGER NOT NULL,
    roles            TEXT NOT NULL,
    joined_at        INTEGER NOT NULL,
    former_names     TEXT NOT NULL,
    metadata_at      INTEGER NOT NULL DEFAULT 0,
    roster_at        INTEGER NOT NULL DEFAULT 0,
    -- Everything that the relay took between joining and this time has been journalled.
    complete_through INTEGER NOT NULL DEFAULT 0,
    -- History up to this time has not been read yet. NULL: it all has.
    history_until    INTEGER
) STRICT;

CREATE TABLE people (
    key        TEXT PRIMARY KEY,
    name       TEXT NOT NULL DEFAULT '',
    owner      TEXT,
    is_agent   INTEGER NOT NULL DEFAULT 0,
    profile_at INTEGER NOT NULL DEFAULT 0
) STRICT, WITHOUT ROWID;

-- The first 64 bits of the id of every event ever journalled.
CREATE TABLE seen (id INTEGER PRIMARY KEY) STRICT;

-- Edits and deletions, which may arrive before their target. Whether their signer had the right is
-- judged when both are here. An edited message's first text is a row whose id is its target.
CREATE TABLE amendments (
    id         TEXT NOT NULL UNIQUE,
    target     TEXT NOT NULL,
    channel    TEXT NOT NULL,
    signer     TEXT NOT NULL,
    kind       INTEGER NOT NULL,
    created_at INTEGER NOT NULL,
    text       TEXT
) STRICT;
CREATE INDEX amendments_by_target ON amendments (target);
CREATE INDEX amendments_by_signer ON amendments (signer);
