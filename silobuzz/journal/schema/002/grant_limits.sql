-- The columns of `GrantLimits`. A grant of format 1 has none of them.
ALTER TABLE grants ADD COLUMN expires_at INTEGER;
ALTER TABLE grants ADD COLUMN channels TEXT NOT NULL DEFAULT '[]';  -- A JSON array of ids.
ALTER TABLE grants ADD COLUMN requests_per_minute INTEGER;

-- Removing a row adds its id to `tombstones`, so that a restore does not deny the key again.
CREATE TABLE denied_keys (
    id         TEXT PRIMARY KEY,
    key        TEXT NOT NULL,
    created_at INTEGER NOT NULL
) STRICT;
