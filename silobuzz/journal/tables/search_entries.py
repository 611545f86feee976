"""The keyword index as a log: for each memory, one packed record and the hashes of its terms.

Nothing here is merged or shared between memories, so deleting an entry deletes its words.
"""

import functools
import hashlib
import sqlite3
import struct
import zlib
from collections.abc import Iterable, Mapping, Sequence

from silobuzz.domain.memory import Memory, MemoryId
from silobuzz.journal.long_jobs import BATCH_ITEMS_MAX, split_batches
from silobuzz.journal.tables import encodings, meta
from silobuzz.journal.tables.rows import (
    IN_LIST,
    MemoryRow,
    encode_list,
    insert_rows,
    load_rows_by_seq,
    select_column,
)
from silobuzz.nlp.text.similar_words import get_affix_keys
from silobuzz.nlp.text.spellings import extract_index_words
from silobuzz.nlp.text.terms import stem_word, stem_words

TERM_VERSION = 2
"""Increment it when the entry of any text changes, so that stored journals are indexed again."""

RECORD_FIELDS = {
    "seq": "I",
    "channel": "Q",
    "author": "Q",
    "time": "I",  # Orders changes: the arrival time of a live message, or else `created_at`.
    "digest": "I",  # Shared by the repeats of a text.
    "length": "H",  # The number of hashes.
    "is_present": "B",  # 0 in the entry that marks a removal.
}
_RECORD = struct.Struct("<" + "".join(RECORD_FIELDS.values()))
_TIME_INDEX = list(RECORD_FIELDS).index("time")
_DIGEST = struct.Struct("<I")
_DIGEST_OFFSET = struct.calcsize(_RECORD.format[: list(RECORD_FIELDS).index("digest") + 1])

HAS_DIGEST = (
    f"(SELECT substr(record, {_DIGEST_OFFSET + 1}, {_DIGEST.size}) FROM search_entries"
    " WHERE search_entries.seq = memories.seq) = ?"
)
"""A condition on `memories`, whose parameter `pack_digest` makes. Different texts may meet it."""

_TERMS_MAX = 0xFFFF
_TIME_MAX = 0xFFFF_FFFF
_TERM_VERSION_KEY = "term version"
_OUTDATED_THROUGH_KEY = "terms outdated through"
"""The newest `version` of an entry that an earlier `TERM_VERSION` may have written."""
_PUNCTUATION = b" \t\n\"'*,.:;!()_`"


def add_entries(
    db: sqlite3.Connection, rows: Sequence[MemoryRow], arrival_times: Mapping[MemoryId, int]
) -> None:
    """Index `rows`. `arrival_times` replace the senders' own, whose clocks may be skewed."""
    times = (arrival_times.get(row.memory.id, row.memory.created_at) for row in rows)
    _append_entries(db, list(map(_pack_entry, rows, times, strict=True)))


def replace_entry(db: sqlite3.Connection, row: MemoryRow) -> None:
    """Index the new text of `row`, which keeps its time."""
    query = "DELETE FROM search_entries WHERE seq = ? RETURNING record"
    times = [_RECORD.unpack(record)[_TIME_INDEX] for (record,) in db.execute(query, (row.seq,))]
    _append_entries(db, [_pack_entry(row, times[0] if times else row.memory.created_at)])


def mark_outdated_entries(db: sqlite3.Connection) -> None:
    """Leave every entry to `upgrade_entries`, unless the journal has `TERM_VERSION`."""
    if meta.get_value(db, _TERM_VERSION_KEY) == TERM_VERSION:
        return
    with db:
        db.execute("BEGIN IMMEDIATE")
        if meta.get_value(db, _TERM_VERSION_KEY) != TERM_VERSION:  # Another process may be first.
            (newest_version,) = select_column(db, "SELECT max(version) FROM search_entries")
            meta.set_value(db, _OUTDATED_THROUGH_KEY, newest_version)
            meta.set_value(db, _TERM_VERSION_KEY, TERM_VERSION)


def has_outdated_entries(db: sqlite3.Connection) -> bool:
    return bool(meta.get_value(db, _OUTDATED_THROUGH_KEY))


def upgrade_entries(db: sqlite3.Connection) -> None:
    """Index the newest batch of outdated entries again. Until then they keep their old terms."""
    outdated = db.execute(
        "SELECT version, seq, octet_length(text) FROM search_entries CROSS JOIN memories"
        " USING (seq) WHERE version <= ? ORDER BY version DESC LIMIT ?",
        (meta.get_value(db, _OUTDATED_THROUGH_KEY), BATCH_ITEMS_MAX),
    ).fetchall()
    batch = next(split_batches(outdated, lambda entry: entry[2]), [])
    seqs = [seq for _, seq, _ in batch]
    for row in load_rows_by_seq(db, seqs):
        replace_entry(db, row)
    encodings.relog_signs(db, seqs)
    meta.set_value(db, _OUTDATED_THROUGH_KEY, batch[-1][0] - 1 if batch else None)


def remove_entries(db: sqlite3.Connection, seqs: Sequence[int]) -> None:
    db.execute(f"DELETE FROM search_entries WHERE seq {IN_LIST}", (encode_list(seqs),))
    blank = [0] * (len(RECORD_FIELDS) - 1)
    _append_entries(db, [(seq, _RECORD.pack(seq, *blank), b"") for seq in seqs])


def load_terms(db: sqlite3.Connection, seqs: Iterable[int]) -> dict[int, tuple[int, ...]]:
    """Return, for each of `seqs`, its `hash_terms` and the hashes of their affix keys."""
    found = db.execute(
        f"SELECT seq, terms FROM search_entries WHERE seq {IN_LIST}", (encode_list(seqs),)
    )
    return {seq: struct.unpack(f"<{len(terms) // 4}I", terms) for seq, terms in found}


@functools.lru_cache(maxsize=1 << 13)
def hash_key(key: str) -> int:
    """Return a channel's or an author's id in 64 bits."""
    return int.from_bytes(hashlib.blake2b(key.encode(), digest_size=8).digest())


@functools.lru_cache(maxsize=1 << 12)
def hash_term(word: str) -> int:
    return zlib.crc32(stem_word(word).encode())


def hash_words(words: Iterable[str]) -> list[int]:
    """Return `hash_term` of each of `words`, which bypass its cache."""
    return [zlib.crc32(stem.encode()) for stem in stem_words(words)]


def hash_affix_key(key: str) -> int:
    return zlib.crc32(key.encode())


def hash_terms(text: str) -> set[int]:
    """Return the hashes of the terms by which `text` is found."""
    return set(map(hash_term, extract_index_words(text)))


@functools.lru_cache(maxsize=1 << 13)
def _hash_with_affixes(word: str) -> tuple[int, ...]:
    return hash_term(word), *map(hash_affix_key, get_affix_keys(word))


def pack_digest(memory: Memory) -> bytes:
    return _DIGEST.pack(_compute_digest(memory))


def _compute_digest(memory: Memory) -> int:
    """Ignore case and most punctuation, and for a bot digits too: its alerts differ in those."""
    ignored = _PUNCTUATION + b"0123456789" if memory.by_bot else _PUNCTUATION
    return zlib.crc32(memory.text.lower().encode(errors="replace").translate(None, ignored))


def _pack_entry(row: MemoryRow, time: int) -> tuple[int, bytes, bytes]:
    memory = row.memory
    words = extract_index_words(memory.text)
    hashes = sorted(set().union(*map(_hash_with_affixes, words)))[:_TERMS_MAX]
    record = _RECORD.pack(
        row.seq,
        hash_key(memory.channel),
        hash_key(memory.author),
        min(max(time, 0), _TIME_MAX),
        _compute_digest(memory),
        len(hashes),
        True,
    )
    return row.seq, record, struct.pack(f"<{len(hashes)}I", *hashes)


def _append_entries(db: sqlite3.Connection, entries: Sequence[tuple[int, bytes, bytes]]) -> None:
    insert_rows(db, "INSERT INTO search_entries (seq, record, terms)", entries)
