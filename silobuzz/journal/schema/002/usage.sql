-- Counts over time. `metric` is a `Metric`. A slot is 900 s, which divides every UTC offset.
CREATE TABLE activity_counts (
    metric TEXT NOT NULL,
    slot   INTEGER NOT NULL,
    count  INTEGER NOT NULL,
    PRIMARY KEY (metric, slot)
) STRICT, WITHOUT ROWID;

INSERT INTO activity_counts
SELECT 'messages', created_at / 900, count(*) FROM memories WHERE origin = 'message' GROUP BY 2;

CREATE TRIGGER count_message_on_insert AFTER INSERT ON memories WHEN NEW.origin = 'message'
BEGIN
    INSERT INTO activity_counts VALUES ('messages', NEW.created_at / 900, 1)
    ON CONFLICT DO UPDATE SET count = count + 1;
END;

CREATE TRIGGER count_message_on_delete AFTER DELETE ON memories WHEN OLD.origin = 'message'
BEGIN
    UPDATE activity_counts SET count = count - 1
    WHERE metric = 'messages' AND slot = OLD.created_at / 900;
    DELETE FROM activity_counts
    WHERE metric = 'messages' AND slot = OLD.created_at / 900 AND count = 0;
END;

-- Requests and a language model's tokens, by UTC day.
CREATE TABLE caller_usage (
    day               INTEGER NOT NULL,
    caller            TEXT NOT NULL,  -- Empty for the operator, and for a caller who has opted out.
    name              TEXT NOT NULL,
    via               TEXT NOT NULL,  -- An `Interface`, or empty for background work.
    request_count     INTEGER NOT NULL,
    prompt_tokens     INTEGER NOT NULL,
    completion_tokens INTEGER NOT NULL,
    PRIMARY KEY (day, caller, name, via)
) STRICT, WITHOUT ROWID;

-- A period with `since` 0 is a `!forget me`. The deletion log replays it after a restore.
CREATE TRIGGER erase_usage_on_forget AFTER INSERT ON silences WHEN NEW.since = 0
BEGIN
    DELETE FROM caller_usage WHERE caller = NEW.person;
END;

CREATE TRIGGER erase_usage_on_repeated_forget AFTER UPDATE ON silences
WHEN NEW.since = 0 AND NEW.until > OLD.until
BEGIN
    DELETE FROM caller_usage WHERE caller = NEW.person;
END;

-- Pages of the audit log, with or without a caller filter, read only this index and their rows.
CREATE INDEX audit_in_time ON audit (at, number, name, caller);
