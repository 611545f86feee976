-- Other agents and systems: what they may do, what they have proposed, and what they have done.

-- Revoking buries the id in `tombstones`, so that restoring a backup does not revive the grant.
CREATE TABLE grants (
    id         TEXT PRIMARY KEY,
    holder     TEXT NOT NULL,  -- A Nostr key, or what stands for one as a token's author.
    name       TEXT NOT NULL,
    bucket     TEXT NOT NULL,
    access     TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    token_hash BLOB UNIQUE     -- NULL for a Nostr key.
) STRICT;

-- Would-be memories. One keeps its id when it is approved.
CREATE TABLE proposals (
    id         TEXT NOT NULL UNIQUE,
    kind       TEXT NOT NULL,
    text       TEXT NOT NULL,
    channel    TEXT NOT NULL,
    author     TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    credit     TEXT NOT NULL
) STRICT;
CREATE INDEX proposals_by_author ON proposals (author);

CREATE TRIGGER proposals_are_forgotten_too AFTER INSERT ON tombstones BEGIN
    DELETE FROM proposals WHERE id = new.id;
END;

-- Two rings, so that requests turned away at the gate cannot push real calls out.
CREATE TABLE audit (
    turned_away INTEGER NOT NULL,
    number      INTEGER NOT NULL,
    at          REAL NOT NULL,
    caller      TEXT NOT NULL,
    name        TEXT NOT NULL,
    via         TEXT NOT NULL,
    operation   TEXT NOT NULL,
    outcome     TEXT NOT NULL,
    place       TEXT NOT NULL,
    memories    TEXT NOT NULL,  -- Ids, joined by spaces.
    PRIMARY KEY (turned_away, number)
) STRICT, WITHOUT ROWID;

-- The NIP-98 proofs that have been used and are still young enough to pass.
CREATE TABLE spent_signatures (
    signed_at INTEGER NOT NULL,
    id        TEXT NOT NULL,
    PRIMARY KEY (signed_at, id)
) STRICT, WITHOUT ROWID;
