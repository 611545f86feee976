"""Writes to the shared rows. Each runs under the write lock, so none races with a tombstone."""

from collections.abc import Sequence
from typing import Any

from psycopg import Connection

from silobuzz.common.json_codec import to_json
from silobuzz.domain.memory import Bucket, Memory, derive_id
from silobuzz.domain.sync import Tombstone
from silobuzz.journal.tables.rows import COLUMNS, build_row
from silobuzz.nlp.text.similar_words import get_affix_keys
from silobuzz.nlp.text.spellings import extract_index_words, extract_written_words
from silobuzz.nlp.text.terms import extract_terms, stem_word

_TERMS_MAX = 5000
_FIELDS = f"{COLUMNS}, remote_id, sources, terms"
_NEW_FIELDS = ", ".join(f"excluded.{field}" for field in _FIELDS.split(", "))
_INPUT_ROWS = "jsonb_populate_recordset(NULL::memories, %(rows)s::jsonb) AS given"

# The agent that distilled the old text may no longer be running to delete its statements.
_DELETE_OUTDATED = f"""
    DELETE FROM memories AS made USING {_INPUT_ROWS} JOIN memories AS old USING (id)
    WHERE old.bucket = %(bucket)s AND old.text <> given.text AND given.origin = 'message'
        AND made.bucket = old.bucket AND made.sources @> ARRAY[old.id] AND made.origin = 'statement'
"""
_UPSERT = f"""
    WITH written AS (
        INSERT INTO memories AS old (bucket, workspace, journals, {_FIELDS})
        SELECT %(bucket)s, %(workspace)s, ARRAY[%(journal)s], {_FIELDS} FROM {_INPUT_ROWS}
        WHERE NOT EXISTS (SELECT FROM tombstones WHERE subject = ANY (given.sources))
            AND NOT EXISTS (
                SELECT FROM tombstones WHERE subject = given.author AND through >= given.created_at
            )
        ON CONFLICT (bucket, id) DO UPDATE
        SET (workspace, {_FIELDS}) = (excluded.workspace, {_NEW_FIELDS}),
            journals = array_remove(old.journals, %(journal)s) || excluded.journals
        WHERE excluded.origin <> 'imported' OR old.origin = 'imported'
        RETURNING author
    )
    INSERT INTO authors (workspace, key) SELECT DISTINCT %(workspace)s, author FROM written
    ON CONFLICT DO NOTHING
"""


def get_remote_id(memory: Memory) -> str:
    return f"{memory.id}/{derive_id(memory.kind, memory.text)}"


def serialize_memories(memories: Sequence[Memory]) -> str:
    """Return the `rows` for `upsert_memories`. Term extraction is slow, so it runs unlocked."""
    return to_json(
        [_serialize_memory(memory) for memory in {m.id: m for m in memories}.values()]
    ).decode()


def upsert_memories(
    db: Connection, bucket: Bucket, workspace: str, journal: str, rows: str
) -> None:
    """Insert or update `rows`. The last write wins, but an import never replaces a message."""
    values = {"bucket": bucket, "workspace": workspace, "journal": journal, "rows": rows}
    db.execute(_DELETE_OUTDATED, values)
    db.execute(_UPSERT, values)


def delete_memories(db: Connection, bucket: Bucket, remote_ids: Sequence[str]) -> None:
    ids = [remote_id.partition("/")[0] for remote_id in remote_ids]
    db.execute(
        "DELETE FROM memories WHERE bucket = %s AND id = ANY (%s) AND remote_id = ANY (%s)",
        [bucket, ids, list(remote_ids)],
    )


def add_tombstones(db: Connection, tombstones: Sequence[Tombstone]) -> None:
    """Insert `tombstones`, and delete their subjects in every bucket."""
    ids = [tombstone.subject for tombstone in tombstones if not tombstone.through]
    for person in (tombstone for tombstone in tombstones if tombstone.through):
        # Each row gets a tombstone, so that other agents retract the answers that quote it.
        query = "SELECT id FROM memories WHERE author = %s AND created_at <= %s"
        ids += [id_ for (id_,) in db.execute(query, [person.subject, person.through])]
    all_tombstones = [*tombstones, *map(Tombstone, ids)]
    db.execute(
        "INSERT INTO tombstones (subject, through) SELECT * FROM unnest(%s::text[], %s::bigint[])"
        " ON CONFLICT DO NOTHING",
        [[t.subject for t in all_tombstones], [t.through for t in all_tombstones]],
    )
    db.execute(
        "DELETE FROM memories USING unnest(%s::text[]) AS source WHERE sources @> ARRAY[source]",
        [ids],
    )
    db.execute("DELETE FROM authors WHERE NOT EXISTS (SELECT FROM memories WHERE author = key)")


def extract_row_terms(text: str) -> list[str]:
    """Return the stems of `text`, of its other spellings, and then the keys of its affixes."""
    terms = set(map(stem_word, extract_index_words(text)))
    written_terms = filter(terms.__contains__, extract_terms(text))
    affix_keys = {key for word in extract_written_words(text) for key in get_affix_keys(word)}
    return list(dict.fromkeys([*written_terms, *sorted(terms), *sorted(affix_keys)]))[:_TERMS_MAX]


def _serialize_memory(memory: Memory) -> dict[str, Any]:
    terms = extract_row_terms(memory.text)
    values = (*build_row(memory), get_remote_id(memory), memory.sources, terms)
    return dict(zip(_FIELDS.split(", "), values, strict=True))
