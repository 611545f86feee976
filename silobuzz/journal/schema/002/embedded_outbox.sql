-- Format 1 queued each statement for the journal's own `memories` table, as for a remote store.
-- SQL cannot build a memory's search entry, so `migrate_schema` applies these rows afterwards.
-- An erasure with `attempts` has already been searched for, and had nothing to delete.
CREATE TEMP TABLE staged_memories AS
SELECT seq, payload, to_erase FROM copies
WHERE store = 'the embedded store' AND iif(to_erase, attempts = 0, state != 'done');

DELETE FROM copy_sources WHERE copy IN (SELECT seq FROM copies WHERE store = 'the embedded store');
DELETE FROM copies WHERE store = 'the embedded store';
DELETE FROM silo_writers WHERE store = 'the embedded store';
