"""Reads from the remote store, and applies the audience rule and tombstones to its results."""

import sqlite3
import sys
import time
from collections.abc import Awaitable, Callable, Container, Sequence

import attrs

from silobuzz.common.circuit_breaker import CircuitBreaker
from silobuzz.common.text import sanitize_text
from silobuzz.domain.audience import InBucket, InChannel, Member, Readers, get_bucket_channel
from silobuzz.domain.filters import NO_FILTER, MemoryFilter
from silobuzz.domain.ids import ChannelId, is_hex_id
from silobuzz.domain.memory import Bucket, Memory, MemoryId, get_memory_id
from silobuzz.journal import erasure
from silobuzz.journal.database import Journal
from silobuzz.journal.queues import outbox, outbox_erasure
from silobuzz.journal.tables import amendments, channels, rows, silo_access
from silobuzz.journal.tables.silo_access import Restriction
from silobuzz.nlp.text.secrets import mask_secrets
from silobuzz.search.offered import OfferedMemory
from silobuzz.services.answers import remote_citations
from silobuzz.services.ingest.memory_writer import MemoryWriter
from silobuzz.services.lifecycle import shared_store
from silobuzz.stores.protocol import MemoryStore, Silo, StoredMemory, is_shared, is_silo

_RECENT_LIMIT = 20
_RECALL_SECONDS = 2
_PROSE_SECONDS = 8


@attrs.frozen
class StoreAccess:
    """The part of the store that a set of readers may read."""

    bucket: Bucket
    readable: frozenset[ChannelId]
    restriction: Restriction | None

    @property
    def is_unrestricted(self) -> bool:
        """Whether the whole silo is readable, including memories that have no channel."""
        return self.restriction is None


@attrs.frozen
class RemoteResult:
    """The store's results, excluding those that are unreadable or already in the journal."""

    bucket: Bucket
    stored: Sequence[StoredMemory]

    def list_offered(self, readable: Container[ChannelId]) -> list[OfferedMemory]:
        return _convert_readable(self.stored, readable)


class RemoteReader:
    def __init__(self, store: MemoryStore, journal: Journal, memory_writer: MemoryWriter) -> None:
        self._store = store
        self._journal = journal
        self._memory_writer = memory_writer
        self._limit = store.policy.candidate_limit
        self._recall_breaker = CircuitBreaker(store.policy.name, _RECALL_SECONDS)
        self._prose_breaker = CircuitBreaker(store.policy.name, _PROSE_SECONDS)

    async def recall_memories(
        self, readers: Readers, query: str, memory_filter: MemoryFilter = NO_FILTER
    ) -> RemoteResult | None:
        """Only a shared store applies `memory_filter`, so the caller must apply it too."""

        async def search_store(bucket: Bucket) -> list[StoredMemory]:
            if is_shared(store := self._store):
                return await store.search_memories(bucket, query, self._limit, memory_filter)
            return await store.search_memories(bucket, query, self._limit)

        return await self._fetch_memories(readers, search_store)

    async def list_recent(self, readers: Readers) -> RemoteResult | None:
        return await self._fetch_memories(
            readers, lambda bucket: self._store.list_recent(bucket, _RECENT_LIMIT)
        )

    async def ask_silo(self, readers: Readers, question: str) -> str | None:
        return await self._fetch_prose(
            readers, lambda silo, bucket: silo.ask_question(bucket, question)
        )

    async def get_overview(self, readers: Readers) -> str | None:
        return await self._fetch_prose(readers, lambda silo, bucket: silo.get_overview(bucket))

    async def record_shown(self, result: RemoteResult, shown: Sequence[Memory]) -> None:
        """Record the remote ids of `shown`, so that `!forget` can erase them by id."""
        if stored := [item for item in result.stored if item.memory in shown]:
            await self._journal.write(self._track_memories, result.bucket, stored)

    async def resolve_remote_id(self, channel: ChannelId, remote_id: str) -> MemoryId | None:
        """Find `remote_id` in the listing of `channel`'s silo, and record the copy for `!forget`.

        No text or id is sent. Raises `Outage` or `StoreRefused`.
        """
        audience = await self._journal.read(self._memory_writer.get_audience)
        bucket = audience.get_bucket(channel)
        for stored in await self._store.list_recent(bucket, sys.maxsize):
            if stored.remote_id == remote_id:
                memory = self._sanitize_memory(stored, bucket, audience.channels)
                if memory.channel in audience.get_readable_channels(InChannel(channel)):
                    sanitized = attrs.evolve(stored, memory=memory)
                    await self._journal.write(self._track_memories, bucket, [sanitized])
                    return memory.id
        return None

    async def _fetch_memories(
        self, readers: Readers, fetch: Callable[[Bucket], Awaitable[list[StoredMemory]]]
    ) -> RemoteResult | None:
        if not (access := await self._journal.read(self._get_access, readers)):
            return None
        if not (stored := await self._recall_breaker.try_call(lambda: fetch(access.bucket))):
            return None
        # A context turn passes the same checks as a result.
        turns = {turn.remote_id: turn for item in stored for turn in item.context}
        result_ids = {item.remote_id for item in stored}
        checked = [*stored, *(turn for id_, turn in turns.items() if id_ not in result_ids)]
        visible, forgotten = await self._journal.read(self._partition_memories, access, checked)
        if is_shared(self._store):  # Its rows are deleted by tombstones.
            visible = await self._resolve_locations(visible, self._store.workspace, access.bucket)
        elif forgotten:
            await self._journal.write(self._erase_memories, access.bucket, forgotten)
        by_id = {item.remote_id: item for item in visible}
        results = [
            attrs.evolve(
                item,
                context=tuple(by_id[t.remote_id] for t in item.context if t.remote_id in by_id),
            )
            for item in visible
            if item.remote_id in result_ids
        ]
        return RemoteResult(access.bucket, results)

    async def _resolve_locations(
        self, visible: Sequence[StoredMemory], workspace: str, bucket: Bucket
    ) -> list[StoredMemory]:
        """Import the authors' names, and make other agents' memories citable in `workspace`."""
        names = remote_citations.collect_author_names(visible)
        if names := await self._journal.read(shared_store.filter_unprofiled_names, names):
            await self._journal.write(shared_store.import_names, names)
        return remote_citations.build_citable_memories(
            visible, workspace, get_bucket_channel(bucket)
        )

    async def _fetch_prose(
        self, readers: Readers, compose: Callable[[Silo, Bucket], Awaitable[str]]
    ) -> str | None:
        silo = self._store
        if not is_silo(silo):
            return None
        access = await self._journal.read(self._get_access, readers)
        if not access or not access.is_unrestricted:
            return None
        prose = await self._prose_breaker.try_call(lambda: compose(silo, access.bucket))
        return prose and mask_secrets(sanitize_text(prose))

    def _get_access(self, db: sqlite3.Connection, readers: Readers) -> StoreAccess | None:
        """Return the access of `readers`, or None if their question may not go to the store."""
        audience = self._memory_writer.get_audience(db)
        is_own_database = self._store.policy.is_shared
        match readers:
            case InChannel(channel) | Member(named=str(channel)) if not (
                is_own_database or audience.can_replicate(channel)
            ):
                return None
            case InChannel(channel):
                bucket = audience.get_bucket(channel)
            case Member(bucket=bucket) | InBucket(bucket):
                pass
            case _:
                bucket = audience.buckets.default
        readable = audience.get_readable_channels(readers)
        restriction = silo_access.get_restriction(
            db, audience, self._store.policy.name, bucket, readable
        )
        return StoreAccess(bucket, readable, restriction)

    def _partition_memories(
        self, db: sqlite3.Connection, access: StoreAccess, stored: Sequence[StoredMemory]
    ) -> tuple[list[StoredMemory], list[StoredMemory]]:
        """Return the visible memories in `stored`, and the forgotten ones among them."""
        unaffected: set[str] = set()
        if access.restriction is Restriction.FORGOTTEN_DATA:
            remote_ids = (item.remote_id for item in stored)
            unaffected = silo_access.find_unaffected(
                db, self._store.policy.name, access.bucket, remote_ids
            )
        attributable = [
            item
            for item in stored
            if item.memory.channel or access.is_unrestricted or item.remote_id in unaffected
        ]
        known_channels = channels.get_channels(db)
        sanitized = [
            attrs.evolve(item, memory=self._sanitize_memory(item, access.bucket, known_channels))
            for item in attributable
        ]
        undeleted = amendments.filter_undeleted(db, [item.memory for item in sanitized])
        allowed_ids = {memory.id for memory in erasure.filter_allowed_memories(db, undeleted)}
        # The journal's copy of a message is the one that follows its edits.
        local_ids = {
            memory.id
            for memory in rows.load_memories(
                db, (id_ for item in sanitized for id_ in _list_own_ids(item.memory))
            )
        }
        visible = [
            item
            for item in sanitized
            if item.memory.id in allowed_ids
            and item.memory.channel in access.readable
            and local_ids.isdisjoint(_list_own_ids(item.memory))
        ]
        return visible, [item for item in sanitized if item.memory.id not in allowed_ids]

    def _sanitize_memory(
        self, stored: StoredMemory, bucket: Bucket, known_channels: Container[ChannelId]
    ) -> Memory:
        memory = stored.memory
        # A shared store returns only open channels. An unknown one is visible to the bucket.
        has_channel = memory.channel in known_channels if stored.location else memory.channel
        event = memory.event if is_hex_id(memory.event or "") else None
        return attrs.evolve(
            memory,
            text=mask_secrets(sanitize_text(memory.text)),
            channel=memory.channel if has_channel else get_bucket_channel(bucket),
            event=event,
            credit=memory.credit or ("" if event else f"from {self._store.policy.name}"),
        )

    def _track_memories(
        self, db: sqlite3.Connection, bucket: Bucket, stored: Sequence[StoredMemory]
    ) -> None:
        for item in stored:
            outbox.enqueue_content(
                db,
                self._store.policy.name,
                bucket,
                item.memory,
                time.time(),
                found_at=item.remote_id,
            )

    def _erase_memories(
        self, db: sqlite3.Connection, bucket: Bucket, stored: Sequence[StoredMemory]
    ) -> None:
        self._track_memories(db, bucket, stored)
        outbox_erasure.withdraw_entries(db, [item.memory.id for item in stored], time.time())


def _convert_readable(
    stored: Sequence[StoredMemory], readable: Container[ChannelId], *, has_context: bool = True
) -> list[OfferedMemory]:
    """The `context` of a context turn has not been checked, and is dropped."""
    return [
        OfferedMemory(
            item.memory,
            tuple(
                _convert_readable(item.context if has_context else (), readable, has_context=False)
            ),
            item.encoding,
            item.seq,
            item.source_channel,
        )
        for item in stored
        if item.memory.channel in readable
    ]


def _list_own_ids(memory: Memory) -> list[MemoryId]:
    return [memory.id, get_memory_id(memory.event)] if memory.event else [memory.id]
