-- Members of another organisation can read the channel.
ALTER TABLE channels ADD COLUMN is_external INTEGER NOT NULL DEFAULT 0;
-- The base of the channel's permalinks. Empty if unknown, or if the transport needs none.
ALTER TABLE channels ADD COLUMN workspace_url TEXT NOT NULL DEFAULT '';
