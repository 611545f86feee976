"""The tools for action items, blockers and feedback."""

import sqlite3
import time
from collections.abc import Awaitable, Callable

import attrs

from silobuzz.domain.audience import Member
from silobuzz.domain.memory import Memory
from silobuzz.domain.paging import parse_cursor
from silobuzz.domain.transport import Renderer
from silobuzz.journal.tables.grants import Access
from silobuzz.server import results
from silobuzz.server.errors import ApiError, ErrorCode
from silobuzz.server.tool_arguments import DoneArguments, FeedbackArguments, OpenItemsArguments
from silobuzz.server.tool_calls import ToolCall, ToolResult
from silobuzz.server.tool_results import DoneResponse, OpenItemsResponse
from silobuzz.services.answers.filters import FilterArguments, load_filter
from silobuzz.services.answers.recall import RecallResult, RecallService
from silobuzz.services.commands import commitments
from silobuzz.services.commands.context import TransactionContext
from silobuzz.services.commands.errors import CommandDeclined
from silobuzz.services.feedback.report import build_report


@attrs.frozen
class WorkTools:
    _service: RecallService
    _renderer: Renderer

    async def list_items(
        self, call: ToolCall[OpenItemsArguments], list_items: Callable[..., Awaitable[RecallResult]]
    ) -> ToolResult:
        arguments, readers, now = call.arguments, call.scope.readers, time.time()
        cursor = parse_cursor(arguments.cursor, now)
        person = FilterArguments(author=arguments.person)
        result = await list_items(
            self._service,
            readers,
            (await load_filter(self._service, readers, person, call.key)).author,
            arguments.max_results,
            is_relevant=lambda item: not cursor.has_shown(item),
        )
        items, names = result.items, result.display_names
        response = OpenItemsResponse(
            silo_id=call.scope.bucket,
            items=[
                results.build_recalled_memory(self._renderer, item, rank, names, "")
                for rank, item in enumerate(items)
            ],
            next_cursor=cursor.get_next_token(items, has_more=result.has_more),
            attribution=results.format_attribution(self._renderer, items, names, now),
        )
        return ToolResult(response, tuple(item.memory.id for item in items))

    async def update_item(self, call: ToolCall[DoneArguments]) -> ToolResult:
        """A member may do here what they may in chat. A token needs write access."""
        scope, reopens = call.scope, call.arguments.reopen
        is_member = isinstance(scope.readers, Member)
        if scope.access is Access.READ or not (is_member or scope.access is Access.WRITE):
            raise ApiError(ErrorCode.FORBIDDEN, "This token may not close or reopen an item.")

        def apply_update(db: sqlite3.Connection) -> Memory:
            memory_writer, principal = self._service.memory_writer, call.caller.principal
            context = TransactionContext(db, memory_writer, principal, scope.readers, time.time())
            try:
                item = context.find_memory(call.arguments.memory_id)
            except CommandDeclined as error:
                raise ApiError(ErrorCode.NOT_FOUND, error.reason.plain_text) from None
            try:
                (commitments.reopen_item if reopens else commitments.close_item)(context, item)
            except CommandDeclined as error:
                raise ApiError(ErrorCode.INVALID, error.reason.plain_text) from None
            return item

        item = await self._service.journal.write(apply_update)
        status = "open" if reopens else "done"
        response = DoneResponse(status=status, id=item.id, silo_id=scope.bucket)
        return ToolResult(response, (item.id,), status)

    async def list_feedback(self, call: ToolCall[FeedbackArguments]) -> ToolResult:
        limit, cursor = call.arguments.max_results, parse_cursor(call.arguments.cursor, time.time())
        report = await build_report(self._service, call.scope.readers, limit, cursor)
        memories = (m for entry in report.entries for m in (*entry.cited, *entry.corrections))
        response = results.build_feedback_result(self._renderer, report)
        return ToolResult(response, tuple(dict.fromkeys(memory.id for memory in memories)))
