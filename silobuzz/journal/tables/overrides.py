"""People's statements of what replaces what (`!replace`, `!keep`). They overrule every model."""

import sqlite3
from collections.abc import Iterable

from silobuzz.domain.memory import MemoryId
from silobuzz.journal.tables.rows import IN_LIST, encode_list


def record_override(db: sqlite3.Connection, old: MemoryId, new: MemoryId | None) -> None:
    """Record that `new` replaces `old`, or with None that nothing does. ValueError on a cycle."""
    cycle = db.execute(
        "WITH RECURSIVE later(id) AS"
        " (SELECT ? UNION SELECT new FROM rulings JOIN later ON old = id)"
        " SELECT 1 FROM later WHERE id = ?",
        (new, old),
    )
    if cycle.fetchone():
        raise ValueError("a memory cannot replace itself, or one that replaces it")
    db.execute("REPLACE INTO rulings (old, new) VALUES (?, ?)", (old, new))


def get_overrides(
    db: sqlite3.Connection, ids: Iterable[MemoryId]
) -> dict[MemoryId, MemoryId | None]:
    """Return, as old id to new id, the overrides that name any of `ids` at either end."""
    query = f"SELECT old, new FROM rulings WHERE old {IN_LIST} OR new {IN_LIST}"
    return dict(db.execute(query, [encode_list(ids)] * 2))
