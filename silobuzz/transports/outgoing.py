"""What every transport's publisher does: order replies, check their audience, record the result."""

import sqlite3
from collections.abc import Collection

import attrs
import structlog

from silobuzz.agent.connection import ConnectionDependencies
from silobuzz.agent.messages import JournalChanged, RequestsQueued
from silobuzz.common.logs import get_elapsed_ms
from silobuzz.domain.audience import InChannel
from silobuzz.domain.ids import ChannelId, MessageId
from silobuzz.domain.memory import MemoryId
from silobuzz.journal import erasure
from silobuzz.journal.queues import replies
from silobuzz.journal.queues.replies import PendingReply, Retraction
from silobuzz.journal.queues.requests import Request
from silobuzz.nlp.intent.commands import CommandName

log = structlog.get_logger()


class OutgoingQueue:
    def __init__(self, dependencies: ConnectionDependencies) -> None:
        self._dependencies = dependencies
        self._last_asker = ""

    async def get_next_item(
        self, paused: Collection[ChannelId]
    ) -> PendingReply | Retraction | None:
        """Return the next reply outside `paused`, or else the next retraction.

        A reply to a channel that the agent has left is dropped. One that quotes what its readers
        may no longer read is withdrawn, and is returned without its payload.
        """
        journal = self._dependencies.journal
        while True:
            item, readable = await journal.read_inline(self._load_next_item, tuple(paused))
            if not isinstance(item, PendingReply):
                return item
            if item.request.channel not in readable:
                await journal.write(replies.complete_request, item.request.id)
                self.finish_turn(item.request)
            elif item.payload and not item.quoted_channels <= readable:
                await journal.write(replies.withdraw_replies, [item.request.id])
            else:
                return item

    def finish_turn(self, request: Request) -> None:
        """Give the next turn to another asker. Call after each attempt to answer `request`."""
        if request.command.name is CommandName.CONSOLE:
            self._dependencies.workers.try_send(JournalChanged())  # Its link must be scrubbed.
        self._last_asker = request.asker

    async def requeue_request(self, request: Request) -> None:
        """Have `request` answered again. Its withdrawn reply must be known to be unpublished."""
        await self._dependencies.journal.write(replies.requeue_request, request.id)
        self._dependencies.responder.try_send(RequestsQueued(frozenset({request.asker})))

    def report_answer(self, request: Request) -> None:
        self._dependencies.health.counts["answers_sent"] += 1
        log.info(
            "Answered", verb=request.command.name.value, ms=get_elapsed_ms(request.received_at)
        )

    def _load_next_item(
        self, db: sqlite3.Connection, paused: Collection[ChannelId]
    ) -> tuple[PendingReply | Retraction | None, frozenset[ChannelId]]:
        """Return the next item, and the channels that its readers may read now."""
        item = replies.get_next_outgoing(db, self._last_asker, paused)
        if not isinstance(item, PendingReply):
            return item, frozenset()
        audience = self._dependencies.memory_writer.get_audience(db)
        return item, audience.get_readable_channels(InChannel(item.request.channel))


@attrs.frozen(kw_only=True)
class RecoveredAnswer:
    """What one of the agent's own messages records about itself."""

    id: MessageId
    request: MessageId
    """Empty if the message names none."""
    channel: ChannelId
    created_at: int
    quotes: Collection[tuple[MemoryId, ChannelId]]
    forgot: Collection[MemoryId]
    declines: bool


def record_recovered_answer(db: sqlite3.Connection, answer: RecoveredAnswer, now: float) -> None:
    """Record what `answer` shows that a restored or rebuilt journal lacks."""
    replies.mark_published(db, answer.id, answer.request, answer.channel)
    if answer.declines:
        replies.mark_declined(db, answer.id)
    if answer.request:
        replies.record_recovery(db, answer.request, answer.created_at)
        replies.record_quotes(db, answer.request, answer.quotes)
    if answer.forgot:
        erasure.forget_memories(db, answer.forgot, now)
