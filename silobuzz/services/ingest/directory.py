"""Applies changes to channels and users, in the transaction that receives them."""

import sqlite3
from collections.abc import Iterable

from silobuzz.domain.events import (
    ChannelDeleted,
    ChannelUpdated,
    DirectoryEvent,
    PresenceChanged,
    UserUpdated,
)
from silobuzz.domain.ids import UserId
from silobuzz.journal import erasure
from silobuzz.journal.queues import progress
from silobuzz.journal.tables import amendments, channels, huddles, people
from silobuzz.services.ingest.memory_writer import MemoryWriter

_REPLY_RETRY_SECONDS = 86400


def apply_directory_events(
    db: sqlite3.Connection,
    memory_writer: MemoryWriter,
    events: Iterable[DirectoryEvent],
    now: float,
) -> None:
    owners: set[UserId] = set()
    for event in events:
        match event:
            case ChannelUpdated():
                channels.apply_update(db, event)
                # It may have been unarchived, or have given the agent the right to post.
                progress.requeue_refused_replies(db, event.channel, now - _REPLY_RETRY_SECONDS)
            case ChannelDeleted(channel):
                channels.leave_channel(db, channel)
                erasure.forget_channel(db, channel, now)
            case PresenceChanged():
                huddles.record_presence(db, event)
            case UserUpdated():
                people.apply_update(db, event)
                if event.owner:
                    owners.add(event.owner)
    # An owner's recorded edits and deletions now apply to the messages of their agents.
    for owner in owners:
        memory_writer.reconcile_messages(db, amendments.list_amended_by_signer(db, owner), now)
