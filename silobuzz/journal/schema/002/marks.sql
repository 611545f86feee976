-- The latest `!done` or `!reopen`, and the latest `!replace` or `!keep`, of each memory. The
-- columns are those of `Mark`.
CREATE TABLE marks (
    memory      TEXT NOT NULL,
    action      TEXT NOT NULL,
    marked_at   REAL NOT NULL,
    replacement TEXT
) STRICT;
CREATE UNIQUE INDEX marks_by_memory ON marks (memory, action IN ('done', 'reopen'));
CREATE INDEX marks_by_replacement ON marks (replacement) WHERE replacement IS NOT NULL;

INSERT INTO marks SELECT id, 'done', 0, NULL FROM closed_items;
INSERT INTO marks SELECT old, iif(new IS NULL, 'keep', 'replace'), 0, new FROM rulings;

CREATE TRIGGER erase_marks_on_tombstone AFTER INSERT ON tombstones
BEGIN
    DELETE FROM marks WHERE memory = NEW.id;
    DELETE FROM marks WHERE replacement = NEW.id;
END;
