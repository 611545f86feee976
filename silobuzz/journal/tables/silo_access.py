"""When readers may see what a silo holds without provenance: its prose and its own memories."""

import enum
import sqlite3
from collections.abc import Iterable

from silobuzz.domain.audience import Audience, get_bucket_channel
from silobuzz.domain.ids import ChannelId
from silobuzz.domain.memory import Bucket
from silobuzz.journal.queues import outbox, outbox_erasure
from silobuzz.journal.tables import channels, meta
from silobuzz.journal.tables.rows import IN_LIST, encode_list, select_column

_NO_INHERITED_DATA = "no inherited data"


class Restriction(enum.Enum):
    """Why content without provenance is withheld. The value explains it and names no channel."""

    UNREADABLE_WRITER = (
        "The silo's prose and own memories are withheld: a channel that cannot be read here has"
        " written to it."
    )
    INHERITED_DATA = (
        "The silo's prose and own memories are withheld: onesilo-buzz may have sent it private"
        " messages from before the first start. If it did not, the operator can run"
        " `silobuzz retry --no-inherited-data`."
    )
    FORGOTTEN_DATA = (
        "The silo's prose and newer own memories are withheld: they may repeat something that was"
        " deleted. Once its owner has removed that, the operator can run"
        " `silobuzz retry --cleaned`."
    )


def get_restriction(
    db: sqlite3.Connection,
    audience: Audience,
    store: str,
    bucket: Bucket,
    readable: frozenset[ChannelId],
) -> Restriction | None:
    """Return None if those who can read `readable` may see everything in the bucket's silo."""
    # The silo's own memories belong to the bucket channel.
    if not {get_bucket_channel(bucket), *outbox.get_writer_channels(db, store, bucket)} <= readable:
        return Restriction.UNREADABLE_WRITER
    if any(audience.get_bucket(c) == bucket for c in _list_inherited_writers(db) - readable):
        return Restriction.INHERITED_DATA
    return Restriction.FORGOTTEN_DATA if outbox_erasure.holds_forgotten(db, store, bucket) else None


def record_prior_activity(db: sqlite3.Connection, channel_ids: Iterable[ChannelId]) -> None:
    query = "INSERT OR IGNORE INTO prior_activity VALUES (?)"
    db.executemany(query, [(channel,) for channel in channel_ids])


def dismiss_inherited_data(db: sqlite3.Connection) -> None:
    """Record the operator's statement that no silo holds private text from an earlier agent."""
    meta.set_value(db, _NO_INHERITED_DATA, 1)


def is_unwritten(db: sqlite3.Connection, store: str, bucket: Bucket) -> bool:
    """Return whether this journal has sent `bucket` only what it can delete by remote id."""
    return not select_column(
        db,
        "SELECT 1 FROM copies WHERE store = ? AND bucket = ? AND state != 'pending'"
        " AND (remote_id IS NULL OR json_type(CAST(payload AS TEXT)) = 'object') LIMIT 1",
        *(store, bucket),
    )


def save_baseline(db: sqlite3.Connection, bucket: Bucket, remote_ids: Iterable[str]) -> None:
    query = "INSERT OR IGNORE INTO silo_baseline SELECT ?, value FROM json_each(?)"
    db.execute(query, (bucket, encode_list(remote_ids)))


def find_unaffected(
    db: sqlite3.Connection, store: str, bucket: Bucket, remote_ids: Iterable[str]
) -> set[str]:
    """Return those of `remote_ids` that predate every forgotten text that the silo may hold."""
    query = f"SELECT remote_id FROM silo_baseline WHERE bucket = ? AND remote_id {IN_LIST}"
    if not (baseline := set(select_column(db, query, bucket, encode_list(remote_ids)))):
        return baseline
    # An earlier agent may have sent a message from before the first start ahead of the baseline.
    first_start, inherited = meta.get_value(db, meta.FIRST_START) or 0, _list_inherited_writers(db)
    may_be_derived = any(
        memory.channel in inherited and memory.created_at < first_start
        for entry in outbox_erasure.list_forgotten_entries(db, store, bucket)
        for memory in outbox.extract_memories(entry.content)
    )
    return set() if may_be_derived else baseline


def _list_inherited_writers(db: sqlite3.Connection) -> set[ChannelId]:
    """Return the channels that onesilo-buzz may have written. Unread history counts as activity."""
    if meta.get_value(db, _NO_INHERITED_DATA):
        return set()
    query = "SELECT id FROM channels WHERE history_until IS NOT NULL OR id IN prior_activity"
    return channels.get_inherited_channels(db).intersection(select_column(db, query))
