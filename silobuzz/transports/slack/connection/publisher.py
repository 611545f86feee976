"""Posts each pending reply once, and deletes retracted answers.

A post that failed without a response may have been applied, and so may any that was pending at a
restart. Its thread is searched for the request's id before it is sent again.
"""

import contextlib
import math
import time
from collections.abc import Callable, Collection

import structlog
import trio

from actors import Inbox
from silobuzz.agent.connection import ConnectionDependencies
from silobuzz.agent.messages import ConnectionMessage, JournalChanged, ReplyDelayed
from silobuzz.agent.worker_loop import wait_for_work
from silobuzz.common.errors import Outage
from silobuzz.domain.ids import ChannelId, MessageId, UserId
from silobuzz.journal.queues import replies
from silobuzz.journal.queues.replies import PendingReply, Retraction
from silobuzz.journal.queues.requests import Request
from silobuzz.transports.outgoing import OutgoingQueue
from silobuzz.transports.slack import ids
from silobuzz.transports.slack.connection.conversations import Conversations
from silobuzz.transports.slack.connection.message_recorder import MICROSECONDS
from silobuzz.transports.slack.fields import JsonObject, get_string
from silobuzz.transports.slack.reply_messages import (
    decode_reply,
    get_answered_request,
    record_answer,
)
from silobuzz.transports.slack.web_api import RateLimited, SlackError, WebApi
from silobuzz.transports.timing import CLOCK_SKEW_SECONDS

log = structlog.get_logger()

_POLL_SECONDS = 5
_MISSING_THREAD_ERRORS = ("cannot_reply_to_message", "thread_not_found")
_CLOSED_CHANNEL_ERRORS = ("not_in_channel", "channel_not_found", "is_archived")
_RETRACTED_TEXT = "This answer was withdrawn."


class Publisher:
    def __init__(
        self,
        *,
        dependencies: ConnectionDependencies,
        api: WebApi,
        conversations: Conversations,
        agent_id: UserId,
        lagging: Collection[ChannelId],
        uncertain_ids: Collection[MessageId],
        settle_seconds: float,
        request_check: Callable[[Collection[ChannelId]], None],
    ) -> None:
        """Replies to `lagging` channels wait. `uncertain_ids` may have been answered already."""
        self._dependencies = dependencies
        self._journal = dependencies.journal
        self._outgoing = OutgoingQueue(dependencies)
        self._api = api
        self._conversations = conversations
        self._agent_id = agent_id
        self._lagging = lagging
        self._uncertain_ids = set(uncertain_ids)
        self._settle_seconds = settle_seconds
        self._request_check = request_check
        self._resume_at: dict[ChannelId, float] = {}
        self._is_retracting = False

    async def run(self, inbox: Inbox[ConnectionMessage]) -> None:
        async with trio.open_nursery() as nursery:
            while True:
                # The socket may stay open while the audiences cannot be read.
                await self._dependencies.lease.wait_until_valid()
                inbox.receive_all_nowait()
                now = trio.current_time()
                self._resume_at = {c: at for c, at in self._resume_at.items() if at > now}
                match await self._outgoing.get_next_item({*self._lagging, *self._resume_at}):
                    case PendingReply(request) as pending:
                        with structlog.contextvars.bound_contextvars(
                            channel=request.channel, event_id=request.id
                        ):
                            await self._process_reply(pending)
                        self._outgoing.finish_turn(request)
                    # In a task of its own, so that no reply waits for its rate limit.
                    case Retraction() as retraction if not self._is_retracting:
                        self._is_retracting = True
                        nursery.start_soon(self._process_retraction, retraction)
                    case _:
                        resume_at = min(self._resume_at.values(), default=math.inf)
                        await wait_for_work(
                            inbox, _may_be_work, min(resume_at - now, _POLL_SECONDS)
                        )

    async def _process_reply(self, pending: PendingReply) -> None:
        """Take one step. A lookup may be slow, so the audience is checked again after it."""
        request = pending.request
        try:
            if request.id in self._uncertain_ids:
                await self._look_up_answer(request)
            elif pending.payload:
                await self._post_reply(request, decode_reply(pending.payload))
            else:
                await self._outgoing.requeue_request(request)
        except Outage as outage:
            if not isinstance(outage, RateLimited):
                self._uncertain_ids.add(request.id)
                self._dependencies.health.report_status(
                    "replies", f"Slack takes no replies for now. {outage}", ok=False
                )
            pause_seconds = outage.retry_after_seconds or self._settle_seconds
            self._resume_at[request.channel] = trio.current_time() + pause_seconds
        except SlackError as error:
            await self._abandon_reply(request, error)

    async def _post_reply(self, request: Request, arguments: JsonObject) -> None:
        dependencies, channel = (
            self._dependencies,
            self._conversations.get_slack_id(request.channel),
        )
        dependencies.trigger_failpoint("before the reply")
        result = await self._api.call_once("chat.postMessage", channel=channel, **arguments)
        dependencies.trigger_failpoint("after the reply")
        if not ids.is_ts(ts := result.get("ts")):
            raise Outage("Slack's response to chat.postMessage has no 'ts'.")
        posted = {**arguments, "ts": ts}
        await self._journal.write_redoable(record_answer, request.channel, posted, time.time())
        dependencies.health.report_status("replies", "Slack takes the agent's replies.")
        self._outgoing.report_answer(request)

    async def _look_up_answer(self, request: Request) -> None:
        if answer := await self._find_answer(request):
            await self._journal.write(record_answer, request.channel, answer, time.time())
            await self._journal.write(replies.complete_request, request.id)
            self._dependencies.workers.try_send(JournalChanged())  # It may list what it forgot.
        self._uncertain_ids.remove(request.id)

    async def _find_answer(self, request: Request) -> JsonObject | None:
        channel, conversations = request.channel, self._conversations
        if root_ts := ids.get_message_ts(channel, request.thread or request.id):
            thread = await conversations.fetch_thread(channel, ids.get_microseconds(root_ts))
            if answer := self._select_answer(request, thread.messages.values()):
                return answer
        # In a DM, for a subscription, and when its thread was deleted, an answer is top-level.
        oldest = (request.created_at - CLOCK_SKEW_SECONDS) * MICROSECONDS
        history = await conversations.fetch_history(channel, oldest, None)
        return self._select_answer(request, history.messages.values())

    def _select_answer(
        self, request: Request, messages: Collection[JsonObject]
    ) -> JsonObject | None:
        own = (m for m in messages if ids.build_user_id(get_string(m, "user")) == self._agent_id)
        return next((m for m in own if get_answered_request(m) == request.id), None)

    async def _abandon_reply(self, request: Request, error: SlackError) -> None:
        if error.code in _MISSING_THREAD_ERRORS:
            await self._journal.write(replies.complete_request, request.id)
            return
        if error.code in _CLOSED_CHANNEL_ERRORS:
            self._request_check([request.channel])
        log.error(
            "Slack refused a reply. Check that the app may post there, then run `silobuzz retry`",
            cause=error.code,
        )
        await self._journal.write(replies.mark_dead_letter, request.id, error.code)

    async def _process_retraction(self, retraction: Retraction) -> None:
        try:
            is_finished = await self._delete_answer(retraction)
        except Outage:
            await trio.sleep(self._settle_seconds)
        else:
            update = replies.mark_retracted if is_finished else replies.postpone_retraction
            await self._journal.write(update, retraction.id)
        self._is_retracting = False
        self._dependencies.own_address.try_send(JournalChanged())

    async def _delete_answer(self, retraction: Retraction) -> bool:
        """Delete the answer, or else blank it. Return False if its channel is closed for now."""
        if not (ts := ids.get_message_ts(retraction.channel, retraction.id)):
            return False  # It was posted through another transport.
        channel = self._conversations.get_slack_id(retraction.channel)
        try:
            await self._api.call_method("chat.delete", channel=channel, ts=ts)
        except SlackError as error:
            code = error.code
        else:
            return True
        if code == "message_not_found":
            return True
        with contextlib.suppress(SlackError):
            await self._api.call_method("chat.update", channel=channel, ts=ts, text=_RETRACTED_TEXT)
            return True
        log.warning(
            "Could not delete an answer that quotes something forgotten",
            channel=retraction.channel,
            event_id=retraction.id,
            cause=code,
        )
        return code not in _CLOSED_CHANNEL_ERRORS


def _may_be_work(message: ConnectionMessage) -> bool:
    return not isinstance(message, ReplyDelayed)  # Slack has no typing indicator for apps.
