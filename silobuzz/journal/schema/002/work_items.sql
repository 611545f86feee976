-- Indexes the encodings that may finish, block or assign work, so that a list reads no others.
CREATE TABLE progress_labels (
    seq         INTEGER PRIMARY KEY,
    created_at  INTEGER NOT NULL,
    completion  REAL NOT NULL,
    blocker     REAL NOT NULL,
    action_item REAL NOT NULL
) STRICT;
CREATE INDEX progress_labels_by_position
ON progress_labels (created_at, seq, completion, blocker, action_item);

-- The threshold is that of PROGRESS_LABEL_MINIMUMS. Blockers are few among the other rows.
CREATE INDEX progress_labels_of_blockers
ON progress_labels (created_at, seq, completion, blocker) WHERE blocker >= 0.6;

CREATE TRIGGER erase_progress_labels_on_delete AFTER DELETE ON encodings
BEGIN
    DELETE FROM progress_labels WHERE seq = OLD.seq;
END;

-- `!reopen`: no message up to `reopened_at` closes the item.
CREATE TABLE reopened_items (
    id          TEXT PRIMARY KEY,
    reopened_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
