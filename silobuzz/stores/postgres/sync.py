"""Reads and writes of what agents share besides memories: channels, names and tombstones."""

from collections.abc import Mapping, Sequence

import attrs
from psycopg import Connection

from silobuzz.domain.ids import UserId
from silobuzz.domain.sync import ChannelListing, SyncBatch, Tombstone
from silobuzz.nlp.text.terms import extract_terms

_TOMBSTONES_MAX = 1000


def read_sync_batch(db: Connection, workspace: str, agent: UserId, after: int) -> SyncBatch:
    [(epoch,)] = db.execute("SELECT epoch::text FROM store")
    listing_rows = db.execute(
        "SELECT agent, channel, name, is_open, described_at, bucket FROM listings"
        " WHERE workspace = %s",
        [workspace],
    ).fetchall()
    names = db.execute("SELECT key, name FROM authors WHERE workspace = %s", [workspace])
    tombstone_rows = db.execute(
        "SELECT seq, subject, through FROM tombstones WHERE seq > %s ORDER BY seq LIMIT %s",
        [after, _TOMBSTONES_MAX],
    ).fetchall()
    return SyncBatch(
        epoch=f"{epoch} {workspace}",  # Rows are keyed by workspace: a new URL resyncs.
        channels=frozenset(row[1] for row in listing_rows),
        own_listings={row[1]: ChannelListing(*row[1:]) for row in listing_rows if row[0] == agent},
        names=dict(names.fetchall()),
        tombstones=[Tombstone(*row[1:]) for row in tombstone_rows],
        cursor=tombstone_rows[-1][0] if tombstone_rows else after,
    )


def publish_listings(
    db: Connection,
    workspace: str,
    agent: UserId,
    listings: Sequence[ChannelListing],
    names: Mapping[UserId, str],
) -> None:
    db.cursor().executemany(
        "INSERT INTO listings VALUES (%s, %s, %s, %s, %s, %s, %s)"
        " ON CONFLICT (workspace, agent, channel) DO UPDATE"
        " SET (name, is_open, described_at, bucket)"
        " = (excluded.name, excluded.is_open, excluded.described_at, excluded.bucket)",
        [(workspace, agent, *attrs.astuple(listing)) for listing in listings],
    )
    db.cursor().executemany(
        "UPDATE authors SET name = %s, terms = %s WHERE workspace = %s AND key = %s",
        [(name, extract_terms(name), workspace, key) for key, name in names.items()],
    )
