-- Everything that can be recalled. The columns are those of memory.model.Memory.
CREATE TABLE memories (
    seq        INTEGER PRIMARY KEY AUTOINCREMENT,  -- Never reused; an edit keeps it.
    id         TEXT NOT NULL UNIQUE,
    kind       TEXT NOT NULL,
    text       TEXT NOT NULL,
    channel    TEXT NOT NULL,
    author     TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    origin     TEXT NOT NULL,
    event      TEXT,
    thread     TEXT,
    parent     TEXT,
    support    TEXT NOT NULL,  -- Memory ids, joined by spaces.
    by_bot     INTEGER NOT NULL,
    credit     TEXT NOT NULL,
    proof      BLOB            -- What else it takes to rebuild the signed event.
) STRICT;
CREATE INDEX memories_in_time ON memories (channel, created_at);
CREATE INDEX memories_in_thread ON memories (channel, thread, created_at) WHERE thread IS NOT NULL;
CREATE INDEX memories_of_note ON memories (kind, created_at) WHERE kind NOT IN ('talk', 'fact');

-- What rests on what: for each memory, its `Memory.sources` other than itself.
CREATE TABLE supports (
    source TEXT NOT NULL,
    memory TEXT NOT NULL,
    PRIMARY KEY (source, memory)
) STRICT, WITHOUT ROWID;

-- A person's word on whether one memory replaces another, which overrules inference.
CREATE TABLE rulings (
    old TEXT PRIMARY KEY,
    new TEXT  -- NULL: nothing replaces the old one.
) STRICT, WITHOUT ROWID;
CREATE INDEX rulings_by_new ON rulings (new);

-- A reply to one of the agent's answers, and the memory with which that answer opened.
CREATE TABLE rejoinders (
    reply  TEXT PRIMARY KEY,
    quoted TEXT NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX rejoinders_by_quoted ON rejoinders (quoted);

CREATE TABLE closed_items (id TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;

-- What must never come back, whether or not it has been seen yet.
CREATE TABLE tombstones (id TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;

-- Nothing that this person said in [since, until) is kept. An opt-out in force has no end.
CREATE TABLE silences (
    person TEXT NOT NULL,
    since  INTEGER NOT NULL,
    until  INTEGER,
    PRIMARY KEY (person, since)
) STRICT, WITHOUT ROWID;
