-- Exactly one row.
CREATE TABLE store (
    version  integer NOT NULL,
    -- An agent that finds a new epoch sends all its memories and tombstones again.
    epoch    uuid NOT NULL DEFAULT gen_random_uuid(),
    model    text,  -- The embedding model, as the first agent's settings name it.
    embedder text   -- What that model called itself once it was loaded.
);
INSERT INTO store (version) VALUES (0);

-- From `id` to `credit`, the columns are those of memory.model.Memory.
CREATE TABLE memories (
    seq        bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    bucket     text NOT NULL,
    workspace  text NOT NULL,
    id         text NOT NULL,
    kind       text NOT NULL,
    text       text NOT NULL,
    channel    text NOT NULL,
    author     text NOT NULL,
    created_at bigint NOT NULL,
    origin     text NOT NULL,
    event      text,
    thread     text,
    parent     text,
    support    text NOT NULL,
    by_bot     integer NOT NULL,
    credit     text NOT NULL,
    remote_id  text NOT NULL,    -- Changes with an edit, so a late erasure spares the new words.
    sources    text[] NOT NULL,  -- A tombstone for any of these deletes the row.
    journals   text[] NOT NULL,  -- Those that hold this memory themselves.
    terms      text[] NOT NULL,
    embedding  vector,
    UNIQUE (bucket, id)
);
ALTER TABLE memories ALTER embedding SET STORAGE MAIN;
CREATE INDEX memories_by_term ON memories USING gin (terms);
CREATE INDEX memories_by_source ON memories USING gin (sources);
CREATE INDEX memories_by_author ON memories (author);
CREATE INDEX memories_of_note ON memories (bucket, created_at) WHERE kind <> 'talk';
CREATE INDEX memories_unembedded ON memories (seq) WHERE embedding IS NULL;

CREATE TABLE authors (
    workspace text NOT NULL,
    key       text NOT NULL,
    name      text NOT NULL DEFAULT '',
    terms     text[] NOT NULL DEFAULT '{}',
    PRIMARY KEY (workspace, key)
);

-- What each agent last knew of each channel that is or was shared.
CREATE TABLE listings (
    workspace    text NOT NULL,
    agent        text NOT NULL,
    channel      text NOT NULL,
    name         text NOT NULL,
    is_open      boolean NOT NULL,
    described_at bigint NOT NULL,
    bucket       text,  -- NULL once the agent has left.
    PRIMARY KEY (workspace, agent, channel)
);

-- Open by the newest account, since an agent that is down may not know better, and not deserted.
CREATE VIEW shared_channels AS
SELECT DISTINCT workspace, channel, newest.name, present.bucket
FROM (
    SELECT DISTINCT ON (workspace, channel) workspace, channel, name, is_open
    FROM listings ORDER BY workspace, channel, described_at DESC, is_open
) AS newest JOIN listings AS present USING (workspace, channel)
WHERE newest.is_open AND present.bucket IS NOT NULL;

-- Writers take turns, so rows commit in the order of `seq` and a reader's cursor skips none.
CREATE TABLE tombstones (
    seq     bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    subject text NOT NULL,    -- A memory's id, or a person's key.
    through bigint NOT NULL,  -- For a person, the time up to which their words go; otherwise 0.
    UNIQUE (subject, through)
);
