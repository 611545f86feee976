"""Bucket channels, which hold memories that were submitted to a bucket instead of a channel."""

import sqlite3

from silobuzz.domain.audience import BUCKET_CHANNEL_PREFIX
from silobuzz.domain.memory import Bucket
from silobuzz.journal.tables.rows import select_column

_IN_BUCKET_CHANNEL = f"channel GLOB '{BUCKET_CHANNEL_PREFIX}*'"


def list_populated_buckets(db: sqlite3.Connection) -> tuple[Bucket, ...]:
    """Return the buckets that have memories or proposals, whether or not they are configured."""
    bucket_channels = select_column(
        db,
        f"SELECT channel FROM memories WHERE {_IN_BUCKET_CHANNEL}"
        f" UNION SELECT channel FROM proposals WHERE {_IN_BUCKET_CHANNEL}",
    )
    return tuple(
        Bucket(bucket_channel.removeprefix(BUCKET_CHANNEL_PREFIX))
        for bucket_channel in bucket_channels
    )
