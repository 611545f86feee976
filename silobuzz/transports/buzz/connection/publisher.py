"""Publishes pending replies first, then retractions, then the agent's profile and presence."""

import sqlite3
import time
from collections.abc import Collection
from typing import assert_never

import attrs
import structlog
import trio

from actors import Inbox
from silobuzz.agent.connection import ConnectionDependencies
from silobuzz.agent.messages import (
    ConnectionMessage,
    JournalChanged,
    RepliesQueued,
    ReplyDelayed,
)
from silobuzz.agent.worker_loop import wait_for_work
from silobuzz.domain.ids import ChannelId
from silobuzz.journal.queues import replies
from silobuzz.journal.queues.replies import PendingReply, Retraction
from silobuzz.journal.tables import channels, meta
from silobuzz.transports.buzz import kinds
from silobuzz.transports.buzz.connection.retries import read_confirming_empty
from silobuzz.transports.buzz.events import Event, sign_event
from silobuzz.transports.buzz.identity import Identity
from silobuzz.transports.buzz.reply_events import decode_reply, encode_reply
from silobuzz.transports.buzz.session import Session
from silobuzz.transports.buzz.threads import build_reply_tags, parse_thread
from silobuzz.transports.outgoing import OutgoingQueue

log = structlog.get_logger()

_PRESENCE_SECONDS = 60
_FRESH_SECONDS = 600
"""A relay refuses an event that is 900 s old, even one that it holds already."""

_TRANSIENT_REFUSALS = ("error:", "restricted: you are timed out", "invalid: event timestamp")
_CLOSED_CHANNEL_REFUSALS = ("restricted:", "invalid: channel is archived")
_THREAD_REFUSALS = ("invalid: reply parent", "invalid: root tag", "invalid: thread depth")
_REFUSED_TEXT = "The relay refused my answer to that. The operator can find the cause in my log."


class Publisher:
    def __init__(
        self,
        dependencies: ConnectionDependencies,
        identity: Identity,
        session: Session,
        lagging: Collection[ChannelId],
    ) -> None:
        """Replies to `lagging` channels wait: the gap may show that they were already sent."""
        self._identity = identity
        self._journal = dependencies.journal
        self._health = dependencies.health
        self._trigger_failpoint = dependencies.trigger_failpoint
        self._outgoing = OutgoingQueue(dependencies)
        self._session = session
        self._lagging = lagging
        self._delayed_replies: set[ReplyDelayed] = set()
        self._has_profile = False
        self._listed_channels: frozenset[ChannelId] | None = None
        self._listed_at = 0
        self._next_presence_at = trio.current_time()

    async def run(self, inbox: Inbox[ConnectionMessage]) -> None:
        while True:
            await self._session.wait_to_write()
            for message in inbox.receive_all_nowait():
                self._accept_message(message)
            match await self._outgoing.get_next_item(self._lagging):
                case PendingReply(request) as pending:
                    with structlog.contextvars.bound_contextvars(
                        channel=request.channel, event_id=request.id
                    ):
                        await self._process_reply(pending)
                    self._outgoing.finish_turn(request)
                    self._delayed_replies.discard(ReplyDelayed(request.channel, request.thread))
                case Retraction() as retraction:
                    await self._publish_retraction(retraction)
                case None if self._delayed_replies:
                    await self._publish_typing(self._delayed_replies.pop())
                case None if not await self._publish_agent_state():
                    await wait_for_work(inbox, self._accept_message)

    def _accept_message(self, message: ConnectionMessage) -> bool:
        """Record a `ReplyDelayed`. Return whether `message` may mean work."""
        match message:
            case ReplyDelayed():
                self._delayed_replies.add(message)
                return True
            case RepliesQueued(channel_id):
                # `Intake` repeats the message when the channel's gap is closed.
                return channel_id not in self._lagging
            case JournalChanged():
                return True
            case _:
                assert_never(message)

    async def _process_reply(self, pending: PendingReply) -> None:
        request = pending.request
        event = decode_reply(pending.payload) if pending.payload else None
        if event and abs(time.time() - event.created_at) < _FRESH_SECONDS:
            await self._publish_reply(pending, event)
        elif await self._is_on_relay(pending):
            await self._journal.write(
                replies.mark_published, pending.id, request.id, request.channel
            )
        elif event:
            await self._replace_reply(pending, event)
        else:
            await self._outgoing.requeue_request(request)

    async def _publish_reply(self, pending: PendingReply, reply: Event) -> None:
        request = pending.request
        self._trigger_failpoint("before the reply")
        result = await self._session.publish_event(reply)
        self._trigger_failpoint("after the reply")
        if result is None:
            return
        if result.accepted:
            await self._journal.write_redoable(
                replies.mark_published, reply.id, request.id, request.channel
            )
            self._outgoing.report_answer(request)
            self._health.report_status("replies", "The relay takes the agent's replies.")
        elif result.reason.startswith(_TRANSIENT_REFUSALS):
            self._health.report_status(
                "replies", f"The relay refuses replies for now ({result.reason}).", ok=False
            )
            await trio.sleep(1)
        elif await self._is_on_relay(pending):  # It validates before it de-duplicates.
            await self._journal.write(replies.mark_published, reply.id, request.id, request.channel)
        elif result.reason.startswith(_THREAD_REFUSALS) and reply.has_tag("e"):
            await self._replace_reply(pending, _reparent_reply(reply))
        elif _is_content_refused(result.reason) and reply.content != _REFUSED_TEXT:
            log.warning("The relay refused a reply", cause=result.reason)
            await self._replace_reply(pending, attrs.evolve(reply, content=_REFUSED_TEXT))
        else:
            log.error(
                "The relay refused a reply. Check the agent's role there, then run `silobuzz"
                " retry`",
                cause=result.reason,
            )
            await self._journal.write(replies.mark_dead_letter, request.id, result.reason)

    async def _is_on_relay(self, pending: PendingReply) -> bool:
        # Query the request too, so the result is not empty on a relay with no profiles.
        query_filter = {"ids": [pending.id, pending.request.id], "kinds": sorted(kinds.CHAT)}
        return any(
            event.id == pending.id
            for event in await read_confirming_empty(self._session, query_filter)
        )

    async def _replace_reply(self, pending: PendingReply, template: Event) -> None:
        reply = sign_event(self._identity.keys, template.kind, template.content, template.tags)
        await self._journal.write(
            replies.replace_reply, pending.id, pending.request.id, encode_reply(reply)
        )

    async def _publish_retraction(self, retraction: Retraction) -> None:
        tags = [["h", retraction.channel], ["e", retraction.id]]
        result = await self._session.publish_event(
            sign_event(self._identity.keys, kinds.DELETION, tags=tags)
        )
        if result is None or result.reason.startswith(_TRANSIENT_REFUSALS):
            await trio.sleep(0.1 if result is None else 1)
            return
        if not result.accepted:
            log.warning(
                "Could not delete an answer that quotes something forgotten",
                channel=retraction.channel,
                event_id=retraction.id,
                cause=result.reason,
            )
        is_channel_closed = result.reason.startswith(_CLOSED_CHANNEL_REFUSALS)
        update_retraction = (
            replies.postpone_retraction if is_channel_closed else replies.mark_retracted
        )
        await self._journal.write(update_retraction, retraction.id)

    async def _publish_typing(self, delayed: ReplyDelayed) -> None:
        thread_id = delayed.thread_id
        tags = [
            ["h", delayed.channel_id],
            *(build_reply_tags(thread_id, thread_id) if thread_id else []),
        ]
        await self._session.publish_optional_event(
            sign_event(self._identity.keys, kinds.TYPING, tags=tags)
        )

    async def _publish_agent_state(self) -> bool:
        """Publish the profile, directory entry or presence. Return False if none is pending."""
        identity = self._identity
        open_channels = await self._journal.read_inline(_get_open_channels)
        if not self._has_profile:
            self._has_profile = (
                await self._session.publish_event(identity.sign_profile()) is not None
            )
        elif open_channels != self._listed_channels:
            # Of two entries from one second a relay may keep the outdated one.
            self._listed_at = max(int(time.time()), self._listed_at + 1)
            if await self._session.publish_event(
                identity.sign_directory_entry(open_channels, self._listed_at)
            ):
                self._listed_channels = open_channels
        elif self._next_presence_at <= trio.current_time():
            self._next_presence_at = trio.current_time() + _PRESENCE_SECONDS
            await self._session.publish_event(identity.sign_presence())
        else:
            return False
        return True


@meta.cache_by_version(channels.VERSION_KEY)
def _get_open_channels(db: sqlite3.Connection) -> frozenset[ChannelId]:
    return frozenset(
        channel.id for channel in channels.get_joined_channels(db).values() if channel.is_open
    )


def _reparent_reply(reply: Event) -> Event:
    """Return `reply` under its thread's root, or outside the thread if already there."""
    root, parent = parse_thread(reply)
    tags = [tag for tag in reply.tags if tag[0] != "e"]
    return attrs.evolve(
        reply, tags=[*tags, *build_reply_tags(root, root)] if root and root != parent else tags
    )


def _is_content_refused(reason: str) -> bool:
    return reason.startswith("invalid:") and not reason.startswith(_CLOSED_CHANNEL_REFUSALS)
