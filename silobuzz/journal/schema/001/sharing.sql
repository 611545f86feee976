-- The tombstones that the shared database is known to hold, as journal.sharing.Tombstone has them.
CREATE TABLE shared_tombstones (
    subject TEXT NOT NULL,
    through INTEGER NOT NULL,
    PRIMARY KEY (subject, through)
) STRICT, WITHOUT ROWID;
