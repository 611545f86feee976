"""The encoder's output for each memory, and the queue of memories that lack it."""

import sqlite3
import struct
from collections.abc import Collection, Iterable, Sequence

import attrs

from silobuzz.domain.memory import MemoryId
from silobuzz.journal.tables import meta
from silobuzz.journal.tables.rows import (
    IN_LIST,
    MemoryRow,
    encode_list,
    insert_rows,
    select_column,
    select_rows,
)
from silobuzz.nlp.protocols import Labels

PROGRESS_LABEL_MINIMUMS = {"completion": 0.05, "blocker": 0.6, "action_item": 0.1}
"""An encoding that reaches any of these probabilities has a row in `progress_labels`."""
_BACKLOG_MIN = 100
_ENCODER_NAME = "encoder"
_DISCARD_BATCH_SIZE = 250
_LABELS = struct.Struct(f"<{len(attrs.fields(Labels))}e")


@attrs.frozen
class PackedEncoding:
    row: MemoryRow
    context: Sequence[MemoryRow]
    """The turns that the encoder read with it."""
    vectors: bytes = attrs.field(repr=False)
    signs: bytes = attrs.field(repr=False)
    labels: Labels
    token_signs: bytes = attrs.field(repr=False)


def enqueue_rows(db: sqlite3.Connection, rows: Iterable[MemoryRow]) -> None:
    insert_rows(
        db,
        "INSERT OR IGNORE INTO encoding_queue",
        [(row.memory.created_at, row.seq) for row in rows],
    )


def dequeue_rows(db: sqlite3.Connection, rows: Iterable[MemoryRow]) -> None:
    db.executemany(
        "DELETE FROM encoding_queue WHERE created_at = ? AND seq = ?",
        [(row.memory.created_at, row.seq) for row in rows],
    )


def get_pending_rows(db: sqlite3.Connection, limit: int) -> list[MemoryRow]:
    """Return up to `limit` of the queued memories, newest first."""
    newest = "SELECT seq FROM encoding_queue ORDER BY created_at DESC, seq DESC LIMIT ?"
    return select_rows(db, f"seq IN ({newest}) ORDER BY created_at DESC, seq DESC", limit)


def count_pending(db: sqlite3.Connection, limit: int = -1) -> int:
    """Return the length of the queue, counting no further than `limit`."""
    query = "SELECT count(*) FROM (SELECT 1 FROM encoding_queue LIMIT ?)"
    return int(db.execute(query, (limit,)).fetchone()[0])


def count_backlog(db: sqlite3.Connection) -> int:
    """Return the length of the queue if it is long enough to affect answers, and otherwise 0."""
    return count_pending(db) if count_pending(db, _BACKLOG_MIN) == _BACKLOG_MIN else 0


def get_pending_ids(db: sqlite3.Connection, ids: Iterable[MemoryId]) -> set[MemoryId]:
    """Return those of `ids` that are queued, and so may not have their kind yet."""
    query = (
        "SELECT id FROM memories CROSS JOIN encoding_queue USING (created_at, seq)"
        f" WHERE id {IN_LIST}"
    )
    return {memory_id for (memory_id,) in db.execute(query, (encode_list(ids),))}


def get_encoder_name(db: sqlite3.Connection) -> str:
    return meta.get_value(db, _ENCODER_NAME) or ""


def set_encoder_name(db: sqlite3.Connection, name: str) -> None:
    """Queue every memory again if the stored encodings are not those of the encoder `name`."""
    while not advance_encoder_change(db, name):
        pass


def advance_encoder_change(db: sqlite3.Connection, name: str) -> bool:
    """Do one batch of `set_encoder_name`, and return whether that has finished.

    The previous name stays until its last encoding is deleted, so every batch may be committed.
    """
    if (previous := get_encoder_name(db)) == name:
        return True
    query = "SELECT seq FROM encodings ORDER BY seq LIMIT ?"
    seqs = select_column(db, query, _DISCARD_BATCH_SIZE) if previous else []
    _requeue_encodings(db, seqs)
    if is_finished := len(seqs) < _DISCARD_BATCH_SIZE:
        meta.set_value(db, _ENCODER_NAME, name)
    return is_finished


def save_encodings(db: sqlite3.Connection, packed: Sequence[PackedEncoding]) -> None:
    _delete_encodings(db, [item.row.seq for item in packed])
    dequeue_rows(db, (item.row for item in packed))
    for item in packed:
        seq = item.row.seq
        labels = _LABELS.pack(*attrs.astuple(item.labels))
        db.execute(
            "INSERT INTO encodings VALUES (?, ?, ?, ?)",
            (seq, item.vectors, labels, item.token_signs),
        )
        db.execute("INSERT INTO encoding_signs (seq, signs) VALUES (?, ?)", (seq, item.signs))
        progress = {name: getattr(item.labels, name) for name in PROGRESS_LABEL_MINIMUMS}
        if any(value >= PROGRESS_LABEL_MINIMUMS[name] for name, value in progress.items()):
            row = seq, item.row.memory.created_at, *progress.values()
            db.execute("INSERT INTO progress_labels VALUES (?, ?, ?, ?, ?)", row)
        db.executemany(
            "INSERT INTO encoding_sources VALUES (?, ?)", [(seq, row.seq) for row in item.context]
        )


def relog_signs(db: sqlite3.Connection, seqs: Iterable[int]) -> None:
    """Give the signs of `seqs` new versions, since a reader drops those of a replaced entry."""
    db.execute(
        "INSERT OR REPLACE INTO encoding_signs (seq, signs)"
        f" SELECT seq, signs FROM encoding_signs WHERE seq {IN_LIST}",
        (encode_list(seqs),),
    )


def load_encodings(
    db: sqlite3.Connection, seqs: Iterable[int]
) -> list[tuple[int, bytes, Labels, bytes]]:
    """Return (seq, vectors, labels, token signs) for those of `seqs` that have an encoding."""
    query = f"SELECT seq, vectors, labels, token_signs FROM encodings WHERE seq {IN_LIST}"
    found = db.execute(query, (encode_list(seqs),))
    return [
        (seq, vectors, Labels(*_LABELS.unpack(labels)), signs)
        for seq, vectors, labels, signs in found
    ]


def load_vectors(db: sqlite3.Connection, seqs: Iterable[int]) -> list[tuple[int, bytes]]:
    """Return the seqs and vectors of `load_encodings`, in a fraction of its time."""
    query = f"SELECT seq, vectors FROM encodings WHERE seq {IN_LIST}"
    return db.execute(query, (encode_list(seqs),)).fetchall()


def load_token_signs(db: sqlite3.Connection, seqs: Iterable[int]) -> dict[int, bytes]:
    query = f"SELECT seq, token_signs FROM encodings WHERE seq {IN_LIST}"
    return dict(db.execute(query, (encode_list(seqs),)))


def load_labels(db: sqlite3.Connection, ids: Iterable[MemoryId]) -> dict[MemoryId, Labels]:
    """Return the labels of those of `ids` that have an encoding."""
    query = f"SELECT id, labels FROM memories CROSS JOIN encodings USING (seq) WHERE id {IN_LIST}"
    found = db.execute(query, (encode_list(ids),))
    return {memory_id: Labels(*_LABELS.unpack(labels)) for memory_id, labels in found}


def get_source_seqs(db: sqlite3.Connection, seq: int) -> set[int]:
    query = "SELECT source FROM encoding_sources WHERE seq = ?"
    return {source for (source,) in db.execute(query, (seq,))}


def invalidate_encodings(db: sqlite3.Connection, seqs: Collection[int]) -> None:
    """Erase every encoding that has read any of `seqs`, and queue the memories that still exist."""
    query = f"SELECT seq FROM encoding_sources WHERE source {IN_LIST}"
    affected = {*seqs, *(seq for (seq,) in db.execute(query, (encode_list(seqs),)))}
    _requeue_encodings(db, affected)


def _requeue_encodings(db: sqlite3.Connection, seqs: Collection[int]) -> None:
    _delete_encodings(db, seqs)
    db.execute(
        "INSERT OR IGNORE INTO encoding_queue"
        f" SELECT created_at, seq FROM memories WHERE seq {IN_LIST}",
        (encode_list(seqs),),
    )


def _delete_encodings(db: sqlite3.Connection, seqs: Iterable[int]) -> None:
    parameters = (encode_list(seqs),)
    for table in ("encodings", "encoding_signs", "encoding_sources"):
        db.execute(f"DELETE FROM {table} WHERE seq {IN_LIST}", parameters)
