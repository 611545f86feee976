"""How far the agent has got with each channel."""

import collections
import sqlite3
from collections.abc import Iterable

import attrs

from silobuzz.domain.channels import Channel
from silobuzz.journal.queues import progress
from silobuzz.journal.queues.progress import ChannelProgress
from silobuzz.journal.tables import departures


@attrs.frozen
class ChannelReport:
    channel: Channel
    progress: ChannelProgress
    dead_letter_count: int
    erase_at: int | None
    """When its memory will be erased, if the relay has deleted it."""


def load_channel_reports(
    db: sqlite3.Connection, channels: Iterable[Channel], erase_grace_seconds: int
) -> list[ChannelReport]:
    dead_letter_counts = collections.Counter(job.channel for job in progress.list_dead_letters(db))
    erase_times = {
        channel: round(departure.missing_since) + erase_grace_seconds
        for channel, departure in departures.list_departures(db).items()
        if departure.missing_since and not departure.is_erased
    }
    return [
        ChannelReport(
            channel,
            progress.get_channel_progress(db, channel.id),
            dead_letter_counts[channel.id],
            erase_times.get(channel.id),
        )
        for channel in channels
    ]
