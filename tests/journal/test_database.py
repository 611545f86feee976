import sqlite3

import pytest

from silobuzz.common.errors import OperatorError
from silobuzz.journal.database import CorruptJournal, Journal, open_connection
from silobuzz.journal.migrations import load_migrations, migrate_schema
from silobuzz.journal.tables import meta


def test_a_migration_keeps_the_data_and_a_failed_one_changes_nothing(journal):
    journal.write_blocking(meta.set_value, "kept", 1)
    db, steps = open_connection(journal.path), [*load_migrations(), "CREATE TABLE extra (x);\n"]
    with pytest.raises(sqlite3.OperationalError):
        migrate_schema(db, [*steps, "NOT SQL;\n"])
    assert db.execute("PRAGMA user_version").fetchone() == (len(steps) - 1,)
    migrate_schema(db, steps)
    assert (db.execute("SELECT * FROM extra").fetchall(), meta.get_value(db, "kept")) == ([], 1)
    db.close()


def test_a_newer_format_is_refused(journal):
    journal.write_blocking(lambda db: db.execute("PRAGMA user_version = 999"))
    with pytest.raises(OperatorError, match="has format 999"):
        Journal(journal.path)


def test_a_damaged_file_is_reported_and_left_untouched(tmp_path):
    path = tmp_path / "journal.db"
    path.write_bytes(b"not a database" * 500)
    with pytest.raises(CorruptJournal, match="left untouched"):
        Journal(path)
    assert path.read_bytes() == b"not a database" * 500


async def test_a_failed_write_leaves_nothing_and_the_files_are_private(journal):
    def raise_after_write(db):
        meta.set_value(db, "half", 1)
        raise KeyError

    with pytest.raises(KeyError):
        await journal.write(raise_after_write)
    assert await journal.read(meta.get_value, "half") is None
    assert {path.stat().st_mode & 0o777 for path in journal.path.parent.iterdir()} == {0o600}
