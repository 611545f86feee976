-- Each start records this from the store's policy. A shell command may erase before the next start.
INSERT INTO meta SELECT 'store with untracked memories', value FROM meta
WHERE key = 'store in use' AND value IN ('the node', 'One Silo');
