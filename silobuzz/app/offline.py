"""Serving and indexing a journal with no transport, key or account, as after an import."""

import contextlib
import time
from collections.abc import AsyncIterator, Callable
from typing import Any

import attrs

from actors import Address, ChildSpec, CrashReport, Mailbox, Supervisor
from silobuzz.agent.messages import SegmenterMessage
from silobuzz.app.core_actors import CoreActors, report_actor_crash
from silobuzz.app.dependencies import open_services
from silobuzz.app.supervision_tree import RuntimeOptions
from silobuzz.domain.ids import ChannelId, UserId
from silobuzz.journal import deletion_log
from silobuzz.journal.database import Journal
from silobuzz.journal.queues import episodes
from silobuzz.journal.tables import console_credentials, encodings
from silobuzz.services.lifecycle import retention
from silobuzz.settings.model import Settings
from silobuzz.transports.rendering import MarkdownRenderer

_NO_AGENT = UserId("0" * 64)
_INDEXING_BATCH_SIZE = 64


@attrs.frozen
class OfflineConsole:
    root: Supervisor
    journal: Journal


@contextlib.asynccontextmanager
async def open_offline_console(settings: Settings, port: int) -> AsyncIterator[OfflineConsole]:
    """Yield a tree that serves on loopback. The caller holds `CONSOLE_LOCK`, and runs `root`.

    Pending events, requests and writes to a remote store are left to the agent. No membership is
    confirmed, so only the operator can read a journal that has joined channels.
    """
    settings = attrs.evolve(settings, silobuzz_public_url=None)
    async with _open_core_actors(settings) as core:
        await core.journal.write(console_credentials.set_origin, None)
        unread_mailbox = Mailbox[SegmenterMessage](1)

        def get_segmenter(_: ChannelId) -> Address[SegmenterMessage]:
            return unread_mailbox.address

        def report_crash(crash: CrashReport) -> None:
            report_actor_crash(core.health, crash, is_connection=False)

        children: list[ChildSpec[Any]] = [
            *core.build_background_specs(None, _NO_AGENT),
            core.build_housekeeper_spec(get_segmenter),
            core.build_server_spec(
                ("127.0.0.1", port),
                agent_id=_NO_AGENT,
                agent_handle=settings.handles[0],
                renderer=MarkdownRenderer(),
                get_tree_status=lambda: root.get_status(),
                get_segmenter=get_segmenter,
            ),
        ]
        root: Supervisor = Supervisor("root", children, RuntimeOptions().policy, report_crash)
        yield OfflineConsole(root, core.journal)


@attrs.frozen
class OfflineIndexer:
    """The agent's background work, as steps that each commit. Safe to cancel anywhere."""

    _core: CoreActors

    async def count_pending(self) -> int:
        return await self._core.journal.read(encodings.count_pending)

    async def index_memories(
        self, report_progress: Callable[[int], None], should_stop: Callable[[], bool]
    ) -> None:
        """Empty the encoding queue, on several cores."""
        indexer = self._core.services.indexer
        while not should_stop() and await indexer.index_batch(_INDEXING_BATCH_SIZE):
            report_progress(_INDEXING_BATCH_SIZE)

    async def count_episodes(self) -> int:
        return await self._core.journal.read(episodes.count_pending)

    async def distill_episodes(
        self, report_progress: Callable[[int], None], should_stop: Callable[[], bool]
    ) -> None:
        """A language model may take days over an archive, so its episodes are left to the agent."""
        if self._core.services.distilling_model:
            return
        worker, counts = self._core.build_distill_worker(), self._core.health.counts
        while not should_stop() and await worker.distill_pending():
            report_progress(counts.pop("episodes_distilled", 0))

    async def finish_indexing(self, should_stop: Callable[[], bool]) -> int:
        """Index what is left and apply retention. Return the number of expired memories."""
        services, days = self._core.services, self._core.settings.retention_days
        while not should_stop() and await services.indexer.upgrade_terms():
            pass
        await self.index_memories(lambda _: None, should_stop)  # The new statements.
        if should_stop() or not days:
            return 0
        return await retention.expire_memories(services.recall_service, days, time.time())


@contextlib.asynccontextmanager
async def open_offline_indexer(settings: Settings) -> AsyncIterator[OfflineIndexer]:
    async with _open_core_actors(settings) as core:
        if name := settings.embedding_model:
            search = core.services.recall_service.search
            search.extra_embedder = await core.shared.embedders.get_embedder(name)
        await core.services.indexer.claim_encodings(name)
        yield OfflineIndexer(core)


@contextlib.asynccontextmanager
async def _open_core_actors(settings: Settings) -> AsyncIterator[CoreActors]:
    options = RuntimeOptions()
    async with open_services(settings, options.shared) as services:
        journal = services.recall_service.journal
        await deletion_log.apply_deletions(journal, deletion_log.read_from_file(journal.path))
        yield CoreActors(settings, services, options.shared, options.trigger_failpoint)
