"""Housekeeper: detects other processes' commits, and runs periodic maintenance."""

import time
from collections.abc import Callable
from typing import Never

import attrs
import structlog
import trio

from actors import Address, AddressGroup, Inbox
from silobuzz.agent.messages import EventsRecorded, JournalChanged, SegmenterMessage
from silobuzz.common.errors import OperatorError
from silobuzz.common.health import HealthRegistry
from silobuzz.domain.ids import ChannelId
from silobuzz.journal import deletion_log, memory_cache
from silobuzz.journal.database import Journal
from silobuzz.journal.queues import requests
from silobuzz.journal.queues.inbox import InboxQueue
from silobuzz.journal.tables import caller_usage, channels, feedback
from silobuzz.services.answers.recall import RecallService
from silobuzz.services.lifecycle import retention, text_upgrade

log = structlog.get_logger()

_DATA_VERSION_POLL_SECONDS = 0.5
_DELETION_LOG_POLL_SECONDS = 1
_TEXT_UPGRADE_POLL_SECONDS = 0.5
_PRECOMPUTE_INTERVAL_SECONDS = 2
_MAINTENANCE_INTERVAL_SECONDS = 3600


@attrs.frozen(kw_only=True)
class Housekeeper:
    _journal: Journal
    _health: HealthRegistry
    _get_segmenter: Callable[[ChannelId], Address[SegmenterMessage]]
    _workers: AddressGroup[JournalChanged]
    _recall_service: RecallService
    _retention_days: int | None

    async def run(self, _: Inbox[Never]) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._prune_requests)
            nursery.start_soon(self._sync_deletion_log)
            nursery.start_soon(self._upgrade_texts)
            nursery.start_soon(self._precompute_values)
            if self._retention_days:
                nursery.start_soon(self._expire_memories, self._retention_days)
            await self._watch_other_processes()

    async def _watch_other_processes(self) -> None:
        journal = self._journal
        seen_version = None
        while True:
            if (version := await journal.get_data_version()) != seen_version:
                seen_version = version
                for channel in await journal.read(channels.list_pending_channels):
                    self._get_segmenter(channel).try_send(EventsRecorded(InboxQueue.LIVE))
                self._workers.try_send(JournalChanged())
            await trio.sleep(_DATA_VERSION_POLL_SECONDS)

    async def _precompute_values(self) -> None:
        """Spare the next digest or list of topics the parsing of each new message."""
        while True:
            await self._journal.read(memory_cache.precompute_values, time.time())
            await trio.sleep(_PRECOMPUTE_INTERVAL_SECONDS)

    async def _prune_requests(self) -> None:
        while True:
            now = time.time()
            await self._journal.write(requests.prune_requests, now)
            await self._journal.write(caller_usage.prune_usage, now)
            if await self._journal.write(feedback.prune_feedback, now):
                self._workers.try_send(JournalChanged())
            await trio.sleep(_MAINTENANCE_INTERVAL_SECONDS)

    async def _sync_deletion_log(self) -> None:
        journal, health_registry = self._journal, self._health
        synced_fingerprint = None
        while True:
            if (
                fingerprint := await journal.read_inline(deletion_log.get_fingerprint)
            ) != synced_fingerprint:
                try:
                    await deletion_log.sync_file(journal)
                except OperatorError as failure:
                    health_registry.report_status("ledger", str(failure), ok=False)
                else:
                    synced_fingerprint = fingerprint
                    health_registry.statuses.pop("ledger", None)
            await trio.sleep(_DELETION_LOG_POLL_SECONDS)

    async def _upgrade_texts(self) -> None:
        journal, memory_writer = self._journal, self._recall_service.memory_writer
        await journal.write(text_upgrade.start_if_outdated, time.time())
        while await journal.read_inline(text_upgrade.is_pending):
            is_complete = await text_upgrade.upgrade_texts(journal, memory_writer)
            self._workers.try_send(JournalChanged())
            if not is_complete:
                await trio.sleep(_TEXT_UPGRADE_POLL_SECONDS)

    async def _expire_memories(self, days: int) -> None:
        wait_seconds = 1  # Short at first, while old history may still be arriving.
        while True:
            if expired_count := await retention.expire_memories(
                self._recall_service, days, time.time()
            ):
                log.info("Expired old talk", count=expired_count, days=days)
                self._workers.try_send(JournalChanged())
            await trio.sleep(wait_seconds)
            wait_seconds = min(2 * wait_seconds, _MAINTENANCE_INTERVAL_SECONDS)
