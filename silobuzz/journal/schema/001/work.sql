-- What is owed. Each table is one actor's retry buffer; a row with an `error` is set aside.

-- ChannelSegmenter: events that are verified and masked, and not applied yet.
CREATE TABLE inbox (
    seq      INTEGER PRIMARY KEY,
    channel  TEXT NOT NULL,
    lane     INTEGER NOT NULL,
    place    INTEGER NOT NULL,  -- Orders a lane by time; 0 where it keeps the order of arrival.
    author   TEXT NOT NULL,
    event    BLOB NOT NULL,
    heard_at REAL NOT NULL,
    error    TEXT
) STRICT;
CREATE INDEX inbox_in_order ON inbox (channel, lane, place) WHERE error IS NULL;

-- DistillWorker. A row goes when its statements are queued.
CREATE TABLE episodes (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    channel      TEXT NOT NULL,
    is_history   INTEGER NOT NULL,
    is_cut       INTEGER NOT NULL,
    context      TEXT NOT NULL,  -- Memory ids, joined by spaces; so are the turns.
    turns        TEXT NOT NULL,
    characters   INTEGER NOT NULL,
    last_said_at INTEGER NOT NULL,
    heard_at     REAL NOT NULL,
    attempts     INTEGER NOT NULL DEFAULT 0,
    error        TEXT
) STRICT;
CREATE UNIQUE INDEX episodes_open ON episodes (channel, is_history) WHERE NOT is_cut;
CREATE INDEX episodes_due ON episodes (is_history, channel) WHERE is_cut AND error IS NULL;

-- StoreWriter: what a store is to get, and then where it was put, so that it can be erased.
CREATE TABLE copies (
    seq       INTEGER PRIMARY KEY AUTOINCREMENT,
    store     TEXT NOT NULL,
    bucket    TEXT NOT NULL,
    channel   TEXT NOT NULL,
    subject   TEXT NOT NULL,
    payload   BLOB NOT NULL,  -- Loses its text once it is delivered or forgotten.
    state     TEXT NOT NULL,
    to_erase  INTEGER NOT NULL DEFAULT 0,
    remote_id TEXT,
    queued_at REAL NOT NULL,
    due_at    REAL,           -- NULL when nothing is owed.
    attempts  INTEGER NOT NULL DEFAULT 0,
    error     TEXT
) STRICT;
CREATE UNIQUE INDEX copies_once ON copies (store, subject) WHERE NOT to_erase;
CREATE INDEX copies_due ON copies (store, channel) WHERE due_at IS NOT NULL;
CREATE INDEX copies_of_concern ON copies (channel) WHERE to_erase OR state = 'held' OR error IS NOT NULL;

-- The memories whose words a copy holds.
CREATE TABLE copy_sources (
    source TEXT NOT NULL,
    copy   INTEGER NOT NULL,
    PRIMARY KEY (source, copy)
) STRICT, WITHOUT ROWID;

-- Which channels have ever written to which silo.
CREATE TABLE silo_writers (
    store   TEXT NOT NULL,
    bucket  TEXT NOT NULL,
    channel TEXT NOT NULL,
    PRIMARY KEY (store, bucket, channel)
) STRICT, WITHOUT ROWID;

-- Responder while 'waiting', RelayConnection while 'replying'. A 'settled' row is kept for a week.
CREATE TABLE requests (
    id           TEXT NOT NULL UNIQUE,
    channel      TEXT NOT NULL,
    asker        TEXT NOT NULL,
    by_bot       INTEGER NOT NULL,
    in_forum     INTEGER NOT NULL,
    thread       TEXT,
    created_at   INTEGER NOT NULL,
    verb         TEXT NOT NULL,
    argument     TEXT NOT NULL,
    heard_at     REAL NOT NULL,
    state        TEXT NOT NULL,
    topic        TEXT NOT NULL DEFAULT '',  -- For a follow-up question to lean on.
    lead         TEXT,                      -- The memory with which the answer opened.
    reply_id     TEXT,
    reply        BLOB,                      -- NULL while replying: withdrawn, and perhaps sent.
    awaits_scrub INTEGER NOT NULL DEFAULT 0,
    attempts     INTEGER NOT NULL DEFAULT 0,
    error        TEXT
) STRICT;
CREATE INDEX requests_due ON requests (state, asker) WHERE state != 'settled';
CREATE INDEX requests_by_asker ON requests (asker, created_at);
CREATE INDEX requests_by_channel ON requests (channel, created_at);

-- The agent's own messages that the relay is known to hold.
CREATE TABLE answers (
    id         TEXT PRIMARY KEY,
    request    TEXT NOT NULL,
    channel    TEXT NOT NULL,
    to_retract INTEGER NOT NULL,  -- 1: owed; 2: done; 3: owed, but the channel is shut.
    declined   INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX answers_by_request ON answers (request);
CREATE INDEX answers_to_retract ON answers (channel) WHERE to_retract = 1;
CREATE INDEX answers_shut_in ON answers (channel) WHERE to_retract = 3;

CREATE TABLE quotes (
    memory  TEXT NOT NULL,
    request TEXT NOT NULL,
    channel TEXT NOT NULL,  -- The memory's.
    author  TEXT,           -- Set once the memory has expired, and can no longer say.
    PRIMARY KEY (memory, request)
) STRICT, WITHOUT ROWID;
CREATE INDEX quotes_by_request ON quotes (request);
