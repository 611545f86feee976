"""Numbered, transactional schema migrations: one directory under `schema/` per version."""

import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path

from silobuzz.common.errors import OperatorError
from silobuzz.common.json_codec import from_json
from silobuzz.journal import erasure
from silobuzz.journal.tables import memories, rows


def load_migrations() -> list[str]:
    """Return the SQL script of each version. A released script is never changed."""
    versions = sorted((Path(__file__).parent / "schema").glob("[0-9]*"))
    return [
        "".join(part.read_text("utf-8") for part in sorted(version_directory.glob("*.sql")))
        for version_directory in versions
    ]


def migrate_schema(db: sqlite3.Connection, steps: Sequence[str] | None = None) -> None:
    """Apply the missing `steps` in one transaction. Two processes may call this concurrently."""
    steps = load_migrations() if steps is None else steps
    if _get_version(db, len(steps)) == len(steps):
        return
    with db:
        db.execute("BEGIN IMMEDIATE")
        for step in steps[_get_version(db, len(steps)) :]:
            for statement in _split_statements(step):
                db.execute(statement)
        _apply_staged_memories(db)
        db.execute(f"PRAGMA user_version = {len(steps)}")


def _apply_staged_memories(db: sqlite3.Connection) -> None:
    """Add or delete each memory that a step left in the temporary table `staged_memories`."""
    if not db.execute("SELECT 1 FROM sqlite_temp_master WHERE name = 'staged_memories'").fetchone():
        return
    staged = db.execute("SELECT payload, to_erase FROM staged_memories ORDER BY seq").fetchall()
    for payload, to_erase in staged:
        memory = rows.parse_row(from_json(payload))
        if to_erase:
            erasure.delete_memories(db, [memory.id])
        elif erasure.filter_allowed_memories(db, [memory]):
            memories.add_memories(db, [memories.MemoryEntry(memory)])
    db.execute("DROP TABLE staged_memories")


def _get_version(db: sqlite3.Connection, latest_version: int) -> int:
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    if version > latest_version:
        raise OperatorError(
            f"The journal has format {version}, and this silobuzz reads up to {latest_version}. "
            "Upgrade silobuzz."
        )
    return version


def _split_statements(script: str) -> Iterator[str]:
    """Split `script`, since `executescript` would commit the enclosing transaction."""
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
