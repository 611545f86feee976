"""One journal's view of the shared database."""

import contextlib
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from typing import TYPE_CHECKING

import attrs
import trio

from silobuzz.common.errors import OperatorError, Outage
from silobuzz.domain.filters import NO_FILTER, MemoryFilter
from silobuzz.domain.ids import UserId
from silobuzz.domain.memory import Bucket, Memory
from silobuzz.domain.sync import ChannelListing, SyncBatch, Tombstone
from silobuzz.stores.postgres import mutations, queries, sync, vectors
from silobuzz.stores.postgres.database import Database
from silobuzz.stores.postgres.migrations import DatabaseUnusable
from silobuzz.stores.postgres.policy import POSTGRES_POLICY
from silobuzz.stores.protocol import Outcome, Receipt, StoredMemory

if TYPE_CHECKING:
    from silobuzz.models.message_encoder import MessageEncoder

_STARTUP_TIMEOUT_SECONDS = 5


@attrs.frozen
class PostgresStore:
    _database: Database
    workspace: str
    _journal_id: str
    _get_encoder: Callable[[], MessageEncoder | None]
    """May block."""
    policy = POSTGRES_POLICY

    async def check_buckets(self, buckets: Sequence[Bucket]) -> list[str]:
        return await self._database.read(lambda _: [])

    async def write_memories(self, bucket: Bucket, memories: Sequence[Memory]) -> list[Receipt]:
        rows = await trio.to_thread.run_sync(mutations.serialize_memories, memories)
        await self._database.write(
            mutations.upsert_memories, bucket, self.workspace, self._journal_id, rows
        )
        return [Receipt(Outcome.STORED, mutations.get_remote_id(memory)) for memory in memories]

    async def locate_memory(self, bucket: Bucket, memory: Memory) -> list[str]:
        return await self._database.read(queries.get_remote_ids, bucket, memory.id)

    async def search_memories(
        self, bucket: Bucket, query: str, limit: int, memory_filter: MemoryFilter = NO_FILTER
    ) -> list[StoredMemory]:
        if not (parsed := queries.parse_query(query, memory_filter)):
            return []
        return await self._database.read(
            lambda db: queries.find_candidates(
                db, bucket, self._journal_id, parsed, self._get_encoder(), limit
            )
        )

    async def list_recent(self, bucket: Bucket, limit: int) -> list[StoredMemory]:
        return await self._database.read(queries.list_newest, bucket, self._journal_id, limit)

    async def delete_memories(self, bucket: Bucket, remote_ids: Sequence[str]) -> None:
        await self._database.write(mutations.delete_memories, bucket, remote_ids)

    async def read_sync_batch(self, agent: UserId, after: int) -> SyncBatch:
        return await self._database.read(sync.read_sync_batch, self.workspace, agent, after)

    async def publish_listings(
        self, agent: UserId, listings: Sequence[ChannelListing], names: Mapping[UserId, str]
    ) -> None:
        await self._database.write(sync.publish_listings, self.workspace, agent, listings, names)

    async def add_tombstones(self, tombstones: Sequence[Tombstone]) -> None:
        await self._database.write(mutations.add_tombstones, tombstones)

    async def embed_pending_rows(self) -> bool:
        encoder = await trio.to_thread.run_sync(self._get_encoder)
        if not encoder or not (pending := await self._database.read(vectors.get_pending_rows)):
            return False
        rows = await trio.to_thread.run_sync(vectors.encode_rows, encoder, pending)
        await self._database.write(vectors.save_encodings, encoder.name, rows)
        return True


@contextlib.asynccontextmanager
async def open_postgres(
    url: str,
    *,
    workspace: str,
    journal: str,
    embedding_model: str,
    get_encoder: Callable[[], MessageEncoder | None],
) -> AsyncIterator[PostgresStore]:
    """Raise `OperatorError` for an incompatible database. One that is down is checked later."""
    with Database(url, embedding_model) as database:
        store = PostgresStore(database, workspace, journal, get_encoder)
        with trio.move_on_after(_STARTUP_TIMEOUT_SECONDS), contextlib.suppress(Outage):
            try:
                await store.check_buckets([])
            except DatabaseUnusable as error:
                raise OperatorError(str(error)) from None
        yield store
