"""Candidate retrieval from the shared rows. They are ranked later, with the journal's own."""

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import attrs
from psycopg import Connection

from silobuzz.domain.filters import NO_FILTER, MemoryFilter
from silobuzz.domain.memory import Bucket, MemoryId
from silobuzz.journal.tables.rows import COLUMNS, parse_row
from silobuzz.models.builtin import load_models
from silobuzz.nlp.text.similar_words import replace_words
from silobuzz.nlp.text.spellings import extract_index_words
from silobuzz.nlp.text.terms import extract_content_words, stem_word
from silobuzz.stores.origins import restore_origin
from silobuzz.stores.postgres import vector_search, vectors
from silobuzz.stores.postgres.keyword_search import KeywordSearch
from silobuzz.stores.postgres.search_scope import load_conditions, measure_scope, select_seqs
from silobuzz.stores.protocol import SourceLocation, StoredMemory

if TYPE_CHECKING:
    from silobuzz.models.message_encoder import MessageEncoder

_QUERY_WORDS_MAX = 64
_KEYWORD_COUNT = 20
_VECTOR_COUNT = 40
_NEAREST_COUNT = 200
"""Among these are sought the later versions of the best rows."""
_KEYWORD_SEED_COUNT = 2
_VECTOR_SEED_COUNT = 3
_LATER_COUNT = 3

# The turn before each seed, and the first and last of those that were encoded with it.
_NEIGHBORS = """
    SELECT neighbor FROM memories AS seed, LATERAL (
        SELECT array_agg(seq ORDER BY created_at, seq) AS seqs FROM memories
        WHERE context @> ARRAY[seed.seq]
    ) AS later, unnest(
        seed.context[:1] || later.seqs[:2] || later.seqs[greatest(cardinality(later.seqs) - 2, 3):]
    ) AS neighbor
    WHERE seed.seq = ANY ({seqs}::bigint[])
"""
_NEWEST = """
    SELECT seq FROM memories WHERE kind <> 'talk' AND {condition}
    ORDER BY created_at DESC, seq DESC LIMIT {limit}
"""
_LOAD = f"""
    SELECT {COLUMNS}, seq, remote_id, context, {vectors.ENCODING_COLUMNS},
        workspace, coalesce(channels.name, ''), coalesce(authors.name, '')
    FROM memories
    LEFT JOIN shared_channels AS channels USING (workspace, channel, bucket)
    LEFT JOIN (SELECT workspace, key AS author, name FROM authors) AS authors
        USING (workspace, author)
    WHERE seq = ANY (%(seqs)s::bigint[] || ARRAY(
        SELECT unnest(context) FROM memories WHERE seq = ANY (%(seqs)s::bigint[])
    ))
"""
_MEMORY_COLUMN_COUNT = len(COLUMNS.split(","))


@attrs.frozen
class Query:
    text: str = attrs.field(repr=False)
    words: Sequence[str] = attrs.field(repr=False)
    spellings: Sequence[str] = attrs.field(repr=False)
    """Other forms of `words`, which only keyword search uses."""
    memory_filter: MemoryFilter


def parse_query(text: str, memory_filter: MemoryFilter = NO_FILTER) -> Query | None:
    """Return None if `text` has nothing to search for."""
    words = list(dict.fromkeys(extract_content_words(text)))[:_QUERY_WORDS_MAX]
    spellings = sorted(extract_index_words(text).difference(words))[:_QUERY_WORDS_MAX]
    return Query(text, words, spellings, memory_filter) if words or spellings else None


def find_candidates(
    db: Connection,
    bucket: Bucket,
    journal: str,
    query: Query,
    encoder: MessageEncoder | None,
    limit: int,
) -> list[StoredMemory]:
    """Return the best rows by keywords and by vectors, interleaved, and then those around them."""
    if not (conditions := load_conditions(db, bucket, journal, query.memory_filter)):
        return []
    scope = measure_scope(db, conditions)
    terms = list(map(stem_word, (*query.words, *query.spellings)))
    found = db.execute("SELECT key FROM authors WHERE terms && %s::text[]", [terms])
    authors = [key for (key,) in found]
    by_keywords = KeywordSearch(db, scope, load_models().encoder.is_dictionary_word).find_rows(
        query.words, query.spellings, authors, _KEYWORD_COUNT
    )
    if not (encoder and vectors.is_comparable(db, encoder)):
        return _load_rows(db, by_keywords.seqs[:limit], has_encodings=False)
    encoding = encoder.encode_question(replace_words(query.text, by_keywords.corrections))
    nearest = vector_search.find_nearest(db, scope, encoding.vectors, authors, _NEAREST_COUNT)
    ranked = itertools.chain(*itertools.zip_longest(by_keywords.seqs, nearest[:_VECTOR_COUNT]))
    seeds = sorted({*by_keywords.seqs[:_KEYWORD_SEED_COUNT], *nearest[:_VECTOR_SEED_COUNT]})
    # These may answer or change a seed without matching the query themselves.
    neighbors = select_seqs(db, _NEIGHBORS, seqs=seeds)
    later = vector_search.find_later_versions(db, seeds, nearest, _LATER_COUNT)
    seqs = dict.fromkeys([*filter(None, ranked), *neighbors, *later])
    return _load_rows(db, list(seqs)[:limit], has_encodings=True)


def list_newest(db: Connection, bucket: Bucket, journal: str, limit: int) -> list[StoredMemory]:
    if not (conditions := load_conditions(db, bucket, journal)):
        return []
    seqs = select_seqs(db, _NEWEST, condition=conditions.indexed, limit=limit)
    return _load_rows(db, seqs, has_encodings=False)


def get_remote_ids(db: Connection, bucket: Bucket, memory: MemoryId) -> list[str]:
    query = "SELECT remote_id FROM memories WHERE bucket = %s AND id = %s"
    return [remote_id for (remote_id,) in db.execute(query, [bucket, memory])]


def _load_rows(db: Connection, seqs: Sequence[int], *, has_encodings: bool) -> list[StoredMemory]:
    """Return the rows in the order of `seqs`. A row's context is always in its own channel."""
    loaded, contexts = {}, {}
    for row in db.execute(_LOAD, {"seqs": list(seqs)}, binary=True) if seqs else ():
        seq, remote_id, context, embedding, labels, signs, *location = row[_MEMORY_COLUMN_COUNT:]
        is_encoded = has_encodings and embedding is not None
        contexts[seq] = context if is_encoded else ()
        memory = restore_origin(parse_row(row))
        loaded[seq] = StoredMemory(
            memory,
            remote_id,
            SourceLocation(*location),
            encoding=vectors.parse_encoding(embedding, labels, signs) if is_encoded else None,
            seq=seq,
            source_channel=memory.channel,
        )
    return [
        attrs.evolve(loaded[seq], context=tuple(loaded[s] for s in contexts[seq] if s in loaded))
        for seq in seqs
        if seq in loaded
    ]
