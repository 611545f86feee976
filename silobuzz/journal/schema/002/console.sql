-- The web console's sign-in links and sessions. Only a token's SHA-256 is stored.
-- Redeeming a link gives its row a new token and a later expiry.
CREATE TABLE console_credentials (
    id         TEXT PRIMARY KEY,
    token_hash BLOB NOT NULL UNIQUE,
    is_session INTEGER NOT NULL,
    member     TEXT,  -- NULL for the operator.
    channel    TEXT,  -- The member's one-to-one DM, or the channel that the operator views as.
    created_at INTEGER NOT NULL,
    expires_at INTEGER NOT NULL
) STRICT;

-- Undoing a change to the DM must not revive a session, or a link that a third person has read.
CREATE TRIGGER console_credentials_end_with_dm AFTER UPDATE OF standing, roles ON channels
BEGIN
    DELETE FROM console_credentials WHERE channel = new.id AND member IS NOT NULL AND (
        new.standing != 'joined'
        OR (SELECT count(*) FROM json_each(new.roles)) != 2
        OR member NOT IN (SELECT key FROM json_each(new.roles))
    );
END;

-- The reply to `!console` holds a link, which the WAL would retain. See `request_scrub`.
CREATE TRIGGER console_replies_are_scrubbed AFTER UPDATE OF reply ON requests
WHEN old.verb = 'console' AND old.reply IS NOT NULL
BEGIN
    REPLACE INTO meta VALUES ('scrub owed', hex(randomblob(8)));
END;

-- A prefix of the key keeps this index small.
CREATE INDEX memories_by_author ON memories (substr(author, 1, 8), created_at);
