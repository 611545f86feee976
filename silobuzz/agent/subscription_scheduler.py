"""Queues the posts of subscriptions. It runs only while the transport is connected."""

import time
from collections.abc import Collection

import attrs
import trio

from actors import Address
from silobuzz.agent.failpoints import FailpointHook
from silobuzz.agent.messages import RequestsQueued
from silobuzz.domain.ids import ChannelId
from silobuzz.journal.database import Journal
from silobuzz.journal.tables import subscriptions
from silobuzz.services.catchup import scheduling

_BACKLOG_TIMEOUT_SECONDS = 600
_BACKLOG_POLL_SECONDS = 0.1


@attrs.frozen
class SubscriptionScheduler:
    _journal: Journal
    _responder: Address[RequestsQueued]
    _trigger_failpoint: FailpointHook
    _lagging: Collection[ChannelId]
    """The channels whose gap is open. The transport updates it."""

    async def run(self, interval_seconds: float) -> None:
        journal = self._journal
        while True:
            if due := await journal.read(scheduling.list_due, time.time()):
                await self._wait_for_backlog(min(s.covered_through for s in due))
                self._trigger_failpoint("before the post is scheduled")
                subscribers = await journal.write(scheduling.queue_due_posts, time.time())
                self._responder.try_send(RequestsQueued(subscribers))
            if await journal.read_inline(subscriptions.list_retryable_posts, time.time()):
                subscribers = await journal.write(scheduling.requeue_failed_posts, time.time())
                self._responder.try_send(RequestsQueued(subscribers))
            await trio.sleep(interval_seconds)

    async def _wait_for_backlog(self, since: int) -> None:
        """Wait until the messages from `since` on are stored and labelled, as after an outage."""
        with trio.move_on_after(_BACKLOG_TIMEOUT_SECONDS):
            while True:
                is_lagging = bool(self._lagging)
                if not (is_lagging or await self._journal.read(scheduling.has_backlog, since)):
                    return
                await trio.sleep(_BACKLOG_POLL_SECONDS)
