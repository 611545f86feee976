-- Reactions to messages. One may arrive before its target. `kind` is a `ReactionKind`.
CREATE TABLE reactions (
    id         TEXT PRIMARY KEY,
    target     TEXT NOT NULL,
    channel    TEXT NOT NULL,
    author     TEXT NOT NULL,
    kind       TEXT NOT NULL,
    created_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX reactions_by_target ON reactions (target);

-- The messages whose kind is due to a reaction, with the kind to restore when it is removed.
CREATE TABLE promotions (
    memory        TEXT PRIMARY KEY,
    original_kind TEXT NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TRIGGER erase_reactions_on_delete AFTER DELETE ON memories
BEGIN
    DELETE FROM reactions WHERE target = OLD.id;
    DELETE FROM promotions WHERE memory = OLD.id;
END;

CREATE TRIGGER erase_promotion_on_update AFTER UPDATE OF kind ON memories
WHEN OLD.kind != NEW.kind
BEGIN
    DELETE FROM promotions WHERE memory = OLD.id;
END;

-- Ratings of answers, and questions that the agent declined. `kind` is a `FeedbackKind`.
CREATE TABLE feedback (
    id         TEXT PRIMARY KEY,  -- Of the reaction, the reply or the declined question.
    kind       TEXT NOT NULL,
    author     TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    channel    TEXT NOT NULL,
    request    TEXT NOT NULL,
    thread     TEXT,
    asker      TEXT NOT NULL,     -- Empty if the request's row had been pruned.
    question   TEXT NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX feedback_by_request ON feedback (request);
CREATE INDEX feedback_by_request_prefix ON feedback (substr(request, 1, 16));

-- A rating in the console has a 16-character request id, and no answer that needs its quotes.
CREATE TRIGGER delete_quotes_of_rating AFTER DELETE ON feedback WHEN length(OLD.request) = 16
BEGIN
    DELETE FROM quotes WHERE request = OLD.request;
END;

CREATE TRIGGER erase_correction_on_update AFTER UPDATE OF text ON memories
WHEN OLD.text != NEW.text
BEGIN
    DELETE FROM feedback WHERE id = OLD.id AND kind = 'corrected';
END;

-- When text of a channel or of an author was last erased. Rows are kept for a few minutes.
CREATE TABLE recent_erasures (
    channel_or_author TEXT PRIMARY KEY,
    erased_at         REAL NOT NULL
) STRICT, WITHOUT ROWID;
