"""The tools for thread summaries, digests and subscriptions."""

import sqlite3
import time
from collections.abc import Callable
from typing import Any

import attrs

from silobuzz.domain.audience import Audience, Readers
from silobuzz.domain.ids import UserId
from silobuzz.domain.paging import PageCursor, parse_cursor
from silobuzz.domain.transport import Renderer
from silobuzz.journal.tables import subscriptions
from silobuzz.nlp.text.secrets import mask_secrets
from silobuzz.server import results
from silobuzz.server.errors import ApiError, ErrorCode
from silobuzz.server.tool_arguments import (
    DigestArguments,
    SubscriptionsArguments,
    SummarizeArguments,
)
from silobuzz.server.tool_calls import ToolCall, ToolResult
from silobuzz.server.tool_results import (
    MemoryGroup,
    ModelSummary,
    OverviewResponse,
    SubscriptionEntry,
    SubscriptionsResponse,
)
from silobuzz.services.answers.filters import FilterArguments, load_filter
from silobuzz.services.answers.recall import RecallService
from silobuzz.services.answers.summaries import CitedSummary, Summarizer
from silobuzz.services.catchup import digests, presentation
from silobuzz.services.catchup import subscriptions as subscription_service
from silobuzz.services.catchup.overview import Overview, refresh_overview, summarize_overview
from silobuzz.services.catchup.scopes import DigestScope
from silobuzz.services.catchup.threads import summarize_reference


@attrs.frozen
class CatchupTools:
    _service: RecallService
    _renderer: Renderer
    _summarizer: Summarizer
    _wake_workers: Callable[[], None]

    async def summarize_thread(self, call: ToolCall[SummarizeArguments]) -> ToolResult:
        cursor = parse_cursor(call.arguments.cursor, time.time())
        message_id = self._renderer.replace_message_links(call.arguments.message)
        overview = await summarize_reference(self._service, call.scope.readers, message_id, cursor)
        return await self._build_overview_result(call, overview, presentation.THREAD_TASK, cursor)

    async def build_digest(self, call: ToolCall[DigestArguments]) -> ToolResult:
        service, readers, arguments = self._service, call.scope.readers, call.arguments
        cursor, topic = parse_cursor(arguments.cursor, time.time()), mask_secrets(arguments.topic)
        filters = FilterArguments(
            channel=arguments.channel and call.scope.channel,
            since=arguments.since,
            until=arguments.until,
        )
        memory_filter = await load_filter(service, readers, filters, call.key, cursor.started_at)
        scope = DigestScope.from_filter(memory_filter)
        digest = await digests.build_digest(
            service, readers, scope, cursor, limit=arguments.max_results, topic=topic
        )
        task = presentation.build_digest_task(topic)
        return await self._build_overview_result(call, digest.overview, task, cursor)

    async def list_subscriptions(self, call: ToolCall[SubscriptionsArguments]) -> ToolResult:
        journal, readers = self._service.journal, call.scope.readers
        audience = await journal.read(self._service.memory_writer.get_audience)
        if id_text := call.arguments.end:
            call.require_write_or_propose_access()
            await journal.write(_end_subscription, audience, readers, call.key, id_text)
            self._wake_workers()
        entries = await journal.read(_list_subscriptions, audience, readers, call.key)
        return ToolResult(SubscriptionsResponse(call.scope.bucket, entries))

    async def _build_overview_result(
        self, call: ToolCall[Any], overview: Overview, task: str, cursor: PageCursor
    ) -> ToolResult:
        readers = call.scope.readers
        summary = await summarize_overview(self._summarizer, readers, overview, task, cursor)
        overview = await refresh_overview(self._service, readers, overview)
        response = _build_overview_response(
            self._renderer, call.scope.bucket, overview, summary, cursor
        )
        return ToolResult(response, tuple(item.memory.id for item in overview.items))


def _build_overview_response(
    renderer: Renderer,
    silo_id: str,
    overview: Overview,
    summary: CitedSummary | None,
    cursor: PageCursor,
) -> OverviewResponse:
    names = overview.display_names
    groups = [
        MemoryGroup(
            group.title,
            [
                results.build_recalled_memory(renderer, item, rank, names, "")
                for rank, item in enumerate(group.items)
            ],
        )
        for group in overview.groups
    ]
    cited = summary.citations if summary else ()
    citations = [results.build_citation(renderer, memory, names) for memory in cited]
    return OverviewResponse(
        silo_id=silo_id,
        summary=ModelSummary(summary.text, citations) if summary else None,
        groups=groups,
        is_partial=overview.is_partial,
        next_cursor=cursor.get_next_token(overview.items, has_more=overview.has_more),
        attribution=results.format_attribution(renderer, overview.items, names, time.time()),
    )


def _list_subscriptions(
    db: sqlite3.Connection, audience: Audience, readers: Readers, caller: UserId
) -> list[SubscriptionEntry]:
    readable = audience.get_readable_channels(readers)
    views = (
        subscription_service.describe_subscription(db, audience, subscription, readable)
        for subscription in subscription_service.list_own_subscriptions(db, caller, readable)
    )
    return [
        SubscriptionEntry(
            id=view.subscription.id,
            channel=view.subscription.channel,
            frequency=view.subscription.schedule.frequency.value,
            schedule=view.schedule_text,
            topic=view.subscription.topic or None,
            source_channels=list(view.source_names),
        )
        for view in views
    ]


def _end_subscription(
    db: sqlite3.Connection, audience: Audience, readers: Readers, caller: UserId, id_text: str
) -> None:
    readable = audience.get_readable_channels(readers)
    own = subscription_service.list_own_subscriptions(db, caller, readable)
    if not (ended := subscription_service.find_by_id(own, id_text)):
        raise ApiError(ErrorCode.NOT_FOUND, "You have no subscription with that id here.")
    subscriptions.delete_subscriptions(db, ended)
