-- Standing requests. The columns are those of domain.subscriptions.Subscription.
CREATE TABLE subscriptions (
    id              TEXT NOT NULL UNIQUE,
    channel         TEXT NOT NULL,
    subscriber      TEXT NOT NULL,
    request         TEXT NOT NULL,
    in_forum        INTEGER NOT NULL,
    frequency       TEXT NOT NULL,
    minute_of_day   INTEGER NOT NULL,
    weekday         INTEGER NOT NULL,
    sources         TEXT NOT NULL,  -- Channel ids, joined by spaces.
    topic           TEXT NOT NULL,
    created_at      INTEGER NOT NULL,
    checked_at      INTEGER NOT NULL,
    covered_through INTEGER NOT NULL
) STRICT;
CREATE INDEX subscriptions_by_channel ON subscriptions (channel);

-- The request of each subscription that has ended or was changed. The deletion log has a copy, since
-- the relay has no record of an end in the shell, over MCP, or by a member's departure.
CREATE TABLE ended_subscriptions (request TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;

-- Each `!unsubscribe` that a rebuilt journal has replayed. History comes newest first, so the
-- `!subscribe` that it ends may be replayed later.
CREATE TABLE replayed_cancellations (
    channel    TEXT NOT NULL,
    caller     TEXT NOT NULL,
    selector   TEXT NOT NULL,  -- 'all', a frequency, or the start of a subscription's id.
    created_at INTEGER NOT NULL,
    PRIMARY KEY (channel, caller, selector, created_at)
) STRICT, WITHOUT ROWID;

-- The request is one post of a subscription, and no message. Its argument is the period's start.
ALTER TABLE requests ADD COLUMN is_scheduled INTEGER NOT NULL DEFAULT 0;
