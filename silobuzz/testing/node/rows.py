"""Stored rows, and the node's keyword search over them: any word matches, with no stemming."""

import contextlib
import sqlite3
import uuid
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import attrs


@attrs.frozen
class Row:
    content: str
    metadata: dict[str, Any] = attrs.Factory(dict)
    id: str = attrs.Factory(lambda: str(uuid.uuid4()))
    created_at: str = attrs.Factory(lambda: f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%f}Z")


def search_rows(rows: Sequence[Row], query: str) -> list[tuple[Row, float]]:
    """Return matches in descending score, from 1. As on a real node, NUL raises `sqlite3.Error`."""
    match_query = " OR ".join('"' + word.replace('"', '""') + '"' for word in query.split())
    with contextlib.closing(sqlite3.connect(":memory:")) as index:
        index.execute("CREATE VIRTUAL TABLE texts USING fts5(content)")
        index.executemany(
            "INSERT INTO texts(rowid, content) VALUES (?, ?)",
            enumerate(row.content for row in rows),
        )
        hits = index.execute(
            "SELECT rowid, rank FROM texts(?) ORDER BY rank", [match_query]
        ).fetchall()
    return [(rows[rowid], rank / hits[0][1]) for rowid, rank in hits]
