"""The path from the socket to the journal: events are batched and verified."""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Sequence

import structlog
import trio

from actors import Address, AddressGroup
from silobuzz.agent.messages import (
    ConnectionMessage,
    EventsRecorded,
    IntakeProgressed,
    JournalChanged,
    RepliesQueued,
    SegmenterMessage,
)
from silobuzz.agent.priority_gate import PriorityGate
from silobuzz.common.health import HealthRegistry
from silobuzz.domain.ids import ChannelId, UserId
from silobuzz.journal.database import Journal
from silobuzz.journal.queues import inbox
from silobuzz.journal.queues.inbox import InboxQueue
from silobuzz.journal.tables import channels
from silobuzz.journal.tables.channels import Cursor
from silobuzz.transports.buzz import kinds
from silobuzz.transports.buzz.connection.recorder import (
    PageProgress,
    ReceivedEvent,
    Recorder,
    RecordResult,
)
from silobuzz.transports.buzz.connection.verifier import Verifier
from silobuzz.transports.buzz.events import Event

log = structlog.get_logger()

_BURST_EVENTS = 16
_PAUSE_SECONDS = 0.005
_GATHER_SECONDS_MAX = 1
_BATCH_EVENTS = 2048
_QUEUE_EVENTS_MAX = 4096
_QUEUE_CHARACTERS_MAX = 16 * 2**20
_FETCHED_EVENTS_PER_COMMIT = 125
"""Few enough that a question does not wait long behind them."""


class Intake:
    def __init__(
        self,
        *,
        journal: Journal,
        health: HealthRegistry,
        priority_gate: PriorityGate,
        connection: Address[ConnectionMessage],
        get_segmenter: Callable[[ChannelId], Address[SegmenterMessage]],
        workers: AddressGroup[JournalChanged],
        background_workers: AddressGroup[IntakeProgressed],
        agent_id: UserId,
        recorder: Recorder,
        request_profiles: Callable[[Iterable[UserId]], None],
        request_membership_check: Callable[[], None],
    ) -> None:
        """`request_membership_check` is called when the journal's metadata may be stale."""
        self._journal = journal
        self._health = health
        self._priority_gate = priority_gate
        self._connection = connection
        self._get_segmenter = get_segmenter
        self._workers = workers
        self._background_workers = background_workers
        self._agent_id = agent_id
        self._recorder = recorder
        self._verifier = Verifier()
        self._request_profiles = request_profiles
        self._request_membership_check = request_membership_check
        self._queue: list[ReceivedEvent] = []
        self._queued_characters = 0
        self._has_events = trio.Event()
        self._journalled = trio.Event()

    async def receive_event(self, channel: ChannelId, event: Event) -> None:
        """Queue a live `event`. Blocks only during a burst."""
        if event.pubkey == self._agent_id:
            return
        self._queue.append((channel, event))
        self._queued_characters += len(event.content)
        self._has_events.set()
        if (
            len(self._queue) >= _QUEUE_EVENTS_MAX
            or self._queued_characters >= _QUEUE_CHARACTERS_MAX
        ):
            await self._flush_events()
        elif len(self._queue) >= _BURST_EVENTS and self._journal.is_writing:
            await self._journal.wait_for_writes()

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._verifier.run)
            await self._record_live()

    async def open_gap(self, channel: ChannelId) -> Cursor:
        """Reopen the gap of `channel` and return its cursor. Call before subscribing to it."""
        journal = self._journal
        await self._flush_events()
        if await journal.read_inline(inbox.count_ready, channel, InboxQueue.HELD, 1):
            await journal.write(inbox.reopen_gap, channel)
        return await journal.read_inline(channels.get_cursor, channel)

    async def record_page(
        self, channel: ChannelId, page: Sequence[Event], progress: PageProgress
    ) -> None:
        """Journal `page`, and apply `progress` to the channel's cursor in the last commit."""
        journal = self._journal
        traffic = [event for event in page if event.kind in kinds.CHANNEL_TRAFFIC]
        unseen = await journal.read_inline(inbox.filter_unseen, [event.id for event in traffic])
        events = await self._filter_authentic([(channel, e) for e in traffic if e.id in unseen])
        await self._flush_events()  # Live events keep their order of arrival.
        write = journal.write if events else journal.write_redoable
        for start in range(0, len(events) or 1, _FETCHED_EVENTS_PER_COMMIT):
            if progress.is_history:
                await self._priority_gate.yield_to_foreground()
            end = start + _FETCHED_EVENTS_PER_COMMIT
            batch_progress = progress if end >= len(events) else PageProgress(progress.is_history)
            result = await write(
                self._recorder.record_page, channel, events[start:end], batch_progress
            )
            is_history_only = batch_progress.is_history and not batch_progress.end_of_gap
            self._notify_actors(result, InboxQueue.HISTORY if is_history_only else InboxQueue.LIVE)
        if progress.end_of_gap:
            self._connection.try_send(RepliesQueued(channel))
            self._background_workers.try_send(IntakeProgressed())

    async def _record_live(self) -> None:
        journal = self._journal
        while True:
            await self._has_events.wait()
            # An empty flush does not delay background work.
            with (
                self._priority_gate.claim_foreground() if self._queue else contextlib.nullcontext()
            ):
                await self._gather_burst()
                events, journalled = self._queue, self._journalled
                self._queue, self._queued_characters = [], 0
                self._has_events, self._journalled = trio.Event(), trio.Event()
                if authentic := await self._filter_authentic(events):
                    result = await journal.write(self._recorder.record_live, authentic)
                    self._notify_actors(result, InboxQueue.LIVE)
            journalled.set()

    async def _gather_burst(self) -> None:
        """During a burst, alternate between the socket and the journal in large batches.

        Running concurrently, they would contend for the GIL on every frame.
        """
        journal, gathered_count = self._journal, _BURST_EVENTS - 1
        with trio.move_on_after(_GATHER_SECONDS_MAX):
            while gathered_count < len(self._queue) < _BATCH_EVENTS:
                gathered_count = len(self._queue)
                await journal.wait_for_writes()
                await trio.sleep(_PAUSE_SECONDS)

    async def _flush_events(self) -> None:
        """Wait until every event received so far is in the journal."""
        self._has_events.set()
        await self._journalled.wait()

    async def _filter_authentic(self, events: Sequence[ReceivedEvent]) -> list[ReceivedEvent]:
        results = await self._verifier.verify_events([event for _, event in events])
        for (channel, event), is_authentic in zip(events, results, strict=True):
            if not is_authentic:
                self._health.counts["events_forged"] += 1
                log.warning(
                    "Ignored an event that does not verify", channel=channel, event_id=event.id
                )
        return list(itertools.compress(events, results))

    def _notify_actors(self, result: RecordResult, queue: InboxQueue) -> None:
        for channel in result.ready:
            self._get_segmenter(channel).try_send(EventsRecorded(queue))
        self._request_profiles(result.authors)
        if result.needs_membership_check:
            self._request_membership_check()
        if result.has_changed_journal:
            self._workers.try_send(JournalChanged())
