-- Channels that the agent has left. A row is deleted when the agent rejoins its channel.
CREATE TABLE channel_departures (
    channel       TEXT PRIMARY KEY,
    -- JSON array: ids of other channels that the same relay listed together with this one.
    peers         TEXT NOT NULL DEFAULT '[]',
    -- When the channel was first inferred to be deleted. NULL: there is no such evidence.
    missing_since REAL,
    is_erased     INTEGER NOT NULL DEFAULT 0
) STRICT, WITHOUT ROWID;
