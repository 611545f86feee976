"""Indexer: gives memories their vectors and kinds, behind intake and questions."""

from typing import assert_never

import attrs
import trio

from actors import Address, Inbox
from silobuzz.agent.embedder_pool import EmbedderPool
from silobuzz.agent.failpoints import FailpointHook
from silobuzz.agent.messages import (
    IndexerMessage,
    IntakeProgressed,
    JournalChanged,
    MemoriesAdded,
    MemoriesLabelled,
    OutboxEntriesQueued,
)
from silobuzz.agent.priority_gate import PriorityGate
from silobuzz.agent.worker_loop import wait_for_work, wait_until_idle
from silobuzz.common.errors import OperatorError, Outage
from silobuzz.common.health import HealthRegistry
from silobuzz.journal.database import Journal
from silobuzz.journal.tables import encodings
from silobuzz.search.engine import SearchEngine, get_encoder_name
from silobuzz.services.ingest.indexing import MemoryIndexer

_FETCH_RETRY_SECONDS = 600


@attrs.frozen(kw_only=True)
class Indexer:
    _memory_indexer: MemoryIndexer
    _search: SearchEngine
    _embedding_model: str | None
    _embedders: EmbedderPool
    _journal: Journal
    _health: HealthRegistry
    _priority_gate: PriorityGate
    _trigger_failpoint: FailpointHook
    _distiller: Address[MemoriesLabelled]
    _store_writer: Address[OutboxEntriesQueued]

    async def run(self, inbox: Inbox[IndexerMessage]) -> None:
        await wait_until_idle(inbox, self._journal, self._priority_gate)
        await self._journal.read(self._search.preload_index)
        self._health.report_status("search", "Searching by keyword and by meaning.")
        async with trio.open_nursery() as nursery:
            # A model that has been used before loads from disk, so its vectors are retained.
            stored_name = await self._journal.read(encodings.get_encoder_name)
            if stored_name != get_encoder_name(self._embedding_model):
                await self._memory_indexer.claim_encodings(None)
            if self._embedding_model:
                nursery.start_soon(self._load_embedding_model, self._embedding_model)
            while True:
                async with self._priority_gate.acquire_inference_slot():
                    await self._priority_gate.yield_to_foreground()
                    self._trigger_failpoint("before the indexing")
                    has_indexed = await self._memory_indexer.index_batch(is_background=True)
                    await self._priority_gate.yield_to_foreground()
                    has_indexed |= await self._memory_indexer.upgrade_terms()
                self._trigger_failpoint("after the indexing")
                # Sent even if a question has done the work instead.
                self._distiller.try_send(MemoriesLabelled())
                self._store_writer.try_send(OutboxEntriesQueued())
                if not has_indexed:
                    await wait_for_work(inbox, _needs_scan)
                if not has_indexed or inbox.receive_all_nowait():
                    await wait_until_idle(inbox, self._journal, self._priority_gate)

    async def _load_embedding_model(self, name: str) -> None:
        """Retry until the model `name` loads. The built-in encoder works alone meanwhile."""
        while self._search.extra_embedder is None:
            try:
                embedder = await self._embedders.get_embedder(name)
            except (Outage, OperatorError) as failure:
                status = f"Searching without EMBEDDING_MODEL: {failure}"
                self._health.report_status("search", status, ok=False)
                await self._memory_indexer.claim_encodings(None)
                await trio.sleep(_FETCH_RETRY_SECONDS)
            else:
                self._search.extra_embedder = embedder
        await self._memory_indexer.claim_encodings(name)
        self._health.report_status(
            "search", f"Searching by keyword and by meaning, also with {name}."
        )


def _needs_scan(message: IndexerMessage) -> bool:
    match message:
        case MemoriesAdded() | JournalChanged():
            return True
        case IntakeProgressed():
            return False
        case _:
            assert_never(message)
