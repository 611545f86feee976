"""Responder: answers requests, several at a time and one per asker, each by a deadline."""

import sqlite3
import time
from typing import assert_never

import attrs
import structlog
import trio

from actors import Address, AddressGroup, Inbox
from silobuzz.agent.failpoints import FailpointHook
from silobuzz.agent.messages import (
    ConnectionMessage,
    JournalChanged,
    RepliesQueued,
    ReplyDelayed,
    RequestsQueued,
    ResponderMessage,
)
from silobuzz.agent.priority_gate import PriorityGate
from silobuzz.agent.worker_loop import wait_for_work
from silobuzz.common.errors import is_poison
from silobuzz.common.logs import get_elapsed_ms
from silobuzz.domain.answers import Answer, RenderedAnswer
from silobuzz.domain.ids import UserId
from silobuzz.domain.memory import get_memory_id
from silobuzz.domain.transport import Renderer, ReplyBuilder
from silobuzz.journal import erasure
from silobuzz.journal.database import Journal
from silobuzz.journal.queues import redactions, replies, requests
from silobuzz.journal.queues.requests import Request
from silobuzz.journal.read_policy import ALLOWS_PENDING_ERASURES
from silobuzz.journal.tables import people
from silobuzz.journal.tables.audit import Interface
from silobuzz.models.token_usage import TokenUsage, measure_tokens
from silobuzz.services.access.usage import record_usage
from silobuzz.services.answers.forgotten_quotes import Composition, compose_until_accepted
from silobuzz.services.answers.reply_queue import queue_reply
from silobuzz.services.catchup import scheduling
from silobuzz.services.commands.dispatch import Answerer, can_run_during_erasure
from silobuzz.services.lifecycle.review import Principal

log = structlog.get_logger()

_CONCURRENT_REQUESTS_MAX = 16
_ANSWER_TIMEOUT_SECONDS = 30
_ATTEMPTS_MAX = 8
_TYPING_DELAY_SECONDS = 0.5
_TYPING_INTERVAL_SECONDS = 3
_ERROR_ANSWER = Answer.from_text(
    "Sorry, I couldn't answer that. The operator can find the cause in my log."
)


@attrs.frozen(kw_only=True)
class Responder:
    _answerer: Answerer
    _renderer: Renderer
    _reply_builder: ReplyBuilder
    _journal: Journal
    _priority_gate: PriorityGate
    _trigger_failpoint: FailpointHook
    _connection: Address[ConnectionMessage]
    _workers: AddressGroup[JournalChanged]
    _own_address: Address[ResponderMessage]
    _shows_typing: bool = False

    async def run(self, mailbox: Inbox[ResponderMessage]) -> None:
        journal, priority_gate = self._journal, self._priority_gate
        busy: set[UserId] = set()
        answered_at: dict[UserId, float] = {}

        async def run_request(request: Request) -> None:
            structlog.contextvars.bind_contextvars(channel=request.channel, event_id=request.id)
            if request.received_at < answered_at.get(request.asker, 0):
                # One asker's backlog has background priority.
                await priority_gate.yield_to_foreground()
                await self._handle_request(request)
            else:
                with priority_gate.claim_foreground():
                    await self._handle_request(request)
            answered_at[request.asker] = time.time()
            busy.remove(request.asker)
            self._own_address.try_send(RequestsQueued(frozenset({request.asker})))

        def needs_scan(message: ResponderMessage) -> bool:
            match message:
                case RequestsQueued(asker_ids):
                    # A busy asker's next request is loaded when the current one is finished.
                    return not asker_ids <= busy
                case JournalChanged():
                    return True
                case _:
                    assert_never(message)

        # A pending request may have caused the previous crash.
        await journal.write(requests.count_interruption)
        self._connection.try_send(JournalChanged())
        async with trio.open_nursery() as nursery:
            while True:
                for request in await journal.read_inline(
                    requests.get_pending_requests, tuple(busy), _CONCURRENT_REQUESTS_MAX - len(busy)
                ):
                    busy.add(request.asker)
                    nursery.start_soon(run_request, request)
                await wait_for_work(mailbox, needs_scan)

    async def _handle_request(self, request: Request) -> None:
        # If no composition is accepted, the request stays pending.
        composition = await compose_until_accepted(
            self._journal, lambda: self._compose_and_store(request)
        )
        rendered = composition.answer
        self._trigger_failpoint("after the answer is stored")
        if rendered.answer.forgot:
            self._workers.try_send(JournalChanged())
        self._connection.try_send(RepliesQueued(request.channel))
        log.debug(
            "Composed an answer", hits=len(rendered.quotes), ms=get_elapsed_ms(request.received_at)
        )

    async def _compose_and_store(self, request: Request) -> Composition[RenderedAnswer]:
        """Return the answer to `request`, and whether `_store_answer` accepted it."""
        redaction_seq = await self._journal.read_inline(redactions.get_latest_seq)
        request = await self._journal.read_inline(requests.refresh_request, request)
        async with trio.open_nursery() as nursery:
            if self._shows_typing and not request.is_scheduled:
                nursery.start_soon(self._report_delay, request)
            with measure_tokens() as tokens:
                rendered = await self._compose_answer(request)
            nursery.cancel_scope.cancel()
        self._trigger_failpoint("before the answer is stored")
        is_stored = await self._journal.write(
            self._store_answer, request, rendered, redaction_seq, tokens
        )
        return Composition(rendered, rendered.quotes, is_stored)

    async def _report_delay(self, request: Request) -> None:
        await trio.sleep(_TYPING_DELAY_SECONDS)
        while True:
            self._connection.try_send(ReplyDelayed(request.channel, request.thread))
            await trio.sleep(_TYPING_INTERVAL_SECONDS)

    async def _compose_answer(self, request: Request) -> RenderedAnswer:
        if request.attempts >= _ATTEMPTS_MAX:
            return self._renderer.render_answer(_ERROR_ANSWER)
        runs_during_erasure = can_run_during_erasure(request)
        if not runs_during_erasure:
            await self._journal.finish_erasures()  # Outside the timeout: it may take longer.
        try:
            with (
                ALLOWS_PENDING_ERASURES.set(runs_during_erasure),
                trio.fail_after(_ANSWER_TIMEOUT_SECONDS),
            ):
                answer = await self._answerer.answer_request(request)
            return self._renderer.render_answer(answer)
        except Exception as error:
            if not is_poison(error):
                raise
            log.error("Could not answer", exc_info=error)
            return self._renderer.render_answer(_ERROR_ANSWER)

    def _store_answer(
        self,
        db: sqlite3.Connection,
        request: Request,
        rendered: RenderedAnswer,
        redaction_seq: int,
        tokens: TokenUsage,
    ) -> bool:
        """Queue `rendered`, or return False if it has text that was forgotten or edited out."""
        name = people.get_people(db).names.get(request.asker, "")
        record_usage(db, Principal(request.asker, name, Interface.CHAT), tokens, time.time())
        if request.is_scheduled and rendered.answer is _ERROR_ANSWER:
            scheduling.record_failed_post(db, request)
            return True
        if request.is_scheduled and not rendered.items:
            replies.complete_request(db, request.id)
            return True
        if request.asker in erasure.get_opted_out_users(db):
            rendered = attrs.evolve(rendered, answer=attrs.evolve(rendered.answer, topic=""))
        sources = [get_memory_id(request.id), *(id_ for m in rendered.quotes for id_ in m.sources)]
        if replies.has_forgotten_quotes(db, rendered.quotes) or redactions.find_redacted(
            db, sources, redaction_seq
        ):
            return False
        queue_reply(db, self._reply_builder, request, rendered)
        return True
