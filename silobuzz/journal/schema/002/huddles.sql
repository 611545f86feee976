-- Channels whose metadata marks them as huddles. The metadata is read again at each start.
CREATE TABLE huddles (channel TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;

-- Each person's latest entry into or exit from a huddle.
CREATE TABLE huddle_presence (
    channel    TEXT NOT NULL,
    person     TEXT NOT NULL,
    changed_at INTEGER NOT NULL,
    has_left   INTEGER NOT NULL,
    PRIMARY KEY (channel, person)
) STRICT, WITHOUT ROWID;
