"""The journal's side of a database that other agents share."""

import sqlite3
from collections.abc import Mapping, Sequence

import attrs

from silobuzz.domain.audience import Audience, Operator
from silobuzz.domain.channels import MembershipStatus
from silobuzz.domain.ids import UserId
from silobuzz.domain.memory import MemoryId
from silobuzz.domain.sync import ChannelListing, SyncBatch, Tombstone
from silobuzz.journal import erasure
from silobuzz.journal.queues import outbox, outbox_erasure
from silobuzz.journal.tables import channels, meta, people, rows
from silobuzz.journal.tables.rows import IN_LIST, encode_list, select_column
from silobuzz.services.ingest.memory_writer import MemoryWriter
from silobuzz.stores.origins import mark_imported

_JOURNAL_ID_KEY, _EPOCH_KEY, _CURSOR_KEY = (
    "journal name",
    "shared epoch",
    "shared tombstones cursor",
)
_TOMBSTONES_MAX = 1000
_SCAN_ROWS = 2000


def get_journal_id(db: sqlite3.Connection) -> str:
    """Return a random id, not the agent's key, since a rebuilt journal has other contents."""
    if meta.get_value(db, _JOURNAL_ID_KEY) is None:
        meta.bump_version(db, _JOURNAL_ID_KEY)
    return str(meta.get_value(db, _JOURNAL_ID_KEY))


def get_sync_position(db: sqlite3.Connection) -> tuple[str | None, int]:
    """Return the epoch and the cursor of the last applied `SyncBatch`."""
    return meta.get_value(db, _EPOCH_KEY), meta.get_value(db, _CURSOR_KEY) or 0


def reset_sync(db: sqlite3.Connection, store: str, epoch: str) -> None:
    """Start `epoch` with nothing marked as sent to `store` or read from it."""
    if meta.get_value(db, _EPOCH_KEY):
        outbox.clear_store_entries(db, store)
    db.execute("DELETE FROM shared_tombstones")
    meta.set_value(db, _EPOCH_KEY, epoch)
    meta.set_value(db, _CURSOR_KEY, 0)


def list_unshared_tombstones(db: sqlite3.Connection) -> list[Tombstone]:
    # Only `forget_person` creates a period that starts at 0. An ordinary opt-out is not shared.
    found = db.execute(
        """
        SELECT * FROM (
            SELECT person AS subject, until AS through FROM silences WHERE since = 0 AND until
            UNION ALL SELECT id, 0 FROM tombstones
        ) AS own
        WHERE NOT EXISTS (
            SELECT 1 FROM shared_tombstones WHERE subject = own.subject AND through = own.through
        )
        LIMIT ?
        """,
        (_TOMBSTONES_MAX,),
    )
    return [Tombstone(*row) for row in found]


def mark_shared(db: sqlite3.Connection, tombstones: Sequence[Tombstone]) -> list[Tombstone]:
    """Record that the database holds `tombstones`, and return those not already recorded."""
    insert = "INSERT OR IGNORE INTO shared_tombstones VALUES (?, ?)"
    return [t for t in tombstones if db.execute(insert, (t.subject, t.through)).rowcount]


def apply_sync_batch(db: sqlite3.Connection, sync_batch: SyncBatch, now: float) -> None:
    """Forget what other agents have forgotten."""
    new_tombstones = mark_shared(db, sync_batch.tombstones)
    if ids := [MemoryId(t.subject) for t in new_tombstones if not t.through]:
        erasure.forget_exact_ids(db, ids, now)
    for person in (t for t in new_tombstones if t.through):
        erasure.forget_person(db, UserId(person.subject), person.through, now)
    meta.set_value(db, _CURSOR_KEY, sync_batch.cursor)


def build_listings(
    db: sqlite3.Connection, audience: Audience, sync_batch: SyncBatch
) -> list[ChannelListing]:
    """Return a listing for each channel that is or was shared, and for no other."""
    described_at = dict(db.execute("SELECT id, metadata_at FROM channels"))
    found = {id_: attrs.evolve(old, bucket=None) for id_, old in sync_batch.own_listings.items()}
    for id_, channel in audience.channels.items():
        is_described = described_at[id_] or channel.membership is MembershipStatus.IMPORTED
        if is_described and (audience.is_open(id_) or id_ in sync_batch.channels):
            name = channel.name if channel.is_open else ""
            bucket = (
                None if channel.membership is MembershipStatus.LEFT else audience.get_bucket(id_)
            )
            found[id_] = ChannelListing(id_, name, channel.is_open, described_at[id_], bucket)
    return list(found.values())


def get_changed_names(db: sqlite3.Connection, sync_batch: SyncBatch) -> dict[UserId, str]:
    names = people.get_people(db).names
    return {key: names[key] for key, old in sync_batch.names.items() if names.get(key, old) != old}


def import_names(db: sqlite3.Connection, names: Mapping[UserId, str]) -> None:
    """Store the `names` of other workspaces' authors. A local profile takes precedence."""
    db.executemany(
        "INSERT INTO people (key, name) VALUES (?, ?)"
        " ON CONFLICT DO UPDATE SET name = excluded.name WHERE profile_at = 0",
        names.items(),
    )
    meta.bump_version(db, "people")


def filter_unprofiled_names(
    db: sqlite3.Connection, names: Mapping[UserId, str]
) -> dict[UserId, str]:
    """Return the `names` that `import_names` would change."""
    query = f"SELECT key FROM people WHERE profile_at AND key {IN_LIST}"
    profiled, known = set(select_column(db, query, encode_list(names))), people.get_people(db).names
    return {k: name for k, name in names.items() if k not in profiled and known.get(k, "") != name}


def find_unsent(
    db: sqlite3.Connection, memory_writer: MemoryWriter, after_seq: int
) -> tuple[list[MemoryId], int]:
    """Scan a batch after `after_seq`. Return the ids that their bucket lacks, and its end."""
    assert memory_writer.route
    audience = memory_writer.get_audience(db)
    buckets = {
        c: audience.get_bucket(c)
        for c in audience.get_readable_channels(Operator())
        if audience.is_open(c)
    }
    scanned = db.execute(
        "SELECT m.seq, m.id, m.channel, c.bucket FROM memories m"
        " LEFT JOIN copies c ON c.store = ? AND c.subject = m.id AND NOT c.to_erase"
        " WHERE m.seq > ? ORDER BY m.seq LIMIT ?",
        (memory_writer.route.store, after_seq, _SCAN_ROWS),
    ).fetchall()
    unsent_ids = [
        id_
        for _, id_, channel, sent_bucket in scanned
        if buckets.get(channel, sent_bucket) != sent_bucket
    ]
    return unsent_ids, scanned[-1][0] if scanned else after_seq


def enqueue_unsent(
    db: sqlite3.Connection, memory_writer: MemoryWriter, ids: Sequence[MemoryId], now: float
) -> None:
    """Queue memories from before their channel was open, was in its bucket, or was shared."""
    assert memory_writer.route
    outbox_erasure.cancel_entries(
        db, outbox.get_store_entries(db, memory_writer.route.store, ids), now
    )
    imported_channels = {
        c.id
        for c in channels.get_channels(db).values()
        if c.membership is MembershipStatus.IMPORTED
    }
    memory_writer.enqueue_for_store(
        db,
        [
            mark_imported(m) if m.channel in imported_channels else m
            for m in rows.load_memories(db, ids)
        ],
        now,
    )
