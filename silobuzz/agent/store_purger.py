"""Deletes forgotten memories from a store, and records those that it cannot locate."""

import contextlib
import itertools
import sqlite3
import time
from collections.abc import Sequence

import attrs
import structlog

from silobuzz.common.errors import StoreRefused
from silobuzz.domain.memory import Bucket, Episode, Memory
from silobuzz.journal.database import Journal
from silobuzz.journal.queues import outbox, outbox_delivery, outbox_erasure
from silobuzz.journal.queues.outbox import DeliveryState, OutboxEntry
from silobuzz.services.ingest.memory_writer import MemoryWriter
from silobuzz.stores.protocol import MemoryStore, is_listable, is_silo

log = structlog.get_logger()

_SEARCH_ATTEMPTS_MAX = 12
"""A store may apply a write late. The delay doubles per search: over an hour in total."""


async def locate_entry(store: MemoryStore, entry: OutboxEntry) -> list[str]:
    if isinstance(entry.content, Episode):
        assert is_silo(store)
        return await store.locate_transcript(entry.bucket, entry.content)
    return await store.locate_memory(entry.bucket, entry.content)


class StorePurger:
    def __init__(self, journal: Journal, memory_writer: MemoryWriter, store: MemoryStore) -> None:
        self._journal = journal
        self._memory_writer = memory_writer
        self._store = store
        self._policy = store.policy

    async def purge_next(self, pending: Sequence[OutboxEntry]) -> None:
        """Erase the first of a channel's `pending` entries, and those that batch with it."""
        if (first := pending[0]).state is DeliveryState.SUSPECTED:
            await self._erase_suspected(
                [entry for entry in pending if entry.state is DeliveryState.SUSPECTED]
            )
        else:
            same_bucket = itertools.takewhile(
                lambda entry: entry.to_erase and entry.bucket == first.bucket, pending
            )
            await self._erase_known(list(same_bucket))

    async def _erase_suspected(self, batch: Sequence[OutboxEntry]) -> None:
        audience = await self._journal.read_inline(self._memory_writer.get_audience)
        channel_id = batch[0].channel
        bucket, channel = audience.get_bucket(channel_id), audience.channels.get(channel_id)
        # A search sends the event id, which may leave only if the channel's text may.
        may_search = (channel and channel.is_open) or audience.can_replicate(channel_id)
        locate_entries = self._locate_entries if may_search else self._locate_in_listing
        with contextlib.suppress(StoreRefused):
            if found := await locate_entries(bucket, batch):
                await self._store.delete_memories(bucket, found)
        await self._journal.write(outbox.delete_entries, batch)

    async def _erase_known(self, batch: Sequence[OutboxEntry]) -> None:
        batch = [entry for entry in batch if entry.remote_id] or batch[:1]
        known_ids = [entry.remote_id for entry in batch if entry.remote_id]
        try:
            found = await (
                self._locate_duplicates(batch) if known_ids else locate_entry(self._store, batch[0])
            )
            found = [remote_id for remote_id in dict.fromkeys(found) if remote_id not in known_ids]
            if known_ids or found:
                await self._store.delete_memories(batch[0].bucket, known_ids + found)
        except StoreRefused as refusal:
            log.warning("A store refused to delete", store=self._policy.name, cause=str(refusal))
            known_ids, found = [], []
        # A silo searches by event and kind, so the results may include an entry's siblings.
        has_deleted_siblings = bool(found) and (not known_ids or self._policy.locates_by_provenance)
        await self._journal.write(
            self._record_result, batch, bool(known_ids or found), has_deleted_siblings
        )

    async def _locate_duplicates(self, batch: Sequence[OutboxEntry]) -> list[str]:
        """Return the remote ids of `batch`, including duplicates that a restored journal sent."""
        if not self._policy.is_shared:
            with contextlib.suppress(StoreRefused):
                return await self._locate_entries(batch[0].bucket, batch)
        return []

    def _record_result(
        self,
        db: sqlite3.Connection,
        batch: Sequence[OutboxEntry],
        is_deleted: bool,
        has_deleted_siblings: bool,
    ) -> None:
        now = time.time()
        for entry in batch:
            if self._policy.is_shared and not is_deleted and not entry.remote_id:
                outbox.delete_entries(db, [entry])  # It applies writes synchronously.
            elif is_deleted and isinstance(entry.content, Memory):
                outbox.delete_entries(db, [entry])
                if has_deleted_siblings:
                    outbox_erasure.recheck_siblings(db, entry, now)
            elif (
                not is_deleted
                and entry.attempts < _SEARCH_ATTEMPTS_MAX
                and entry.state is not DeliveryState.HELD
            ):
                outbox_delivery.postpone_entry(db, entry, now + 2**entry.attempts)
            elif entry.state is DeliveryState.ATTEMPTING and not is_deleted:
                outbox.delete_entries(db, [entry])  # It never arrived.
            else:
                # Even a deleted transcript leaves what the silo distilled from it.
                log.warning(
                    "A forgotten memory may live on in a store",
                    store=entry.store,
                    channel=entry.channel,
                )
                outbox_erasure.mark_unerasable(db, entry)

    async def _locate_in_listing(self, bucket: Bucket, batch: Sequence[OutboxEntry]) -> list[str]:
        if not is_listable(self._store):
            return []
        memories = [m for entry in batch for m in outbox.extract_memories(entry.content)]
        return await self._store.locate_in_listing(bucket, memories)

    async def _locate_entries(self, bucket: Bucket, batch: Sequence[OutboxEntry]) -> list[str]:
        if is_listable(self._store):
            memories = [m for entry in batch for m in outbox.extract_memories(entry.content)]
            return await self._store.locate_memories(bucket, memories)
        entries_in_bucket = (attrs.evolve(entry, bucket=bucket) for entry in batch)
        return [
            remote_id
            for entry in entries_in_bucket
            for remote_id in await locate_entry(self._store, entry)
        ]
