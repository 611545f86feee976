"""Delivers a store's outbox entries at least once, in order with their erasures."""

import contextlib
import itertools
import math
import sqlite3
import time
from collections.abc import Sequence

import structlog

from silobuzz.agent.failpoints import FailpointHook
from silobuzz.agent.store_purger import StorePurger, locate_entry
from silobuzz.common.errors import Outage, StoreRefused
from silobuzz.common.health import HealthRegistry
from silobuzz.common.logs import get_elapsed_ms, trace_events
from silobuzz.domain.memory import Bucket, Episode, Memory
from silobuzz.journal.database import Journal
from silobuzz.journal.queues import episodes, outbox, outbox_delivery, outbox_erasure
from silobuzz.journal.queues.outbox import DeliveryState, OutboxEntry
from silobuzz.journal.tables import silo_access
from silobuzz.services.ingest.memory_writer import MemoryWriter
from silobuzz.stores.protocol import MemoryStore, Outcome, Receipt, is_silo

log = structlog.get_logger()

_ATTEMPTS_MAX = 8
_RECHECK_SECONDS = 60
_DUPLICATE_CHECK_DELAY_SECONDS = 3
_ERASURES_PER_LISTING = 500


class StoreReplicator:
    def __init__(
        self,
        journal: Journal,
        memory_writer: MemoryWriter,
        health: HealthRegistry,
        trigger_failpoint: FailpointHook,
        store: MemoryStore,
    ) -> None:
        self._journal = journal
        self._memory_writer = memory_writer
        self._health = health
        self._trigger_failpoint = trigger_failpoint
        self._store = store
        self._purger = StorePurger(journal, memory_writer, store)
        self._policy = store.policy
        self._next_grant_check_at = 0.0
        self._last_channel = ""
        self._baselined_buckets: set[Bucket] = set()

    async def deliver_pending(self) -> bool:
        """Process one batch of the next channel, round-robin. Return False if none is pending."""
        if time.time() >= self._next_grant_check_at:
            await self._check_grants()
            return True
        if not (pending := await self._journal.read(self._load_pending)):
            return False
        first = pending[0]
        if first.to_erase:
            await self._purger.purge_next(pending)
        elif first.state is DeliveryState.RESENT:
            await self._delete_duplicates(first)
        elif first.attempts >= _ATTEMPTS_MAX:
            await self._mark_dead_letter(
                [first], f"the writer crashed on it {first.attempts} times"
            )
        else:
            batchable = itertools.takewhile(
                lambda entry: self._can_batch(first, entry), pending[1:]
            )
            await self._write_batch([first, *batchable])
        self._last_channel = first.channel
        return True

    def _load_pending(self, db: sqlite3.Connection) -> list[OutboxEntry]:
        name, after, now = self._policy.name, self._last_channel, time.time()
        pending = outbox_delivery.get_pending_entries(db, name, after, self._policy.batch_max, now)
        if pending and pending[0].to_erase and self._policy.is_listable:
            return outbox_delivery.get_pending_entries(db, name, after, _ERASURES_PER_LISTING, now)
        return pending

    async def _check_grants(self) -> None:
        try:
            warnings = await self._store.check_buckets(
                self._memory_writer.buckets.list_configured()
            )
        except StoreRefused as refusal:
            warnings = [str(refusal)]
        if warnings or self._next_grant_check_at:
            text = " ".join(warnings) or "Every bucket can be written to."
            self._health.report_status("grants", text, ok=not warnings)
        self._next_grant_check_at = time.time() + _RECHECK_SECONDS if warnings else math.inf

    async def _write_batch(self, batch: Sequence[OutboxEntry]) -> None:
        first = batch[0]
        try:
            # The last attempt may have succeeded, and only a shared store is idempotent.
            may_duplicate = first.state is DeliveryState.ATTEMPTING and not self._policy.is_shared
            if may_duplicate and await self._journal.write(self._reroute_entries, batch):
                return
            if may_duplicate and (found := await locate_entry(self._store, first)):
                await self._journal.write(
                    self._record_receipts, [first], [Receipt(Outcome.STORED, found[0])]
                )
                return
            await self._capture_baseline(first.bucket)
            if not (batch := await self._journal.write(self._begin_attempts, batch)):
                return
            self._trigger_failpoint("before the remote write")
            receipts = await self._send_batch(batch)
            self._trigger_failpoint("after the remote write")
        except Outage:
            await self._journal.write(outbox_delivery.reset_attempt_counts, batch)
            raise
        except StoreRefused as refusal:
            # One bad entry fails its whole batch, whose entries are then retried individually.
            await self._mark_dead_letter(batch if len(batch) == 1 else [], str(refusal))
        else:
            if may_duplicate and receipts[0].outcome is not Outcome.HELD:
                await self._journal.write(
                    outbox_delivery.mark_resent, first, time.time() + _DUPLICATE_CHECK_DELAY_SECONDS
                )
            else:
                await self._journal.write(self._record_receipts, batch, receipts)
            self._report_delivery(batch, receipts)

    async def _capture_baseline(self, bucket: Bucket) -> None:
        """Before a silo's first write, record the ids of its memories: none derives from ours."""
        store, route = self._store, self._memory_writer.route
        if not (is_silo(store) and route and route.sends_transcripts):
            return
        if bucket in self._baselined_buckets:
            return
        self._baselined_buckets.add(bucket)
        if await self._journal.read(silo_access.is_unwritten, store.policy.name, bucket):
            with contextlib.suppress(StoreRefused, Outage):  # Without it, more is withheld.
                remote_ids = await store.list_ids(bucket)
                await self._journal.write(silo_access.save_baseline, bucket, remote_ids)

    async def _delete_duplicates(self, entry: OutboxEntry) -> None:
        with contextlib.suppress(StoreRefused):
            if duplicates := (await locate_entry(self._store, entry))[1:]:
                await self._store.delete_memories(entry.bucket, duplicates)
        await self._journal.write(outbox_delivery.mark_delivered, entry, DeliveryState.DONE, None)

    def _begin_attempts(
        self, db: sqlite3.Connection, batch: Sequence[OutboxEntry]
    ) -> list[OutboxEntry]:
        return [] if self._reroute_entries(db, batch) else outbox_delivery.begin_attempts(db, batch)

    def _reroute_entries(self, db: sqlite3.Connection, batch: Sequence[OutboxEntry]) -> bool:
        """Requeue `batch` and return True if its route has changed since it was queued."""
        memory_writer, first, now = self._memory_writer, batch[0], time.time()
        if not memory_writer.route:
            return False
        audience = memory_writer.get_audience(db)
        if (
            memory_writer.route.allows_channel(first.channel, audience)
            and audience.get_bucket(first.channel) == first.bucket
            and (isinstance(first.content, Memory) or memory_writer.route.sends_transcripts)
        ):
            return False
        unerased = outbox_delivery.filter_unerased(db, batch)
        outbox_erasure.cancel_entries(db, unerased, now)
        for entry in unerased:
            if isinstance(entry.content, Episode):
                episodes.enqueue_turns(db, entry.content.turns, now)
            else:
                memory_writer.enqueue_for_store(db, [entry.content], now)
        return True

    async def _send_batch(self, batch: Sequence[OutboxEntry]) -> list[Receipt]:
        first = batch[0]
        if isinstance(first.content, Episode):
            assert is_silo(self._store)
            return [await self._store.write_transcript(first.bucket, first.content)]
        return await self._store.write_memories(
            first.bucket, [entry.content for entry in batch if isinstance(entry.content, Memory)]
        )

    def _record_receipts(
        self, db: sqlite3.Connection, batch: Sequence[OutboxEntry], receipts: Sequence[Receipt]
    ) -> None:
        for entry, receipt in zip(batch, receipts, strict=True):
            state = DeliveryState.HELD if receipt.outcome is Outcome.HELD else DeliveryState.DONE
            outbox_delivery.mark_delivered(db, entry, state, receipt.remote_id)

    def _report_delivery(self, batch: Sequence[OutboxEntry], receipts: Sequence[Receipt]) -> None:
        self._health.counts["copies_delivered"] += len(batch)
        for entry, receipt in zip(batch, receipts, strict=True):
            events = (memory.event for memory in outbox.extract_memories(entry.content))
            trace_events(
                "Delivered",
                events,
                channel=entry.channel,
                store=entry.store,
                ms=get_elapsed_ms(entry.queued_at),
            )
            if receipt.outcome is Outcome.HELD:
                log.warning(
                    "A write waits for the silo's owner to confirm it", channel=entry.channel
                )

    async def _mark_dead_letter(self, batch: Sequence[OutboxEntry], cause: str) -> None:
        for entry in batch:
            log.error("Set a write aside; see `silobuzz retry`", channel=entry.channel, cause=cause)
        await self._journal.write(outbox_delivery.mark_dead_letter, batch, cause)

    def _can_batch(self, first: OutboxEntry, other: OutboxEntry) -> bool:
        """Return False if either entry may be a duplicate, or may have caused a failure."""
        return other.bucket == first.bucket and all(
            (
                entry.state is DeliveryState.PENDING
                or (self._policy.is_shared and not entry.attempts)
            )
            and not entry.to_erase
            and isinstance(entry.content, Memory)
            for entry in (first, other)
        )
