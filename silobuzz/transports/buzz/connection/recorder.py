"""One transaction of intake: authentic events go into the journal, masked and once each."""

import itertools
import sqlite3
import time
from collections.abc import Callable, Sequence
from typing import Any

import attrs

from silobuzz.common.health import HealthRegistry
from silobuzz.common.logs import trace_events
from silobuzz.domain.channels import MembershipStatus
from silobuzz.domain.events import (
    ChannelDeleted,
    ChannelRestriction,
    ChannelUpdated,
    DirectoryEvent,
    PresenceChanged,
)
from silobuzz.domain.ids import ChannelId, UserId, is_hex_id
from silobuzz.journal.queues import inbox
from silobuzz.journal.queues.inbox import InboxQueue, InboxRow
from silobuzz.journal.tables import channels, meta, silo_access
from silobuzz.services.ingest.directory import apply_directory_events
from silobuzz.services.ingest.memory_writer import MemoryWriter
from silobuzz.transports.buzz import kinds
from silobuzz.transports.buzz.codec import decode_reaction, encode_event
from silobuzz.transports.buzz.content import get_author, parse_json_content
from silobuzz.transports.buzz.directory import (
    decode_description,
    get_described_channel,
    proves_absence,
)
from silobuzz.transports.buzz.event_text import mask_event
from silobuzz.transports.buzz.events import Event
from silobuzz.transports.buzz.relay_keys import RelayKeys
from silobuzz.transports.buzz.reply_events import recover_reply
from silobuzz.transports.gaps import ChannelGaps

_PRESENCE_CHANGES = ("member_joined", "member_left", "member_removed")
_METADATA_CHANGES = (*_PRESENCE_CHANGES, "visibility_changed", "channel_deleted")

ReceivedEvent = tuple[ChannelId, Event]


@attrs.frozen
class PageProgress:
    """Whether a fetched page is history, and how it advances the channel's cursor."""

    is_history: bool = False
    end_of_gap: bool = False
    complete_through: int | None = None
    history_until: int | None = None
    end_of_history: bool = False


@attrs.define
class RecordResult:
    ready: set[ChannelId] = attrs.Factory(set)
    authors: set[UserId] = attrs.Factory(set)
    needs_membership_check: bool = False
    has_changed_journal: bool = False


class Recorder:
    def __init__(
        self,
        memory_writer: MemoryWriter,
        health: HealthRegistry,
        relay_keys: RelayKeys,
        agent_id: UserId,
    ) -> None:
        self._memory_writer = memory_writer
        self._health = health
        self._agent_id = agent_id
        self._relay_keys = relay_keys
        self.gaps = ChannelGaps()

    def record_live(self, db: sqlite3.Connection, events: Sequence[ReceivedEvent]) -> RecordResult:
        return self._record_events(db, events, lambda c, _: self.gaps.select_live_queue(c))

    def record_page(
        self,
        db: sqlite3.Connection,
        channel: ChannelId,
        events: Sequence[ReceivedEvent],
        progress: PageProgress,
    ) -> RecordResult:
        if channels.get_channels(db)[channel].membership is not MembershipStatus.JOINED:
            return self.record_live(db, events)  # Stores no message, so the cursor stays.
        joined_at = channels.get_cursor(db, channel).joined_at

        def select_queue(_: ChannelId, event: Event) -> InboxQueue:
            # An edit or a deletion may concern what is readable already, and may come in any order.
            is_deferrable = (
                progress.is_history or event.kind in kinds.CHAT or event.kind == kinds.CANVAS
            )
            return (
                InboxQueue.HISTORY
                if is_deferrable and event.created_at < joined_at
                else InboxQueue.GAP
            )

        result = self._record_events(db, events, select_queue)
        if progress.complete_through:
            channels.mark_complete(db, channel, progress.complete_through)
        if progress.end_of_history or progress.history_until:
            channels.mark_history(
                db, channel, None if progress.end_of_history else progress.history_until
            )
        if progress.end_of_gap:
            self.gaps.close_gap(db, channel)
        is_ready = any(
            inbox.count_ready(db, channel, queue, 1)
            for queue in (InboxQueue.LIVE, InboxQueue.HISTORY)
        )
        result.ready = {channel} if is_ready else set()
        return result

    def _record_events(
        self,
        db: sqlite3.Connection,
        events: Sequence[ReceivedEvent],
        select_queue: Callable[[ChannelId, Event], InboxQueue],
    ) -> RecordResult:
        result, now, known_channels = RecordResult(), time.time(), channels.get_channels(db)
        unseen = inbox.filter_unseen(db, (event.id for _, event in events))
        rows, seen = [], []
        queued: list[ReceivedEvent] = []
        for channel, event in events:
            if (
                event.id not in unseen
                or known_channels[channel].membership is not MembershipStatus.JOINED
            ):
                continue
            if event.kind in kinds.CHANNEL_DESCRIPTION:
                self._apply_description(db, channel, event, result)
                known_channels = channels.get_channels(db)
            elif event.kind in kinds.CHANNEL_TRAFFIC and _is_in_channel(channel, event):
                unseen.remove(event.id)
                seen.append(event.id)
                if self._is_for_segmenter(db, channel, event, result, now):
                    author = get_author(event, self._relay_keys)
                    queue, masked = select_queue(channel, event), mask_event(event)
                    position = 0 if queue is InboxQueue.LIVE else _compute_position(masked)
                    rows.append(
                        InboxRow(channel, queue, position, author, encode_event(masked), now)
                    )
                    queued.append((channel, event))
        inbox.mark_seen(db, seen)
        inbox.add_entries(db, rows)
        first_start = meta.get_value(db, meta.FIRST_START) or 0
        silo_access.record_prior_activity(
            db, {channel for channel, event in queued if event.created_at < first_start}
        )
        self._erase_deleted_channels(db, events, result)
        result.ready.update(row.channel for row in rows)
        result.authors.update(row.author for row in rows)
        self._health.counts["events_journalled"] += len(rows)
        for channel, run in itertools.groupby(queued, lambda received: received[0]):
            trace_events("Journalled", (event.id for _, event in run), channel=channel)
        return result

    def _erase_deleted_channels(
        self,
        db: sqlite3.Connection,
        events: Sequence[ReceivedEvent],
        result: RecordResult,
    ) -> None:
        """Apply deletion notices now, even for a channel that was left: they are sent only once."""
        for channel, event in events:
            if self._parse_notice(event).get("type") == "channel_deleted" and _is_in_channel(
                channel, event
            ):
                self._apply_directory_event(db, ChannelDeleted(channel))
                result.has_changed_journal = True

    def _apply_directory_event(self, db: sqlite3.Connection, event: DirectoryEvent) -> None:
        apply_directory_events(db, self._memory_writer, [event], time.time())

    def _parse_notice(self, event: Event) -> dict[str, Any]:
        is_notice = event.kind == kinds.SYSTEM and self._relay_keys.has_signed(event)
        return parse_json_content(event) if is_notice else {}

    def _apply_description(
        self, db: sqlite3.Connection, channel: ChannelId, event: Event, result: RecordResult
    ) -> None:
        if self._relay_keys.has_signed(event) and get_described_channel(event) == channel:
            self._apply_directory_event(db, decode_description(event))
            result.has_changed_journal = True
            if event.kind == kinds.CHANNEL_MEMBERS and proves_absence(event, self._agent_id):
                result.needs_membership_check = True

    def _is_for_segmenter(
        self,
        db: sqlite3.Connection,
        channel: ChannelId,
        event: Event,
        result: RecordResult,
        now: float,
    ) -> bool:
        if event.pubkey == self._agent_id:
            if event.kind in kinds.CHAT:
                result.has_changed_journal |= recover_reply(db, channel, event, now)
            return False
        if event.kind == kinds.REACTION:
            return decode_reaction(event, channel).kind is not None
        if event.kind != kinds.SYSTEM:
            return True
        notice = self._parse_notice(event)
        change = notice.get("type")
        if change == "visibility_changed" and notice.get("visibility") == "private":
            update = ChannelUpdated(channel, event.created_at, ChannelRestriction())
            self._apply_directory_event(db, update)
        if change in _PRESENCE_CHANGES:
            user = str(notice.get("target") or notice.get("actor"))
            if is_hex_id(user) and user != self._agent_id:
                has_left = change != "member_joined"
                presence = PresenceChanged(channel, UserId(user), event.created_at, has_left)
                self._apply_directory_event(db, presence)
        if change in _METADATA_CHANGES:
            result.needs_membership_check |= event.created_at > now - channels.OVERLAP_SECONDS
        return change == "message_deleted"


def _compute_position(event: Event) -> int:
    """Return a sort key by time that puts an event after those in its second that it may depend on.

    The relay orders one second's events by id, which is random.
    """
    if event.kind not in kinds.CHAT:
        rank = 2
    elif event.content.startswith(("!", "@")):
        rank = 1 if event.content.startswith("!remember") else 3
    else:
        rank = int(event.has_tag("e"))
    return event.created_at * 4 + rank


def _is_in_channel(channel: ChannelId, event: Event) -> bool:
    return event.get_tag_value("h") in (channel, None)
