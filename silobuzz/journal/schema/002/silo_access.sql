-- Channels with activity from before the first start, which onesilo-buzz may have sent to a silo.
CREATE TABLE prior_activity (channel TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;
-- Format 1 did not record it, so each existing channel is assumed to have some.
INSERT INTO prior_activity SELECT id FROM channels;

-- The memories that a silo held before this journal first wrote to it.
CREATE TABLE silo_baseline (
    bucket    TEXT NOT NULL,
    remote_id TEXT NOT NULL,
    PRIMARY KEY (bucket, remote_id)
) STRICT, WITHOUT ROWID;

CREATE INDEX copies_by_remote_id ON copies (remote_id) WHERE remote_id IS NOT NULL;
