"""Memories selected by id, kind or time, instead of by search."""

import hashlib
import heapq
import operator
import re
import sqlite3
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import chain, islice

from silobuzz.common.memoization import memoize_by_digest
from silobuzz.domain.filters import NO_FILTER, MemoryFilter
from silobuzz.domain.ids import ChannelId, MessageId, UserId
from silobuzz.domain.memory import Kind, Memory, MemoryId, Origin
from silobuzz.journal.queues import outbox_erasure
from silobuzz.journal.tables import encodings, rows
from silobuzz.journal.tables.authored import HAS_AUTHOR
from silobuzz.journal.tables.rows import COLUMNS, IN_LIST, encode_list, parse_row, select_column
from silobuzz.journal.tables.search_entries import HAS_DIGEST, pack_digest
from silobuzz.nlp.text.equality import normalize_text
from silobuzz.nlp.text.periods import Period
from silobuzz.nlp.text.terms import extract_content_words

ALL_TIME = Period(0, 2**62)

_NOTES_READ_MAX = 2000
_CROSS_POST_SECONDS = 3600
_CROSS_POST_WORDS_MIN = 2
_NEARBY_READ_MAX = 30_000
_IS_SIMILAR = f"(text = ? OR {HAS_DIGEST})"
_IS_RESTATED = (
    "origin = 'message' AND EXISTS (SELECT 1 FROM supports JOIN memories s ON s.id = memory"
    " WHERE source = memories.id AND s.kind = memories.kind AND s.event = memories.event)"
)
_ID = re.compile(r"\b[0-9a-f]{8,64}\b")
_LEADING_ID = re.compile(rf"\W*(?:id\W+)?({_ID.pattern})")
_UUID = r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b"
_LEADING_UUID = re.compile(rf"\W*(?:id\W+)?({_UUID})")
_UUID_OR_ID = re.compile(f"{_UUID}|{_ID.pattern}")


def parse_id_prefix(text: str) -> str | None:
    """Return the id prefix that `text` starts with, or None. An event id names its message."""
    match = _LEADING_ID.match(text.lower())
    return match[1][:16] if match else None


def parse_remote_id(text: str) -> str | None:
    """Return the UUID that `text` starts with, which is a store's own id for a memory."""
    match = _LEADING_UUID.match(text.lower())
    return match[1] if match else None


def has_multiple_ids(text: str) -> bool:
    return len({match[:8] for match in _UUID_OR_ID.findall(text.lower())}) > 1


def find_by_id(db: sqlite3.Connection, text: str, channels: Collection[ChannelId]) -> list[Memory]:
    """Return the memories in `channels` that match the id prefix or remote id in `text`."""
    if remote_id := parse_remote_id(text):
        query = "SELECT subject FROM copies WHERE remote_id = ? AND NOT to_erase"
        text = next(iter(select_column(db, query, remote_id)), "")
    if not (prefix := parse_id_prefix(text)):
        return []
    candidates = rows.select_memories(
        db, "id BETWEEN ?1 AND ?1 || 'g'", prefix
    ) or outbox_erasure.find_by_id_prefix(db, prefix)
    return list({memory.id: memory for memory in candidates if memory.channel in channels}.values())


def list_latest(
    db: sqlite3.Connection,
    channels: Collection[ChannelId],
    limit: int,
    memory_filter: MemoryFilter = NO_FILTER,
) -> list[Memory]:
    """Return the newest `limit` memories in `channels` that are not `Kind.TALK`."""
    # One query over all of `channels` would sort every memory in them.
    cursors = [
        _select_newest(db, memory_filter, "channel = ? AND +kind != 'talk'", channel)
        for channel in channels
    ]
    newest = heapq.merge(*cursors, key=operator.itemgetter(-2, -1), reverse=True)
    latest = list(islice(_omit_duplicates(newest, memory_filter), limit))
    for cursor in cursors:
        cursor.close()
    return latest


def iterate_by_kind(
    db: sqlite3.Connection,
    kind: Kind,
    channels: Collection[ChannelId],
    period: Period = ALL_TIME,
    memory_filter: MemoryFilter = NO_FILTER,
    *,
    includes_closed: bool = False,
    ids: Iterable[MemoryId] | None = None,
) -> Iterator[Memory]:
    """Lazily yield the memories of `kind`, newest first. By default, no closed action item."""
    # SQLite narrows an index by only one pair of bounds.
    period = Period(max(period.start, memory_filter.start), min(period.end, memory_filter.end))
    channels = memory_filter.narrow_channels(frozenset(channels))
    condition = (
        f"kind NOT IN ('talk', 'fact') AND kind = ? AND +channel {IN_LIST}"
        " AND created_at >= ? AND created_at < ?"
    ) + ("" if includes_closed else " AND id NOT IN closed_items")
    id_parameters = [] if ids is None else [encode_list(ids)]
    if id_parameters:
        condition = f"{condition.replace('kind', '+kind')} AND id {IN_LIST}"
    labeled, notes = (
        _omit_duplicates(
            _select_newest(
                db,
                memory_filter,
                condition,
                stored_as.value,
                encode_list(channels),
                period.start,
                period.end,
                *id_parameters,
            ),
            memory_filter,
        )
        for stored_as in (kind, Kind.EXPLICIT)
    )
    matching_notes = (
        note for note in islice(notes, _NOTES_READ_MAX) if get_content_kind(db, note) is kind
    )
    return heapq.merge(labeled, matching_notes, key=lambda memory: -memory.created_at)


def list_replies(
    db: sqlite3.Connection, root: MessageId, channels: Collection[ChannelId], limit: int
) -> list[Memory]:
    """Return the first `limit` messages in `channels` whose thread is `root`."""
    return rows.select_memories(
        db,
        f"channel {IN_LIST} AND thread = ? AND origin != ? ORDER BY +created_at, seq LIMIT ?",
        *(encode_list(channels), root, Origin.STATEMENT, limit),
    )


def has_recent_text(db: sqlite3.Connection, text: str, channels: Collection[ChannelId]) -> bool:
    """Return whether one of the newest memories in `channels` contains `text`."""
    newest = f"SELECT text FROM memories WHERE +channel {IN_LIST} ORDER BY seq DESC LIMIT ?"
    query = f"SELECT 1 FROM ({newest}) WHERE instr(text, ?) LIMIT 1"
    return bool(select_column(db, query, encode_list(channels), _NEARBY_READ_MAX, text))


def has_author(db: sqlite3.Connection, author: UserId, channels: Collection[ChannelId]) -> bool:
    query = f"SELECT 1 FROM memories WHERE channel {IN_LIST} AND author = ? LIMIT 1"
    return bool(select_column(db, query, encode_list(channels), author))


def get_content_kind(db: sqlite3.Connection, memory: Memory) -> Kind:
    """Return `memory.kind` or, for a labelled note, the kind of its text, such as a decision."""
    labels = encodings.load_labels(db, [memory.id]) if memory.kind is Kind.EXPLICIT else {}
    return labels[memory.id].kind if labels else memory.kind


def include_duplicates(
    db: sqlite3.Connection,
    ids: Collection[MemoryId],
    channels: Collection[ChannelId],
    is_allowed: Callable[[Memory], bool] = lambda _: True,
) -> list[MemoryId]:
    """Return `ids` and their duplicates, which have the same `author` and normalized `text`.

    Duplicates are found in the same channel at any time, and in `channels` within
    `_CROSS_POST_SECONDS`.
    """
    duplicates: list[Memory] = []
    for memory in rows.load_memories(db, ids):
        content_key = memory.text, pack_digest(memory)
        similar = rows.select_memories(
            db,
            f"channel = ? AND author = ? AND {_IS_SIMILAR}",
            *(memory.channel, memory.author, *content_key),
        )
        if len(extract_content_words(memory.text)) >= _CROSS_POST_WORDS_MIN:
            similar += rows.select_memories(
                db,
                f"{HAS_AUTHOR} AND created_at BETWEEN ?2 - ?3 AND ?2 + ?3"
                f" AND +channel {IN_LIST} AND {_IS_SIMILAR}",
                *(memory.author, memory.created_at, _CROSS_POST_SECONDS),
                *(encode_list(channels), *content_key),
            )
        text = normalize_text(memory.text)
        duplicates += [other for other in similar if normalize_text(other.text) == text]
    # An "approved" that accepted another proposal has the same text, but is not a duplicate.
    duplicate_ids = (
        m.id for m in duplicates if is_allowed(m) and not (m.origin is Origin.MESSAGE and m.support)
    )
    return list(dict.fromkeys(chain(ids, duplicate_ids)))


def find_equivalent_ids(
    db: sqlite3.Connection, item: Memory, channels: Collection[ChannelId]
) -> list[MemoryId]:
    """Return `item`, its earlier duplicates in `channels`, and the memories derived from them."""
    matches = rows.select_memories(
        db,
        "kind NOT IN ('talk', 'fact') AND kind = ?"
        f" AND created_at <= ? AND author = ? AND +channel {IN_LIST}",
        *(item.kind, item.created_at, item.author, encode_list(channels)),
    )
    content_key = _get_content_key(item)
    ids = [m.id for m in matches if _get_content_key(m) == content_key]
    derived_ids = select_column(
        db, f"SELECT memory FROM supports WHERE source {IN_LIST}", encode_list(ids)
    )
    return [item.id, *ids, *derived_ids]


def get_closed_ids(db: sqlite3.Connection, memories: Iterable[Memory]) -> set[MemoryId]:
    ids = encode_list(memory.id for memory in memories)
    return set(select_column(db, f"SELECT id FROM closed_items WHERE id {IN_LIST}", ids))


def _select_newest(
    db: sqlite3.Connection, memory_filter: MemoryFilter, condition: str, *parameters: object
) -> sqlite3.Cursor:
    """Select the matches that no statement restates. A row ends with its time and its seq."""
    if memory_filter != NO_FILTER:
        condition += " AND created_at >= ? AND created_at < ? AND author = ifnull(?, author)"
        parameters += memory_filter.start, memory_filter.end, memory_filter.author
    return db.execute(
        f"SELECT {COLUMNS}, created_at, seq FROM memories WHERE {condition}"
        f" AND NOT ({_IS_RESTATED}) ORDER BY created_at DESC, seq DESC",
        parameters,
    )


def _omit_duplicates(
    found: Iterable[Sequence[object]], memory_filter: MemoryFilter
) -> Iterator[Memory]:
    seen_keys = set()
    for memory in filter(memory_filter.matches, map(parse_row, found)):
        content_key = _get_content_key(memory)
        if content_key not in seen_keys:
            seen_keys.add(content_key)
            yield memory


def _get_content_key(memory: Memory) -> tuple[object, ...]:
    """Return what duplicates share. The same "will do" to another request has another key."""
    support = memory.support if memory.origin is Origin.MESSAGE else ()
    return memory.author, hash_normalized_text(memory.text), support


@memoize_by_digest(20_000)
def hash_normalized_text(text: str) -> bytes:
    return hashlib.blake2b(repr(normalize_text(text)).encode(), digest_size=16).digest()
