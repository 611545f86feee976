-- An edit's `text` is now NULL unless it is the newest of its signer. The row whose id is its
-- target marks a message that does not have its original text, and holds no text either.
DROP INDEX amendments_by_target;
CREATE INDEX amendments_by_target ON amendments (target, kind, created_at);
CREATE INDEX amendments_with_text ON amendments (target) WHERE text IS NOT NULL;

-- Versions of a message to read from the relay again, because a later edit was deleted.
CREATE TABLE version_fetches (
    target   TEXT PRIMARY KEY,
    version  TEXT NOT NULL,  -- An id in `amendments`.
    channel  TEXT NOT NULL,
    attempts INTEGER NOT NULL DEFAULT 0,
    retry_at REAL NOT NULL DEFAULT 0
) STRICT, WITHOUT ROWID;

-- Messages and requests from which an edit has removed words, in the order of the latest removal.
CREATE TABLE redactions (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    id  TEXT NOT NULL UNIQUE
) STRICT;

-- When each answer that was read back from the relay was signed.
CREATE TABLE recovered_answers (
    request    TEXT PRIMARY KEY,
    created_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- Memories that have a tombstone and are still to be erased, one batch a transaction.
CREATE TABLE pending_erasures (id TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;

-- Format 1 kept every version of an edited message, and the answers that quoted them.
DELETE FROM amendments WHERE id = target AND NOT EXISTS (
    SELECT 1 FROM amendments AS edit WHERE edit.target = amendments.target AND edit.kind = 40003
);
INSERT INTO redactions (id) SELECT id FROM amendments WHERE id = target;

UPDATE amendments SET text = NULL WHERE text IS NOT NULL AND (
    id = target
    OR target NOT IN (SELECT id FROM memories)
    OR rowid != (
        SELECT newest.rowid FROM amendments AS newest
        WHERE newest.target = amendments.target AND newest.kind = 40003
        ORDER BY newest.created_at DESC, newest.rowid DESC LIMIT 1
    )
);

UPDATE memories SET proof = CAST(json_set(
    CAST(proof AS TEXT),
    '$[1]', json((
        SELECT json_group_array(json(value)) FROM json_each(CAST(proof AS TEXT), '$[1]')
        WHERE json_extract(value, '$[0]') IN ('h', 'e', 'p', 'auth')
    )),
    '$[4]', NULL
) AS BLOB) WHERE proof IS NOT NULL AND id IN (SELECT id FROM redactions);

CREATE TEMP TABLE stale_requests AS
SELECT request AS id FROM quotes JOIN redactions ON redactions.id = memory
WHERE ifnull((SELECT created_at FROM requests WHERE requests.id = request), 0)
    <= (SELECT max(created_at) FROM amendments WHERE target = memory AND kind = 40003);
-- An earlier canvas save is an event in `seen` that is not a memory and has not expired. A key of
-- `seen` is the event id with its top bit inverted, so the first hex digit is not compared.
INSERT INTO stale_requests SELECT request FROM quotes
WHERE author IS NULL AND memory NOT IN (SELECT id FROM memories)
    AND channel IN (SELECT channel FROM memories WHERE credit = 'canvas')
    AND substr(memory, 2) IN (SELECT substr(printf('%016x', id), 2) FROM seen);
UPDATE requests SET reply = NULL, topic = '' WHERE id IN stale_requests;
UPDATE answers SET to_retract = 1 WHERE request IN stale_requests AND NOT to_retract;
DROP TABLE stale_requests;

INSERT OR REPLACE INTO meta SELECT 'scrub owed', 'format 2' WHERE EXISTS (SELECT 1 FROM seen);
