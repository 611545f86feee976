-- An admin's merges, renames and splits. The columns are those of `TopicRule`.
CREATE TABLE topic_rules (
    id         TEXT NOT NULL UNIQUE,
    action     TEXT NOT NULL,
    name       TEXT NOT NULL,
    target     TEXT NOT NULL,
    channel    TEXT NOT NULL,
    author     TEXT NOT NULL,
    created_at INTEGER NOT NULL
) STRICT;
