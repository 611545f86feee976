"""StoreWriter: delivers writes and purges to the store, and scrubs the journal's own files."""

import functools
from collections.abc import Awaitable, Callable
from typing import assert_never

import attrs
import trio

from actors import Address, AddressGroup, Inbox, Mailbox
from silobuzz.agent.failpoints import FailpointHook
from silobuzz.agent.messages import (
    ConnectionMessage,
    JournalChanged,
    NodeStatusChanged,
    OutboxEntriesQueued,
    StoreWriterMessage,
)
from silobuzz.agent.priority_gate import PriorityGate
from silobuzz.agent.shared_store_sync import SharedStoreSync
from silobuzz.agent.store_replicator import StoreReplicator
from silobuzz.agent.worker_loop import WorkerLoop, wait_for_work
from silobuzz.common.health import HealthRegistry
from silobuzz.domain.ids import UserId
from silobuzz.journal.database import Journal
from silobuzz.services.ingest.memory_writer import MemoryWriter
from silobuzz.services.lifecycle.scrubber import scrub_files
from silobuzz.stores.protocol import MemoryStore, SharedStore, is_shared

_POLL_SECONDS = 0.5


@attrs.frozen(kw_only=True)
class StoreWriter:
    """The replicator and the scrubber are separate tasks, so a store's outage delays no scrub."""

    _store: MemoryStore | None
    """None if memory lives in the journal alone."""
    _agent_id: UserId
    _journal: Journal
    _memory_writer: MemoryWriter
    _health: HealthRegistry
    _worker_loop: WorkerLoop
    _priority_gate: PriorityGate
    _trigger_failpoint: FailpointHook
    _connection: Address[ConnectionMessage]
    _workers: AddressGroup[JournalChanged]
    _own_address: Address[StoreWriterMessage]

    async def run(self, inbox: Inbox[StoreWriterMessage]) -> None:
        replicator = Mailbox[StoreWriterMessage](8)
        scrubber = Mailbox[JournalChanged](1)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._run_scrubber, scrubber.inbox)
            if self._store:
                nursery.start_soon(self._run_replicator, replicator.inbox, self._store)
            if self._store and is_shared(self._store):
                self._start_sync(nursery, self._store)
            while True:
                for message in dict.fromkeys(await inbox.receive_all()):
                    match message:
                        case OutboxEntriesQueued() | NodeStatusChanged():
                            replicator.address.try_send(message)
                        case JournalChanged():
                            replicator.address.try_send(message)
                            scrubber.address.try_send(message)
                        case _:
                            assert_never(message)

    async def _run_replicator(self, inbox: Inbox[StoreWriterMessage], store: MemoryStore) -> None:
        replicator = StoreReplicator(
            self._journal, self._memory_writer, self._health, self._trigger_failpoint, store
        )
        await self._worker_loop.run(
            inbox, _needs_scan, replicator.deliver_pending, "store", store.policy.name
        )

    def _start_sync(self, nursery: trio.Nursery, store: SharedStore) -> None:
        sync = SharedStoreSync(
            self._journal,
            self._memory_writer,
            self._own_address,
            self._workers,
            store,
            self._agent_id,
        )
        store_name = store.policy.name
        nursery.start_soon(self._poll_store, sync.run_step, "sharing", store_name)
        embed_rows = functools.partial(self._worker_loop.run_inference, store.embed_pending_rows)
        nursery.start_soon(self._poll_store, embed_rows, "shared vectors", store_name)

    async def _poll_store(
        self, run_step: Callable[[], Awaitable[bool]], component: str, store_name: str
    ) -> None:
        """Call `run_step` on a timer, for work created by other agents, which send no message."""
        ticks = Mailbox[None](1)

        async def run_step_and_report() -> bool:
            has_more = await run_step()
            # An outage may end with no pending work, which `WorkerLoop` would not report.
            self._health.report_status(component, f"Using {store_name}.")
            return has_more

        async with trio.open_nursery() as nursery:
            nursery.start_soon(
                self._worker_loop.run,
                ticks.inbox,
                lambda _: True,
                run_step_and_report,
                component,
                store_name,
            )
            while True:
                await trio.sleep(_POLL_SECONDS)
                ticks.address.try_send(None)

    async def _run_scrubber(self, inbox: Inbox[JournalChanged]) -> None:
        # The previous run may have crashed between a commit and its message.
        self._connection.try_send(JournalChanged())
        while True:
            await self._journal.finish_erasures(self._priority_gate.yield_to_foreground)
            if await scrub_files(self._journal):
                self._workers.try_send(JournalChanged())
            else:
                await wait_for_work(inbox, lambda _: True)


def _needs_scan(message: StoreWriterMessage) -> bool:
    return message != NodeStatusChanged(is_healthy=False)
