"""What every transport records and reports when it has listed the agent's channels."""

import sqlite3
from collections.abc import Set

import structlog

from silobuzz.common.health import HealthRegistry
from silobuzz.domain.ids import ChannelId
from silobuzz.journal.database import Journal
from silobuzz.journal.tables import meta
from silobuzz.services.answers.formatting import format_count
from silobuzz.services.ingest.memory_writer import MemoryWriter

log = structlog.get_logger()

_LAST_DISCOVERY_KEY = "last discovery"


def get_last_discovery(db: sqlite3.Connection) -> int:
    """Return when the latest listing started. The agent joined any other channel after that."""
    return int(meta.get_value(db, _LAST_DISCOVERY_KEY) or meta.get_value(db, meta.FIRST_START))


def set_last_discovery(db: sqlite3.Connection, started_at: int) -> None:
    meta.set_value(db, _LAST_DISCOVERY_KEY, started_at)


def log_membership_changes(previous: Set[ChannelId], joined: Set[ChannelId]) -> None:
    for channel in joined - previous:
        log.info("Joined a channel", channel=channel)
    for channel in previous - joined:
        log.info("Left a channel; its memory is withheld from other channels", channel=channel)


def report_channel_count(health: HealthRegistry, channel_count: int, remedy: str) -> None:
    """`remedy` says how to add the agent to a channel."""
    text = (
        f"A member of {format_count(channel_count, 'channel')}."
        if channel_count
        else f"The agent is in no channel, so it hears nothing. {remedy}"
    )
    health.report_status("channels", text, ok=channel_count > 0)


async def report_bucket_status(
    journal: Journal, memory_writer: MemoryWriter, health: HealthRegistry
) -> None:
    if memory_writer.buckets.by_channel:
        unmatched = (await journal.read(memory_writer.get_audience)).list_unmatched_entries()
        text = (
            f"No channel matches {', '.join(unmatched)} in SILO_CHANNEL_MAP."
            if unmatched
            else "Every entry of SILO_CHANNEL_MAP matches a channel."
        )
        health.report_status("buckets", text, ok=not unmatched)
