"""ChannelSegmenter: applies one channel's events in order, and segments them into episodes."""

import functools
import sqlite3
import time
from collections.abc import Callable, Mapping
from typing import assert_never

import attrs
import structlog
import trio

from actors import Address, AddressGroup, Inbox, Mailbox
from silobuzz.agent.failpoints import FailpointHook
from silobuzz.agent.messages import (
    EpisodesClosed,
    EventsRecorded,
    JournalChanged,
    MemoriesAdded,
    OutboxEntriesQueued,
    RequestsQueued,
    SegmenterMessage,
)
from silobuzz.agent.priority_gate import PriorityGate
from silobuzz.agent.worker_loop import wait_for_work
from silobuzz.common.errors import describe_failure, is_poison
from silobuzz.common.health import HealthRegistry
from silobuzz.common.logs import get_elapsed_ms, trace_events
from silobuzz.domain.events import MessageDeleted, ReactionAdded
from silobuzz.domain.ids import ChannelId, MessageId
from silobuzz.journal import file_scrub
from silobuzz.journal.database import Journal
from silobuzz.journal.queues import episodes, inbox
from silobuzz.journal.queues.inbox import InboxEntry, InboxQueue
from silobuzz.nlp.protocols import Classifier, Labels, Turn
from silobuzz.services.ingest.event_processor import (
    ClassificationNeeded,
    Effects,
    EventProcessor,
    IngestConfig,
)
from silobuzz.services.ingest.memory_writer import MemoryWriter

log = structlog.get_logger()

_LIVE_BATCH_SIZE = 500
_HISTORY_BATCH_SIZE = 50
_SHORT_HISTORY_EVENTS = 200
_ERASING_COMMANDS = ("!forget", "!optout")


_Batch = Mapping[int, InboxEntry]
_BatchStrategy = Callable[[sqlite3.Connection, Callable[[], EventProcessor], _Batch], list[int]]
"""Applies a batch, and returns the sequence numbers of the entries to remove."""


@attrs.frozen
class _StepResult:
    effects: Effects
    episode_ids: tuple[int, ...]
    has_live: bool
    has_history: bool
    idle_at: float


@attrs.frozen(kw_only=True)
class ChannelSegmenter:
    _channel: ChannelId
    _journal: Journal
    _memory_writer: MemoryWriter
    _health: HealthRegistry
    _priority_gate: PriorityGate
    _trigger_failpoint: FailpointHook
    _responder: Address[RequestsQueued]
    _distiller: Address[EpisodesClosed]
    _indexer: Address[MemoriesAdded]
    _store_writer: Address[OutboxEntriesQueued]
    _workers: AddressGroup[JournalChanged]
    _config: IngestConfig
    _classifier: Classifier
    _history_lock: trio.Lock
    """Shared by all channels, so that live events queue behind one batch of history at most."""

    async def run(self, mailbox: Inbox[SegmenterMessage]) -> None:
        structlog.contextvars.bind_contextvars(channel=self._channel)
        # The previous run may have crashed between a commit and its message.
        self._workers.try_send(JournalChanged())
        history_wakeups = Mailbox[None](1)

        def needs_live_step(message: SegmenterMessage) -> bool:
            match message:
                case EventsRecorded(InboxQueue.HISTORY):
                    history_wakeups.address.try_send(None)
                    return False
                case EventsRecorded():
                    return True
                case _:
                    assert_never(message)

        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._apply_history, history_wakeups.inbox)
            while True:
                step = await self._run_step(InboxQueue.LIVE)
                if step.has_history:
                    history_wakeups.address.try_send(None)
                wait_seconds = 0 if step.has_live else step.idle_at - time.time()
                await wait_for_work(mailbox, needs_live_step, wait_seconds)

    async def _apply_history(self, wakeups: Inbox[None]) -> None:
        while True:
            await wakeups.receive()
            has_history = True
            while has_history:
                async with self._history_lock:
                    await self._priority_gate.yield_to_foreground()
                    has_history = (await self._run_step(InboxQueue.HISTORY)).has_history

    async def _run_step(self, queue: InboxQueue) -> _StepResult:
        self._trigger_failpoint("before the cut")
        step = await self._commit_batch(queue)
        self._trigger_failpoint("after the cut")
        self._notify_actors(step)
        return step

    async def _commit_batch(self, queue: InboxQueue) -> _StepResult:
        strategy: _BatchStrategy = _process_entries_together
        labels: dict[MessageId, Labels] = {}
        while True:
            try:
                return await self._journal.write_redoable(
                    self._apply_batch, queue, strategy, labels
                )
            except ClassificationNeeded as needed:
                turns = list(map(Turn, needed.texts.values()))
                labels.update(
                    zip(needed.texts, await self._classifier.classify_turns(turns), strict=True)
                )
            except Exception as failure:
                if strategy is _process_entries_individually or not is_poison(failure):
                    raise
                strategy = _process_entries_individually

    def _notify_actors(self, step: _StepResult) -> None:
        effects = step.effects
        if effects.asker_ids:
            self._responder.try_send(RequestsQueued(frozenset(effects.asker_ids)))
        if effects.changed_journal:
            self._workers.try_send(JournalChanged())
        if step.episode_ids:
            self._distiller.try_send(EpisodesClosed(self._channel, step.episode_ids))
        if effects.added_count:
            self._indexer.try_send(MemoriesAdded())
            if self._memory_writer.route:
                self._store_writer.try_send(OutboxEntriesQueued())
            self._health.counts["messages_kept"] += effects.added_count

    def _apply_batch(
        self,
        db: sqlite3.Connection,
        queue: InboxQueue,
        process_batch: _BatchStrategy,
        labels: Mapping[MessageId, Labels],
    ) -> _StepResult:
        channel, limits, now, effects = self._channel, self._config.limits, time.time(), Effects()
        scrub_token = file_scrub.get_request_token(db)

        def apply_entries(queue: InboxQueue, limit: int) -> int:
            if batch := inbox.get_next_entries(
                db, self._memory_writer.codec, channel, queue, limit
            ):
                create_processor = functools.partial(
                    EventProcessor,
                    db,
                    self._config,
                    channel,
                    queue,
                    now,
                    effects,
                    labels,
                )
                applied_seqs = process_batch(db, create_processor, batch)
                inbox.remove_entries(db, applied_seqs)
                oldest_received_at = min(inbox_entry.received_at for inbox_entry in batch.values())
                trace_events(
                    "Applied",
                    (batch[seq].event.id for seq in applied_seqs),
                    ms=get_elapsed_ms(oldest_received_at),
                )
            return len(batch)

        history_count = inbox.count_ready(db, channel, InboxQueue.HISTORY, _SHORT_HISTORY_EVENTS)
        # A question should see a short history, and should not wait for a long one.
        is_history_first = 0 < history_count < _SHORT_HISTORY_EVENTS and inbox.count_ready(
            db, channel, InboxQueue.LIVE, 1
        )
        if is_history_first or (history_count and queue is InboxQueue.HISTORY):
            apply_entries(
                InboxQueue.HISTORY, history_count if is_history_first else _HISTORY_BATCH_SIZE
            )
            history_count = inbox.count_ready(db, channel, InboxQueue.HISTORY, 1)
            if not history_count:
                effects.closed_episode |= episodes.close_window(db, channel, True, limits, now)
        idle_at = episodes.get_last_received_at(db, channel) + limits.idle_seconds
        has_live = False
        if queue is InboxQueue.LIVE:
            if idle_at <= now:
                effects.closed_episode |= episodes.close_window(db, channel, False, limits, now)
            has_live = apply_entries(InboxQueue.LIVE, _LIVE_BATCH_SIZE) == _LIVE_BATCH_SIZE
            idle_at = episodes.get_last_received_at(db, channel) + limits.idle_seconds
        # A rejected event needs a scrub too, since its text was stored in the inbox.
        effects.changed_journal |= file_scrub.get_request_token(db) != scrub_token
        episode_ids = episodes.list_closed_ids(db, channel, now) if effects.closed_episode else ()
        return _StepResult(effects, tuple(episode_ids), has_live, bool(history_count), idle_at)


def _process_entries_together(
    _: sqlite3.Connection, create_processor: Callable[[], EventProcessor], batch: _Batch
) -> list[int]:
    create_processor().process_entries(batch.values())
    return list(batch)


def _process_entries_individually(
    db: sqlite3.Connection, create_processor: Callable[[], EventProcessor], batch: _Batch
) -> list[int]:
    """Retry a failed `batch` one entry at a time, and dead-letter the entries that fail."""
    applied_seqs = []
    for seq, inbox_entry in batch.items():
        db.execute("SAVEPOINT event")
        try:
            create_processor().process_entries([inbox_entry])
        except ClassificationNeeded:
            raise
        except Exception as failure:
            # A purge is never skipped: this channel stops instead.
            if not is_poison(failure) or _is_erasure(inbox_entry):
                raise
            db.execute("ROLLBACK TO event")
            log.error("Set an event aside", event_id=inbox_entry.event.id, exc_info=failure)
            inbox.mark_dead_letter(db, seq, describe_failure(failure))
        else:
            applied_seqs.append(seq)
        db.execute("RELEASE event")
    return applied_seqs


def _is_erasure(inbox_entry: InboxEntry) -> bool:
    if isinstance(event := inbox_entry.event, ReactionAdded):
        return False
    return isinstance(event, MessageDeleted) or any(
        command in event.text[:200].lower() for command in _ERASING_COMMANDS
    )
