"""The transactions of intake: live events and fetched messages go into the inbox, once each."""

import hashlib
import sqlite3
import time
from collections.abc import Callable, Collection, Sequence

import attrs

from silobuzz.agent.connection import ConnectionDependencies
from silobuzz.agent.messages import EventsRecorded, IntakeProgressed, JournalChanged, RepliesQueued
from silobuzz.common.logs import trace_events
from silobuzz.domain.channels import MembershipStatus
from silobuzz.domain.events import MessageEvent, MessagePosted
from silobuzz.domain.ids import ChannelId, MessageId, UserId
from silobuzz.journal.queues import inbox
from silobuzz.journal.queues.inbox import InboxQueue, InboxRow
from silobuzz.journal.tables import channels
from silobuzz.transports.gaps import ChannelGaps
from silobuzz.transports.slack.codec import encode_event, get_event_author
from silobuzz.transports.slack.connection.conversations import Conversations, Page
from silobuzz.transports.slack.connection.directory_events import DirectoryEvents, FollowUps
from silobuzz.transports.slack.connection.former_channels import inherit_tombstones
from silobuzz.transports.slack.connection.message_recorder import MICROSECONDS, MessageRecorder
from silobuzz.transports.slack.fields import JsonObject, get_object, get_string

_REACTION_TYPES = ("reaction_added", "reaction_removed")


@attrs.define
class _Effects:
    ready: set[ChannelId] = attrs.Factory(set)
    outdated_rosters: set[ChannelId] = attrs.Factory(set)
    has_new_answer: bool = False
    missed_count: int = 0


class Recorder:
    def __init__(
        self,
        dependencies: ConnectionDependencies,
        conversations: Conversations,
        directory_events: DirectoryEvents,
        agent_id: UserId,
        agent_handle: str,
        request_check: Callable[[Collection[ChannelId]], None],
    ) -> None:
        self._dependencies = dependencies
        self._conversations = conversations
        self._directory_events = directory_events
        self._agent_id = agent_id
        self._agent_handle = agent_handle
        self._request_check = request_check
        self.gaps = ChannelGaps()
        self.outdated_rosters: set[ChannelId] = set()
        """Channels with an author whose joining was missed. Their gap stays open meanwhile."""

    async def record_live(self, payloads: Sequence[JsonObject]) -> FollowUps:
        """Commit the events in `payloads`, and return what must be read because of them."""
        effects, follow_ups = _Effects(), FollowUps()
        await self._dependencies.journal.write(self._record_live, payloads, effects, follow_ups)
        self._notify_actors(effects, InboxQueue.LIVE)
        if follow_ups.has_changed_journal:
            self._dependencies.workers.try_send(JournalChanged())
        return follow_ups

    async def record_page(
        self, channel: ChannelId, page: Page, deleted: Collection[int], *, opens_gap: bool
    ) -> int:
        """Commit `page` and the deletion of the `ts` values in `deleted`. Count the missed posts.

        With `opens_gap`, missed events and later live ones wait for `close_gap`, to be sorted.
        """
        effects = _Effects()
        await self._dependencies.priority_gate.yield_to_foreground()
        await self._dependencies.journal.write(
            self._record_page, channel, page, deleted, opens_gap, effects
        )
        self._notify_actors(effects, InboxQueue.LIVE)
        return effects.missed_count

    async def close_gap(self, channel: ChannelId, complete_through: int | None) -> None:
        dependencies, was_lagging = self._dependencies, channel in self.gaps.lagging
        await dependencies.journal.write_redoable(self._close_gap, channel, complete_through)
        if was_lagging:
            self._notify_actors(_Effects({channel}), InboxQueue.LIVE)
            dependencies.own_address.try_send(RepliesQueued(channel))
            dependencies.background_workers.try_send(IntakeProgressed())

    async def record_history_progress(self, channel: ChannelId, until: int | None) -> None:
        await self._dependencies.journal.write_redoable(channels.mark_history, channel, until)
        if until is None:
            self._notify_actors(_Effects({channel}), InboxQueue.HISTORY)

    def _record_live(
        self,
        db: sqlite3.Connection,
        payloads: Sequence[JsonObject],
        effects: _Effects,
        follow_ups: FollowUps,
    ) -> None:
        for payload in payloads:
            event = get_object(payload, "event") or payload
            # A message is identified by its channel and `ts`, which history has too.
            if event.get("type") != "message" and not _mark_delivered(db, payload):
                continue
            is_reaction = event.get("type") in _REACTION_TYPES
            if not (is_reaction or event.get("type") == "message"):
                self._directory_events.apply_event(db, event, follow_ups)
                continue
            location = get_object(event, "item") if is_reaction else event
            if not (channel := self._conversations.parse_channel_id(location.get("channel"))):
                continue
            if not _is_joined(db, channel):  # Its history is read once it has been confirmed.
                follow_ups.channels.add(channel)
                continue
            recorder = self._create_message_recorder(db, channel)
            if is_reaction:
                recorder.record_reaction_event(event)
            else:
                self._directory_events.inspect_message(db, channel, payload, follow_ups)
                recorder.record_message_event(event)
            self._check_roster(db, channel, recorder, effects)
            queue = self.gaps.select_live_queue(channel)
            queued = self._queue_changes(db, channel, recorder, queue, effects)
            if queued and queue is InboxQueue.HELD:
                follow_ups.held_channels.add(channel)

    def _record_page(
        self,
        db: sqlite3.Connection,
        channel: ChannelId,
        page: Page,
        deleted: Collection[int],
        opens_gap: bool,
        effects: _Effects,
    ) -> None:
        if not _is_joined(db, channel):
            return
        inherit_tombstones(db, channel, page.messages)
        recorder = self._create_message_recorder(db, channel)
        recorder.record_fetched(page.messages, page.fetched_at)
        for ts in deleted:
            recorder.record_deletion(ts)
        self._check_roster(db, channel, recorder, effects)
        if missed := self._queue_changes(db, channel, recorder, InboxQueue.GAP, effects):
            effects.missed_count = sum(isinstance(event, MessagePosted) for event in missed)
            if opens_gap:
                self.gaps.lagging.add(channel)
            elif channel not in self.gaps.lagging:
                inbox.release_gap(db, channel)

    def _close_gap(
        self, db: sqlite3.Connection, channel: ChannelId, complete_through: int | None
    ) -> None:
        if complete_through and _is_joined(db, channel):
            channels.mark_complete(db, channel, complete_through)
        if channel in self.outdated_rosters:
            return
        inbox.reopen_gap(db, channel)  # A `ts` is exact, so held events are sorted with the rest.
        self.gaps.close_gap(db, channel)

    def _check_roster(
        self,
        db: sqlite3.Connection,
        channel: ChannelId,
        recorder: MessageRecorder,
        effects: _Effects,
    ) -> None:
        """Open a gap if a new author shows that the audience of `channel` is outdated."""
        known = channels.get_channels(db)[channel]
        if self._directory_events.has_unlisted_reader(known, recorder.new_authors):
            self.gaps.lagging.add(channel)
            self.outdated_rosters.add(channel)
            effects.outdated_rosters.add(channel)

    def _create_message_recorder(
        self, db: sqlite3.Connection, channel: ChannelId
    ) -> MessageRecorder:
        return MessageRecorder(db, channel, self._agent_id, self._agent_handle, time.time())

    def _queue_changes(
        self,
        db: sqlite3.Connection,
        channel: ChannelId,
        recorder: MessageRecorder,
        queue: InboxQueue,
        effects: _Effects,
    ) -> list[MessageEvent]:
        """Add the changes to `queue`, or to the history. Return the events added to `queue`."""
        joined_at, now = channels.get_channels(db)[channel].joined_at * MICROSECONDS, time.time()
        rows, queued = [], list[MessageEvent]()
        for change in recorder.changes:
            event = change.event
            is_history = change.is_deferrable and change.position < joined_at
            row_queue = InboxQueue.HISTORY if is_history else queue
            position = 0 if row_queue is InboxQueue.LIVE else change.position
            author = get_event_author(event)
            rows.append(InboxRow(channel, row_queue, position, author, encode_event(event), now))
            queued += [] if is_history else [event]
        if rows:
            inbox.add_entries(db, rows)
            effects.ready.add(channel)
            self._dependencies.health.counts["events_journalled"] += len(rows)
            trace_events("Journalled", (c.event.id for c in recorder.changes), channel=channel)
        effects.has_new_answer |= recorder.has_new_answer
        return queued

    def _notify_actors(self, effects: _Effects, queue: InboxQueue) -> None:
        self._request_check(effects.outdated_rosters)
        for channel in effects.ready:
            self._dependencies.get_segmenter(channel).try_send(EventsRecorded(queue))
        if effects.has_new_answer:
            self._dependencies.workers.try_send(JournalChanged())


def _is_joined(db: sqlite3.Connection, channel: ChannelId) -> bool:
    known = channels.get_channels(db).get(channel)
    return known is not None and known.membership is MembershipStatus.JOINED


def _mark_delivered(db: sqlite3.Connection, payload: JsonObject) -> bool:
    """Record the `event_id` of `payload`. Return False if it is a repeat."""
    if not (event_id := get_string(payload, "event_id")):
        return True
    key = MessageId(hashlib.sha256(event_id.encode(errors="backslashreplace")).hexdigest())
    is_new = bool(inbox.filter_unseen(db, [key]))
    inbox.mark_seen(db, [key])
    return is_new
