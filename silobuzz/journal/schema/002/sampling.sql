-- Ids are hashes, so this indexes a random sixteenth of the memories. See tables/activity.py.
CREATE INDEX memories_sampled ON memories (channel, created_at, id) WHERE substr(id, 16) = '0';
