"""The tools that search and read memory."""

import sqlite3
import time

import attrs

from silobuzz.domain.filters import NO_FILTER, MemoryFilter
from silobuzz.domain.paging import parse_cursor
from silobuzz.domain.transport import Renderer
from silobuzz.journal.read_policy import ALLOWS_PENDING_ERASURES
from silobuzz.journal.tables import proposals
from silobuzz.journal.tables.grants import Access
from silobuzz.server import results
from silobuzz.server.errors import ApiError, ErrorCode
from silobuzz.server.principals import Caller, list_channels
from silobuzz.server.tool_arguments import (
    AskArguments,
    BriefArguments,
    NoArguments,
    RecallArguments,
    SearchArguments,
    ThreadArguments,
)
from silobuzz.server.tool_calls import ToolCall, ToolResult
from silobuzz.server.tool_results import (
    AnswerMetadata,
    AskResponse,
    BriefResponse,
    ChannelSummary,
    RecallContext,
    RecallResponse,
    ScopeResponse,
    SiloSummary,
    ThreadMessage,
    ThreadResponse,
)
from silobuzz.services.answers import briefs, threads
from silobuzz.services.answers.filters import FilterArguments, load_filter
from silobuzz.services.answers.forgotten_quotes import list_displayed_memories, read_during_erasure
from silobuzz.services.answers.questions import AnswerService, ComposedAnswer
from silobuzz.services.answers.recall import RecallResult, RecallService


@attrs.frozen
class ReadingTools:
    _service: RecallService
    _renderer: Renderer
    _answer_service: AnswerService

    async def get_scope(self, call: ToolCall[NoArguments]) -> ToolResult:
        with ALLOWS_PENDING_ERASURES.set(True):  # A client calls it before its first question.
            return ToolResult(await self._service.journal.read(self._read_scope, call.caller))

    async def recall_memories(self, call: ToolCall[RecallArguments]) -> ToolResult:
        query, memory_filter = call.arguments.query, await self._resolve_filter(call)
        if not query and memory_filter == NO_FILTER:
            raise ApiError(ErrorCode.INVALID, "Give a query, or channel, author, since or until.")
        cursor = parse_cursor(call.arguments.cursor, time.time())
        recalled = await read_during_erasure(
            self._service.journal,
            lambda: self._service.recall_memories(
                call.scope.readers,
                query,
                asker=call.key,
                limit=call.arguments.max_results,
                memory_filter=memory_filter,
                cursor=cursor,
            ),
            lambda result: list_displayed_memories(result.items),
        )
        memories = [
            results.build_recalled_memory(self._renderer, item, rank, recalled.display_names, query)
            for rank, item in enumerate(recalled.items)
        ]
        response = RecallResponse(
            query=query,
            silo_id=call.scope.bucket,
            context=RecallContext(memories),
            next_cursor=cursor.get_next_token(recalled.items, has_more=recalled.has_more),
            attribution=results.format_result_attribution(self._renderer, recalled),
        )
        return ToolResult(response, results.list_memory_ids(recalled))

    async def ask_question(self, call: ToolCall[AskArguments]) -> ToolResult:
        question, memory_filter = call.arguments.question, await self._resolve_filter(call)
        composed = await read_during_erasure(
            self._service.journal,
            lambda: self._answer_service.answer_question(
                call.scope.readers, question, asker=call.key, memory_filter=memory_filter
            ),
            ComposedAnswer.list_quotes,
        )
        recalled, summary = composed.result, composed.prose
        rendered = self._renderer.render_answer(composed.build_answer(question))
        # The summary may use items that did not fit into the section.
        used_items = [item for item in recalled.items if summary or item.memory in rendered.quotes]
        cited = RecallResult(used_items, recalled.display_names)
        meta = AnswerMetadata(
            silo_id=call.scope.bucket,
            citations=results.build_citations(self._renderer, cited),
            result_kind="enumeration" if cited.items and not summary else "prose",
        )
        text = rendered.text or "I don't know: I remember nothing about that."
        response = AskResponse(
            answer=text,
            meta=meta,
            attribution=results.format_result_attribution(self._renderer, cited),
        )
        return ToolResult(response, results.list_memory_ids(cited))

    async def fetch_thread(self, call: ToolCall[ThreadArguments]) -> ToolResult:
        arguments = call.arguments
        cursor = parse_cursor(arguments.cursor, time.time())
        page = await threads.fetch_thread(
            self._service,
            call.scope.readers,
            self._renderer.replace_message_links(arguments.message),
            arguments.max_results,
            cursor,
        )
        messages = [
            ThreadMessage(
                id=memory.id,
                type=memory.kind.value,
                content=results.format_content(memory, ""),
                parent=memory.parent,
                citation=results.build_citation(self._renderer, memory, page.display_names),
            )
            for memory in (item.memory for item in page.items)
        ]
        response = ThreadResponse(
            silo_id=call.scope.bucket,
            messages=messages,
            next_cursor=cursor.get_next_token(page.items, has_more=page.has_more),
            attribution=results.format_result_attribution(self._renderer, page),
        )
        return ToolResult(response, results.list_memory_ids(page))

    async def build_brief(self, call: ToolCall[BriefArguments]) -> ToolResult:
        task = call.arguments.task
        budget = call.arguments.max_characters
        brief = await briefs.build_brief(
            self._service, self._renderer, call.scope.readers, task, budget
        )
        cited = RecallResult(brief.items, brief.display_names)
        response = BriefResponse(
            silo_id=call.scope.bucket,
            brief=brief.text or "Nothing that I remember bears on this task.",
            left_out=brief.omitted_count,
            citations=results.build_citations(self._renderer, cited),
            attribution=results.format_result_attribution(self._renderer, cited),
        )
        return ToolResult(response, results.list_memory_ids(cited))

    async def _resolve_filter[T: SearchArguments](self, call: ToolCall[T]) -> MemoryFilter:
        arguments = call.arguments
        is_single_channel = arguments.channel and not arguments.include_open_channels
        filter_arguments = FilterArguments(
            channel=call.scope.channel if is_single_channel else None,
            author=arguments.author,
            since=arguments.since,
            until=arguments.until,
        )
        with ALLOWS_PENDING_ERASURES.set(True):  # It reads no text of a memory.
            return await load_filter(self._service, call.scope.readers, filter_arguments, call.key)

    def _read_scope(self, db: sqlite3.Connection, caller: Caller) -> ScopeResponse:
        audience = self._service.memory_writer.get_audience(db)
        channels = list_channels(caller, audience)
        silos = [
            SiloSummary(
                silo_id=bucket,
                name=bucket,
                access="read_only" if access is Access.READ else "read_write",
                needs_approval=access is Access.PROPOSE,
                is_default=bucket == caller.default_bucket,
                channels=[
                    ChannelSummary(id=channel.id, name=channel.name, is_open=channel.is_open)
                    for channel in channels
                    if audience.get_bucket(channel.id) == bucket
                ],
            )
            for bucket, access in caller.access.items()
        ]
        return ScopeResponse(
            silos=silos,
            default_silo_id=caller.default_bucket,
            pending_ids=[
                proposal.id for proposal in proposals.list_by_author(db, caller.principal.key)
            ],
        )
