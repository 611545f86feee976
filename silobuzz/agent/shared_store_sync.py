"""Synchronizes with a shared store what the outbox omits: tombstones, listings and names."""

import sqlite3
import time
from collections.abc import Sequence

from actors import Address, AddressGroup
from silobuzz.agent.messages import JournalChanged, OutboxEntriesQueued
from silobuzz.domain.ids import UserId
from silobuzz.domain.sync import ChannelListing, SyncBatch
from silobuzz.journal import erasure
from silobuzz.journal.database import Journal
from silobuzz.services.ingest.memory_writer import MemoryWriter
from silobuzz.services.lifecycle import shared_store
from silobuzz.stores.protocol import SharedStore


class SharedStoreSync:
    """Its state only avoids repeated scans. After a restart it scans everything."""

    def __init__(
        self,
        journal: Journal,
        memory_writer: MemoryWriter,
        store_writer: Address[OutboxEntriesQueued],
        workers: AddressGroup[JournalChanged],
        store: SharedStore,
        agent_id: UserId,
    ) -> None:
        self._journal = journal
        self._memory_writer = memory_writer
        self._store_writer = store_writer
        self._workers = workers
        self._store = store
        self._agent_id = agent_id
        self._pushed_tombstone_version: object = None
        self._listings: Sequence[ChannelListing] = ()
        self._scanned_seq = 0

    async def run_step(self) -> bool:
        """Run one exchange. Return False if neither side had changes."""
        epoch, cursor = await self._journal.read(shared_store.get_sync_position)
        sync_batch = await self._store.read_sync_batch(self._agent_id, cursor)
        if sync_batch.epoch != epoch:
            await self._journal.write(
                shared_store.reset_sync, self._store.policy.name, sync_batch.epoch
            )
            self._pushed_tombstone_version, self._scanned_seq = None, 0
            return True
        has_pushed = await self._push_tombstones()
        if sync_batch.tombstones:
            await self._journal.write(shared_store.apply_sync_batch, sync_batch, time.time())
            self._workers.try_send(JournalChanged())
        await self._publish_changes(sync_batch)
        has_queued = await self._enqueue_unsent()
        return has_pushed or has_queued or bool(sync_batch.tombstones)

    async def _push_tombstones(self) -> bool:
        version = await self._journal.read(erasure.get_tombstone_version)
        if version == self._pushed_tombstone_version:
            return False
        if not (tombstones := await self._journal.read(shared_store.list_unshared_tombstones)):
            self._pushed_tombstone_version = version
            return False
        await self._store.add_tombstones(tombstones)
        await self._journal.write(shared_store.mark_shared, tombstones)
        return True

    async def _publish_changes(self, sync_batch: SyncBatch) -> None:
        def build_own_listings(db: sqlite3.Connection) -> list[ChannelListing]:
            return shared_store.build_listings(db, self._memory_writer.get_audience(db), sync_batch)

        listings = await self._journal.read(build_own_listings)
        if listings != self._listings:  # A channel may now be open, so rescan its history.
            self._listings, self._scanned_seq = listings, 0
        changed = [
            listing
            for listing in listings
            if sync_batch.own_listings.get(listing.channel) != listing
        ]
        names = await self._journal.read(shared_store.get_changed_names, sync_batch)
        if changed or names:
            await self._store.publish_listings(self._agent_id, changed, names)

    async def _enqueue_unsent(self) -> bool:
        """Queue the next memories that the store lacks, and return whether there were any.

        The scan reads only the journal.
        """
        memory_writer = self._memory_writer
        while True:
            unsent, through_seq = await self._journal.read(
                shared_store.find_unsent, memory_writer, self._scanned_seq
            )
            if unsent:
                await self._journal.write(
                    shared_store.enqueue_unsent, memory_writer, unsent, time.time()
                )
                self._store_writer.try_send(OutboxEntriesQueued())
            is_at_end, self._scanned_seq = through_seq == self._scanned_seq, through_seq
            if unsent or is_at_end:
                return bool(unsent)
