-- The Slack messages that have been received, without text or author. Slack keeps no record of an
-- edit or a deletion that was missed, so they are found by comparing its history with these rows.
-- Slack's timestamps are in microseconds.
CREATE TABLE slack_messages (
    channel     TEXT NOT NULL,
    ts          INTEGER NOT NULL,
    root_ts     INTEGER NOT NULL,  -- Equal to `ts`, unless it is a reply.
    version     INTEGER NOT NULL,  -- The time of the latest edit, or 0.
    received_at REAL NOT NULL,     -- When a live event last changed the row, or 0.
    scanned_at  REAL NOT NULL,     -- When history last supplied the text, or 0.
    checksum    INTEGER,           -- 16 bits of a text that can change with no edit, or NULL.
    team        TEXT NOT NULL,     -- The workspace whose retention policy applies, or ''.
    PRIMARY KEY (channel, ts)
) STRICT, WITHOUT ROWID;
CREATE INDEX slack_messages_by_root ON slack_messages (channel, root_ts);
