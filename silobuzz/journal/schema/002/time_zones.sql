-- The zone that each person chose with `!timezone`.
CREATE TABLE time_zones (
    person TEXT PRIMARY KEY,
    zone   TEXT,             -- An IANA name or a UTC offset. NULL: reset to the workspace's.
    set_at INTEGER NOT NULL  -- Orders commands from different channels.
) STRICT, WITHOUT ROWID;
