"""The rows' encodings, which any agent with the models loaded fills in after the write.

A turn is encoded with the turns before it, as in the journal. A trigger erases the encoding when
one of them is edited or deleted.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import attrs
from psycopg import Connection

from silobuzz.common.json_codec import to_json
from silobuzz.domain.ids import MessageId
from silobuzz.domain.memory import get_memory_id
from silobuzz.journal.tables import neighbors
from silobuzz.journal.tables.rows import COLUMNS, MemoryRow, parse_row
from silobuzz.nlp.protocols import Labels, Turn
from silobuzz.stores.origins import restore_origin
from silobuzz.stores.postgres.migrations import DatabaseUnusable

if TYPE_CHECKING:
    from silobuzz.models.message_encoder import Encoding, MessageEncoder
    from silobuzz.models.vectors import Floats

ENCODING_COLUMNS = "halfvec_send(embedding), labels, token_signs"

_BATCH_SIZE = 64
_HALFVEC_HEADER_BYTES = 4
_MEMORY_ID_LENGTH = len(get_memory_id(MessageId("0" * 64)))

_IN_CHANNEL = "(bucket, workspace, channel) = (own.bucket, own.workspace, own.channel)"
_IS_ADJACENT = f"""
    {_IN_CHANNEL} AND coalesce(thread, '') = coalesce(own.thread, '')
    AND origin IN ('message', 'imported') AND event IS NOT NULL
    AND (thread IS NOT NULL OR credit = '')
"""
_PENDING = f"""
    SELECT seq, ARRAY(
        SELECT seq FROM memories
        WHERE {_IS_ADJACENT} AND (created_at, seq) < (own.created_at, own.seq) AND created_at >=
            CASE WHEN own.thread IS NULL THEN own.created_at - %(pause_seconds)s ELSE 0 END
        ORDER BY created_at DESC, seq DESC LIMIT %(turn_count)s
    ), ARRAY(
        SELECT seq FROM memories WHERE bucket = own.bucket
            AND id = ANY (ARRAY[left(own.thread, %(id_length)s), left(own.parent, %(id_length)s)])
            AND coalesce({_IN_CHANNEL}, false)
    ) FROM memories AS own WHERE embedding IS NULL ORDER BY seq DESC LIMIT %(batch_size)s
"""
# `remote_id` changes with an edit, so nothing is saved for a text that has changed meanwhile.
_SAVE = """
    UPDATE memories SET (embedding, labels, token_signs, context)
        = (%(vector)s::halfvec, %(labels)s::real[], %(token_signs)s, %(context)s::bigint[])
    WHERE seq = %(seq)s AND cardinality(%(remote_ids)s::text[]) = (
        SELECT count(*) FROM memories
        WHERE seq = ANY (%(context)s::bigint[] || %(seq)s::bigint)
            AND remote_id = ANY (%(remote_ids)s)
    )
"""
# History arrives newest first, so a later turn may have been encoded before `own` was written.
# With `=` for BETWEEN and few threads, the planner expects a whole channel, and scans it.
_REQUEUE_FOLLOWERS = f"""
    UPDATE memories SET embedding = NULL WHERE seq = ANY (ARRAY(
        SELECT follower.seq FROM memories AS own, LATERAL (
            (
                SELECT seq, context FROM memories
                WHERE {_IS_ADJACENT} AND (created_at, seq) > (own.created_at, own.seq)
                    AND created_at <= own.created_at + %(pause_seconds)s
                ORDER BY created_at, seq LIMIT 1
            ) UNION ALL
            SELECT seq, context FROM memories
            WHERE {_IN_CHANNEL} AND coalesce(thread, '') BETWEEN own.event AND own.event
        ) AS follower
        WHERE own.seq = ANY (%(seqs)s) AND own.origin IN ('message', 'imported')
            AND own.seq <> ALL (follower.context)
    ))
"""


@attrs.frozen
class PendingRow:
    row: MemoryRow
    context: Sequence[MemoryRow]
    remote_ids: Sequence[str]
    """Those of `row` and `context`, which identify the texts that were read."""


def format_vector(vector: Floats) -> str:
    """Return `vector` as a pgvector literal. Five decimals exceed the precision of a `halfvec`."""
    return to_json(vector.astype(float).round(5).tolist()).decode()


def parse_vector(embedding: bytes) -> Floats:
    """Parse the result of `halfvec_send`."""
    import numpy as np

    return np.frombuffer(embedding, ">f2", offset=_HALFVEC_HEADER_BYTES).astype(np.float32)


def parse_encoding(embedding: bytes, labels: Sequence[float], token_signs: bytes) -> Encoding:
    """Parse the values of `ENCODING_COLUMNS`."""
    from silobuzz.models.message_encoder import Encoding

    return Encoding(parse_vector(embedding), Labels(*labels), token_signs)  # type: ignore[arg-type]


def is_comparable(db: Connection, encoder: MessageEncoder) -> bool:
    """Return whether the stored encodings were made by `encoder`."""
    return bool(db.execute("SELECT FROM store WHERE embedder = %s", [encoder.name]).rowcount)


def get_pending_rows(db: Connection) -> list[PendingRow]:
    values = {
        "pause_seconds": neighbors.PAUSE_SECONDS_MAX,
        "turn_count": neighbors.CONTEXT_TURNS_MAX,
        "id_length": _MEMORY_ID_LENGTH,
        "batch_size": _BATCH_SIZE,
    }
    if not (pending := db.execute(_PENDING, values).fetchall()):
        return []
    seqs = {seq for own, previous, ancestors in pending for seq in (own, *previous, *ancestors)}
    query = f"SELECT {COLUMNS}, seq, remote_id FROM memories WHERE seq = ANY (%s)"
    found = db.execute(query, [list(seqs)]).fetchall()
    rows = {row[-2]: MemoryRow(row[-2], restore_origin(parse_row(row))) for row in found}
    remote_ids = {row[-2]: row[-1] for row in found}
    pending_rows = []
    for seq, *neighbor_seqs in pending:
        if row := rows.get(seq):  # Else it has been deleted since the first query.
            previous, ancestors = ([rows[s] for s in group if s in rows] for group in neighbor_seqs)
            is_turn = neighbors.is_turn(row.memory)
            context = neighbors.order_context(row.memory, previous, ancestors) if is_turn else []
            context = [item for item in context if item.seq != seq]
            read_ids = [remote_ids[item.seq] for item in (row, *context)]
            pending_rows.append(PendingRow(row, context, read_ids))
    return pending_rows


def encode_rows(
    encoder: MessageEncoder, pending_rows: Sequence[PendingRow]
) -> list[dict[str, object]]:
    """Return the `rows` for `save_encodings`. This blocks."""
    rows: list[dict[str, object]] = []
    for pending in pending_rows:
        context = tuple(item.memory.text for item in pending.context)
        encoding = encoder.encode_turn(Turn(pending.row.memory.text, context))
        rows.append(
            {
                "seq": pending.row.seq,
                "vector": format_vector(encoding.vectors),
                "labels": list(map(float, attrs.astuple(encoding.labels))),
                "token_signs": encoding.token_signs,
                "context": [item.seq for item in pending.context],
                "remote_ids": list(pending.remote_ids),
            }
        )
    return rows


def save_encodings(db: Connection, encoder_name: str, rows: Sequence[dict[str, object]]) -> None:
    query = "UPDATE store SET embedder = coalesce(embedder, %s) RETURNING embedder"
    [(stored_name,)] = db.execute(query, [encoder_name])
    if stored_name != encoder_name:
        raise DatabaseUnusable(
            f"The shared database holds vectors of {stored_name}, and this agent makes those of"
            f" {encoder_name}. Run the same release of silobuzz everywhere."
        )
    db.cursor().executemany(_SAVE, rows)
    seqs = [row["seq"] for row in rows]
    db.execute(_REQUEUE_FOLLOWERS, {"seqs": seqs, "pause_seconds": neighbors.PAUSE_SECONDS_MAX})
