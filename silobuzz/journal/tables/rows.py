"""Conversion between a `Memory` and a row of `memories`."""

import itertools
import sqlite3
from collections.abc import Iterable, Sequence
from typing import Any

import attrs

from silobuzz.common.json_codec import to_json
from silobuzz.domain.memory import Kind, Memory, MemoryId, Origin

COLUMNS = (
    "id, kind, text, channel, author, created_at, origin, event, thread, parent, support, by_bot,"
    " credit"
)

IN_LIST = "IN (SELECT value FROM json_each(?))"
"""Takes one parameter, made by `encode_list`, so no list is too long for SQLite."""

_INSERT_ROW_COUNTS = (64, 8, 1)
"""Few sizes, so that their prepared statements stay cached."""
_KINDS = {kind.value: kind for kind in Kind}
_ORIGINS = {origin.value: origin for origin in Origin}


@attrs.frozen
class MemoryRow:
    """A memory with its row number, by which the search index knows it."""

    seq: int
    memory: Memory


def build_row(memory: Memory) -> tuple[Any, ...]:
    return (
        *(
            memory.id,
            memory.kind.value,
            memory.text,
            memory.channel,
            memory.author,
            memory.created_at,
            memory.origin.value,
        ),
        *(
            memory.event,
            memory.thread,
            memory.parent,
            " ".join(memory.support),
            int(memory.by_bot),
            memory.credit,
        ),
    )


def parse_row(row: Sequence[Any]) -> Memory:
    """Parse a `row` that starts with `COLUMNS`."""
    return Memory(
        id=row[0],
        kind=_KINDS[row[1]],
        text=row[2],
        channel=row[3],
        author=row[4],
        created_at=row[5],
        origin=_ORIGINS[row[6]],
        event=row[7],
        thread=row[8],
        parent=row[9],
        support=tuple(row[10].split()),
        by_bot=bool(row[11]),
        credit=row[12],
    )


def encode_list(values: Iterable[object]) -> str:
    return to_json(list(values)).decode()


def insert_rows(db: sqlite3.Connection, insert: str, rows: Sequence[Sequence[object]]) -> None:
    """Run `insert`, a statement up to its VALUES, for `rows` in order.

    `executemany` would run one statement a row. Each would copy the pages that it changes if the
    table has a trigger, and would release the GIL.
    """
    start = 0
    for row_count in _INSERT_ROW_COUNTS:
        while start + row_count <= len(rows):
            values = ",".join([f"({','.join('?' * len(rows[0]))})"] * row_count)
            parameters = [*itertools.chain.from_iterable(rows[start : start + row_count])]
            db.execute(f"{insert} VALUES {values}", parameters)
            start += row_count


def select_column(db: sqlite3.Connection, query: str, *parameters: object) -> list[Any]:
    """Return the first column of each row of `query`."""
    return [row[0] for row in db.execute(query, parameters)]


def has_table(db: sqlite3.Connection, name: str) -> bool:
    """A damaged journal, whose deletions `restore` reads, may have an older format."""
    return bool(select_column(db, "SELECT 1 FROM sqlite_schema WHERE name = ?", name))


def select_memories(db: sqlite3.Connection, condition: str, *parameters: object) -> list[Memory]:
    rows = db.execute(f"SELECT {COLUMNS} FROM memories WHERE {condition}", parameters)
    return [parse_row(row) for row in rows]


def load_memories(db: sqlite3.Connection, ids: Iterable[MemoryId]) -> list[Memory]:
    """Return the memories among `ids` that still exist, in the order of `ids`."""
    return [row.memory for row in load_rows(db, ids)]


def select_rows(db: sqlite3.Connection, condition: str, *parameters: object) -> list[MemoryRow]:
    found = db.execute(f"SELECT {COLUMNS}, seq FROM memories WHERE {condition}", parameters)
    return [MemoryRow(row[-1], parse_row(row)) for row in found]


def load_rows(db: sqlite3.Connection, ids: Iterable[MemoryId]) -> list[MemoryRow]:
    """Return the rows of those of `ids` that exist, in the order of `ids`."""
    ids = list(ids)
    found = {row.memory.id: row for row in select_rows(db, f"id {IN_LIST}", encode_list(ids))}
    return [found[memory_id] for memory_id in ids if memory_id in found]


def get_seqs(db: sqlite3.Connection, ids: Iterable[MemoryId]) -> dict[MemoryId, int]:
    return dict(db.execute(f"SELECT id, seq FROM memories WHERE id {IN_LIST}", (encode_list(ids),)))


def load_rows_by_seq(db: sqlite3.Connection, seqs: Iterable[int]) -> list[MemoryRow]:
    """Return the rows of those of `seqs` that exist, in the order of `seqs`."""
    seqs = list(seqs)
    found = {row.seq: row for row in select_rows(db, f"seq {IN_LIST}", encode_list(seqs))}
    return [found[seq] for seq in seqs if seq in found]
