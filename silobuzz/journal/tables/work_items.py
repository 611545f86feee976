"""Action items, blockers and reports of completion, selected by time; and `!reopen`."""

import enum
import sqlite3
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from silobuzz.common.json_codec import from_json
from silobuzz.domain.filters import MemoryFilter
from silobuzz.domain.ids import ChannelId, MessageId, UserId
from silobuzz.domain.memory import Memory, MemoryId, get_memory_id
from silobuzz.journal.tables import rows
from silobuzz.journal.tables.encodings import PROGRESS_LABEL_MINIMUMS
from silobuzz.journal.tables.rows import IN_LIST, encode_list, select_column

BLOCKER_PROBABILITY_MIN = PROGRESS_LABEL_MINIMUMS["blocker"]
WINDOW_SECONDS = 90 * 86400
"""A message later than this does not close an item."""
_SEQ_BITS = 30
SEQ_MASK = (1 << _SEQ_BITS) - 1
_TIME_MAX = 1 << 32
POSITION_MAX = (_TIME_MAX + 1) << _SEQ_BITS
"""Above every result of `pack_position`."""
_AUTHOR_WINDOW_MESSAGES = 300
_THREAD_REPLIES_MAX = 200
_VECTOR_COLUMNS = (
    "m.seq, m.created_at, m.channel, m.author, ifnull(m.thread, m.event), m.event, e.vectors"
)
_LABELLED = "progress_labels p CROSS JOIN memories m ON m.seq = p.seq"
_HAS_COMPLETION, _HAS_BLOCKER, _HAS_ACTION_ITEM = (
    f"p.{label} >= {PROGRESS_LABEL_MINIMUMS[label]}"
    for label in ("completion", "blocker", "action_item")
)
_HAS_BLOCKER += " AND p.blocker > p.completion"
_IS_MESSAGE = "m.origin != 'statement'"
_IS_REPORT = f"{_HAS_COMPLETION} AND {_IS_MESSAGE}"
_IS_BLOCKER = f"{_HAS_BLOCKER} AND {_IS_MESSAGE} AND NOT m.by_bot"
_IS_ASSIGNMENT = f"{_HAS_ACTION_ITEM} AND {_IS_MESSAGE}"
_IN_CHANNELS = "+m.channel IN (SELECT value FROM json_each(:channels))"
_SELECT_KIND = (
    "SELECT id, author, iif(origin = 'statement', text || char(10) || ifnull("
    "(SELECT s.text FROM memories s WHERE s.id = substr(m.support, 1, 16)), ''), text) AS text,"
    " created_at, seq, kind = 'explicit' FROM memories m"
    " WHERE kind NOT IN ('talk', 'fact') AND kind = '{}' AND created_at BETWEEN :start AND :time"
    f" AND (created_at != :time OR seq < :seq) AND {_IN_CHANNELS}"
)
_SELECT_ITEMS = (
    f"{_SELECT_KIND.format('action_item')} UNION ALL {_SELECT_KIND.format('explicit')}"
    " ORDER BY created_at DESC, seq DESC LIMIT :limit"
)
_MAY_BE_OWNED = (
    "author = :user OR text LIKE '%' || :first_word || '%' OR instr(text, '@')"
    " OR instr(text, :user) OR instr(text, 'npub1')"
    " OR length(text) != length(CAST(text AS BLOB))"  # LIKE folds only ASCII.
    " OR EXISTS (SELECT 1 FROM model_labels WHERE memory = id AND owner = :user)"
)
"""True of every row that `OwnerFinder.filter_owned` accepts."""


class Role(enum.Enum):
    """Each value is a table, a condition that its time index covers, and the whole condition."""

    ACTION_ITEM = (
        "memories p INDEXED BY memories_of_note",
        "p.kind NOT IN ('talk', 'fact') AND p.kind = 'action_item'",
        "m.kind = 'action_item'",
    )
    BLOCKER = "progress_labels p", _HAS_BLOCKER, _IS_BLOCKER
    REPORT = "progress_labels p", _HAS_COMPLETION, _IS_REPORT
    """A message that may report a completion."""
    ASSIGNMENT = "progress_labels p", _HAS_ACTION_ITEM, _IS_ASSIGNMENT
    """A message that may give work to somebody, though perhaps too vaguely to be an action item."""


class VectorRow(NamedTuple):
    """The part of a memory that is needed to shortlist it."""

    seq: int
    created_at: int
    channel: ChannelId
    author: UserId
    root: MessageId | None
    """Its thread's root, or else its own event."""
    event: MessageId | None
    vectors: bytes

    @property
    def position(self) -> int:
        return pack_position(self.created_at, self.seq)


class ItemText(NamedTuple):
    """The part of an action item or a note that tells who may own it."""

    id: MemoryId
    author: UserId
    text: str
    """That of a list item is followed by that of its message, which may have a heading."""
    created_at: int
    seq: int
    is_note: bool


class OwnerQuery(NamedTuple):
    user: UserId
    first_word: str | None
    """`get_first_word` of their display name."""


class OwnerScan(NamedTuple):
    """The result of reading many rows for those that one user may own."""

    row_count: int
    oldest_position: int
    matches: list[tuple[MemoryId, UserId, str]]
    """The id, author and text of each."""


def pack_position(created_at: int, seq: int) -> int:
    """Return one number that orders memories by time, and then by seq."""
    return min(max(created_at, 0), _TIME_MAX) << _SEQ_BITS | seq


def list_positions(
    db: sqlite3.Connection, role: Role, beyond: int, direction: int, limit: int
) -> str:
    """Return, joined by commas, the `limit` positions that are next to the position `beyond`.

    They follow it if `direction` is 1, and precede it if that is -1. Only an index is read, so
    they are in any channel, and include rows that `load_role_vectors` omits.
    """
    table, condition, _ = role.value
    operator, order = (">", "ASC") if direction > 0 else ("<", "DESC")
    found = select_column(
        db,
        f"SELECT group_concat(created_at << {_SEQ_BITS} | seq) FROM (SELECT created_at, seq"
        f" FROM {table} WHERE {condition} AND created_at {operator}= ?1"
        f" AND (created_at != ?1 OR seq {operator} ?2)"
        f" AND +created_at BETWEEN 0 AND {_TIME_MAX}"
        f" ORDER BY created_at {order}, seq {order} LIMIT ?3)",
        *(beyond >> _SEQ_BITS, beyond & SEQ_MASK, limit),
    )
    return str(found[0] or "")


def list_later_replies(db: sqlite3.Connection, item: VectorRow) -> list[int]:
    """Return the seqs of the next messages in the thread that `item` opens or belongs to."""
    return select_column(
        db,
        "SELECT seq FROM memories WHERE channel = ? AND thread = ? AND created_at BETWEEN ?3 AND ?"
        " AND (created_at != ?3 OR seq > ?) ORDER BY created_at LIMIT ?",
        *(item.channel, item.root, item.created_at, item.created_at + WINDOW_SECONDS),
        *(item.seq, _THREAD_REPLIES_MAX),
    )


def load_role_vectors(db: sqlite3.Connection, role: Role, seqs: Iterable[int]) -> list[VectorRow]:
    """Return those of `seqs` that have `role` and an encoding."""
    found = db.execute(
        f"SELECT {_VECTOR_COLUMNS} FROM memories m LEFT JOIN progress_labels p ON p.seq = m.seq"
        f" CROSS JOIN encodings e ON e.seq = m.seq WHERE m.seq {IN_LIST} AND {role.value[2]}",
        (encode_list(seqs),),
    )
    return list(map(VectorRow._make, found))


def load_vectors(db: sqlite3.Connection, ids: Iterable[MemoryId]) -> list[VectorRow]:
    """Return those of `ids` that have an encoding, oldest first."""
    found = db.execute(
        f"SELECT {_VECTOR_COLUMNS} FROM memories m CROSS JOIN encodings e ON e.seq = m.seq"
        f" WHERE m.id {IN_LIST} ORDER BY m.created_at, m.seq",
        (encode_list(ids),),
    )
    return list(map(VectorRow._make, found))


def list_item_texts(
    db: sqlite3.Connection, readable: frozenset[ChannelId], scope: MemoryFilter, limit: int
) -> list[ItemText]:
    """Return the newest `limit` action items and notes, newest first.

    Only the channels and the period of `scope` apply.
    """
    parameters = _bind_items(readable, scope, (scope.end, 0), limit)
    return list(map(ItemText._make, db.execute(_SELECT_ITEMS, parameters)))


def scan_items(
    db: sqlite3.Connection,
    readable: frozenset[ChannelId],
    scope: MemoryFilter,
    *,
    before: int,
    limit: int,
    owner: OwnerQuery,
) -> OwnerScan:
    """Scan the `limit` rows of `list_item_texts` that precede the position `before`."""
    parameters = _bind_items(readable, scope, (before >> _SEQ_BITS, before & SEQ_MASK), limit)
    return _scan_rows(db, _SELECT_ITEMS, parameters, owner)


def scan_assignments(
    db: sqlite3.Connection,
    channels: Collection[ChannelId],
    period: tuple[int, int],
    limit: int,
    owner: OwnerQuery,
    *,
    includes_items: bool,
) -> OwnerScan:
    """Scan the first `limit` assignments in the inclusive `period`.

    Without `includes_items`, omit those that are action items themselves.
    """
    condition = "" if includes_items else "m.kind != 'action_item' AND"
    query = (
        f"SELECT m.id, m.author, m.text, p.created_at, p.seq FROM {_LABELLED}"
        f" WHERE {condition} {_IS_ASSIGNMENT} AND p.created_at BETWEEN :start AND :end"
        f" AND {_IN_CHANNELS} ORDER BY p.created_at LIMIT :limit"
    )
    start, end = period
    parameters = {"start": start, "end": end, "channels": encode_list(channels), "limit": limit}
    return _scan_rows(db, query, parameters, owner)


def _bind_items(
    readable: frozenset[ChannelId], scope: MemoryFilter, before: tuple[int, int], limit: int
) -> dict[str, object]:
    """Return the parameters of `_SELECT_ITEMS`. `before` is a time and a seq."""
    time, seq = before
    channels = encode_list(scope.narrow_channels(readable))
    return {"start": scope.start, "time": time, "seq": seq, "channels": channels, "limit": limit}


def _scan_rows(
    db: sqlite3.Connection, query: str, parameters: dict[str, object], owner: OwnerQuery
) -> OwnerScan:
    """Filter the rows of `query` in SQLite, since returning a row costs more than reading it."""
    row_count, position, matches = db.execute(
        f"SELECT count(*), min(min(created_at, {_TIME_MAX}) << {_SEQ_BITS} | seq),"
        f" json_group_array(json_array(id, author, text)) FILTER (WHERE {_MAY_BE_OWNED})"
        f" FROM ({query})",
        parameters | owner._asdict(),
    ).fetchone()
    return OwnerScan(row_count, position or 0, list(map(tuple, from_json(matches))))


def list_blockers(
    db: sqlite3.Connection,
    channels: Collection[ChannelId],
    limit: int,
    ids: Iterable[MemoryId] | None = None,
) -> list[Memory]:
    """Return the `limit` newest blockers in `channels` and `ids` that `!done` has not closed."""
    source, parameters = f"{_LABELLED} WHERE", []
    if ids is not None:
        source = (
            f"memories m CROSS JOIN progress_labels p ON p.seq = m.seq WHERE m.id {IN_LIST} AND"
        )
        parameters = [encode_list(ids)]
    seqs = select_column(
        db,
        f"SELECT m.seq FROM {source} {_IS_BLOCKER} AND +m.channel {IN_LIST}"
        " AND m.id NOT IN closed_items ORDER BY p.created_at DESC LIMIT ?",
        *(*parameters, encode_list(channels), limit),
    )
    return [row.memory for row in rows.load_rows_by_seq(db, seqs)]


def filter_reports(db: sqlite3.Connection, memories: Sequence[Memory]) -> list[Memory]:
    """Return those of `memories` that may report a completion."""
    ids = _filter_labelled(db, (memory.id for memory in memories), _IS_REPORT)
    return [memory for memory in memories if memory.id in ids]


def filter_blockers(db: sqlite3.Connection, ids: Iterable[MemoryId]) -> set[MemoryId]:
    return _filter_labelled(db, ids, _IS_BLOCKER)


def _filter_labelled(
    db: sqlite3.Connection, ids: Iterable[MemoryId], condition: str
) -> set[MemoryId]:
    query = (
        "SELECT m.id FROM memories m CROSS JOIN progress_labels p ON p.seq = m.seq"
        f" WHERE m.id {IN_LIST} AND {condition}"
    )
    return set(select_column(db, query, encode_list(ids)))


def list_recent_authors(db: sqlite3.Connection, channel: ChannelId, before: int) -> list[UserId]:
    """Return the authors of the last messages of `channel` before the time `before`."""
    return select_column(
        db,
        "SELECT DISTINCT author FROM (SELECT author FROM memories"
        " WHERE channel = ? AND created_at < ? ORDER BY created_at DESC LIMIT ?)",
        *(channel, before, _AUTHOR_WINDOW_MESSAGES),
    )


def list_acceptances(db: sqlite3.Connection, ids: Iterable[MemoryId]) -> list[Memory]:
    """Return the action items, such as "on it", that have one of `ids` as their support."""
    return rows.select_memories(
        db,
        f"id IN (SELECT memory FROM supports WHERE source {IN_LIST})"
        " AND +kind = 'action_item' AND origin = 'message'",
        encode_list(ids),
    )


def list_thread_items(db: sqlite3.Connection, channel: ChannelId, root: MessageId) -> list[Memory]:
    """Return the action items of the thread of `root`, those of its own lines included."""
    return rows.select_memories(
        db,
        "+kind = 'action_item' AND id IN (SELECT ?1"
        " UNION SELECT memory FROM supports WHERE source = ?1"
        " UNION SELECT id FROM memories WHERE channel = ?2 AND thread = ?3)",
        *(get_memory_id(root), channel, root),
    )


def reopen_items(db: sqlite3.Connection, ids: Sequence[MemoryId], reopened_at: int) -> None:
    db.execute(f"DELETE FROM closed_items WHERE id {IN_LIST}", (encode_list(ids),))
    db.executemany("REPLACE INTO reopened_items VALUES (?, ?)", [(id_, reopened_at) for id_ in ids])


def get_reopening_times(db: sqlite3.Connection, ids: Iterable[MemoryId]) -> dict[MemoryId, int]:
    return dict(db.execute(f"SELECT * FROM reopened_items WHERE id {IN_LIST}", (encode_list(ids),)))
