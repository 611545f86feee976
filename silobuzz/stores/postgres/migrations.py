"""Numbered, transactional upgrades of the database: one file of SQL under `schema/` a version."""

from pathlib import Path

from psycopg import Connection

from silobuzz.common.errors import Outage

MIGRATIONS = [
    step.read_text("utf-8") for step in sorted((Path(__file__).parent / "schema").glob("*.sql"))
]
"""The SQL that leads to each version. A released step is never changed."""

_PGVECTOR_VERSION_MIN = (0, 8)
_WRITE_LOCK = int.from_bytes(b"silobuzz")


class DatabaseUnusable(Outage):
    """The database answers, but this agent may not use it until an operator acts."""


def acquire_write_lock(db: Connection) -> None:
    """Block until no writer of any agent holds the lock. It is held until the transaction ends."""
    db.execute("SELECT pg_advisory_xact_lock(%s)", [_WRITE_LOCK])


def migrate_schema(db: Connection) -> None:
    """Bring the database up to date within the caller's transaction. Agents may try at once."""
    if _get_version(db) >= len(MIGRATIONS):
        return
    db.execute("SET LOCAL statement_timeout = 0")  # Indexing a large table takes longer.
    acquire_write_lock(db)
    if not (version := _get_version(db)):
        db.execute("CREATE EXTENSION IF NOT EXISTS vector")
        db.execute("CREATE SCHEMA IF NOT EXISTS silobuzz")
    _check_pgvector(db)
    for number, step in enumerate(MIGRATIONS[version:], start=version + 1):
        db.execute(step)
        db.execute("UPDATE store SET version = %s", [number])


def check_version(version: int) -> None:
    if version > len(MIGRATIONS):
        raise DatabaseUnusable(
            f"The shared database has format {version}, and this silobuzz reads up to"
            f" {len(MIGRATIONS)}. Upgrade silobuzz."
        )


def _check_pgvector(db: Connection) -> None:
    [(version,)] = db.execute("SELECT extversion FROM pg_extension WHERE extname = 'vector'")
    if tuple(map(int, version.split(".")[:2])) < _PGVECTOR_VERSION_MIN:
        raise DatabaseUnusable(
            f"The shared database has pgvector {version}, and needs 0.8 or later."
            " Install that, and run ALTER EXTENSION vector UPDATE."
        )


def _get_version(db: Connection) -> int:
    # A query of `pg_tables` sees what the previous holder of the write lock committed.
    exists = "SELECT FROM pg_tables WHERE schemaname = 'silobuzz' AND tablename = 'store'"
    if not db.execute(exists).rowcount:
        return 0
    [(version,)] = db.execute("SELECT version FROM silobuzz.store")
    return int(version)
