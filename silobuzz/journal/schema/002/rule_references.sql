-- For each topic rule that was made outside the chat, where its two names occur in messages. The
-- columns are those of `RuleReference`, and a span is the JSON array of a `TextSpan`.
CREATE TABLE rule_references (
    id         TEXT PRIMARY KEY,
    action     TEXT NOT NULL,
    channel    TEXT NOT NULL,
    author     TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    name       TEXT,  -- NULL, like `target`, if no message has one of the names.
    target     TEXT
) STRICT;

CREATE TRIGGER erase_rule_reference_on_tombstone AFTER INSERT ON tombstones
BEGIN
    DELETE FROM rule_references WHERE id = NEW.id;
END;
