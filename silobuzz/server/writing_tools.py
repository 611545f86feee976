"""The tools that add and erase memories."""

import sqlite3
import time
from collections.abc import Callable, Sequence
from typing import Any

import attrs

from silobuzz.common.text import sanitize_text
from silobuzz.domain.memory import Kind, Memory, MemoryId
from silobuzz.domain.transport import Renderer
from silobuzz.journal.queues.outbox import OutboxEntry
from silobuzz.journal.tables import listings
from silobuzz.journal.tables.grants import Access
from silobuzz.nlp.protocols import Classifier, Turn
from silobuzz.nlp.text.secrets import mask_secrets
from silobuzz.server import results
from silobuzz.server.errors import ApiError, ErrorCode
from silobuzz.server.principals import list_channels
from silobuzz.server.tool_arguments import (
    CONTENT_CHARACTERS_MAX,
    DEFAULT_RESULT_COUNT,
    ForgetArguments,
    HandoffArguments,
    RememberArguments,
)
from silobuzz.server.tool_calls import ToolCall, ToolResult
from silobuzz.server.tool_results import (
    ForgetMatch,
    ForgetMatchesResponse,
    ForgetResponse,
    MemoryReference,
    SubmissionResponse,
)
from silobuzz.services.answers import briefs, lists
from silobuzz.services.answers.formatting import shorten_id
from silobuzz.services.answers.recall import RecallService
from silobuzz.services.commands import mutations
from silobuzz.services.commands.context import TransactionContext
from silobuzz.services.lifecycle import review, scrubber

# In order of importance, since a small `max_characters` truncates a handoff.
_HANDOFF_SECTION_TITLES = {
    "next_steps": "Next steps",
    "blockers": "Blockers",
    "state": "State",
    "verified": "Verified",
    "ruled_out": "Ruled out",
}


@attrs.frozen
class WritingTools:
    _service: RecallService
    _renderer: Renderer
    _classifier: Classifier
    _wake_workers: Callable[[], None]

    async def submit_memory(self, call: ToolCall[RememberArguments]) -> ToolResult:
        content = call.arguments.content
        (labels,) = await self._classifier.classify_turns([Turn(mask_secrets(content))])
        kind = Kind(call.arguments.kind or labels.kind)
        return await self._store_or_propose(
            call, Kind.EXPLICIT if kind is Kind.TALK else kind, content
        )

    async def submit_handoff(self, call: ToolCall[HandoffArguments]) -> ToolResult:
        parts = {
            title: [part] if isinstance(part, str) else part
            for name, title in _HANDOFF_SECTION_TITLES.items()
            if (part := getattr(call.arguments, name))
        }
        if not parts:
            raise ApiError(
                ErrorCode.INVALID, f"Give at least one of {', '.join(_HANDOFF_SECTION_TITLES)}."
            )
        text = briefs.format_handoff(call.arguments.task, parts)
        if len(text) > CONTENT_CHARACTERS_MAX:
            limit = f"A handoff holds at most {CONTENT_CHARACTERS_MAX} characters in all."
            raise ApiError(ErrorCode.INVALID, limit)
        return await self._store_or_propose(call, Kind.HANDOFF, text)

    async def forget_memories(self, call: ToolCall[ForgetArguments]) -> ToolResult:
        if not call.arguments.memory_ids:
            return await self._list_forget_candidates(call)
        call.require_write_or_propose_access()
        result = await self._service.journal.write(self._erase_memories, call, time.time())
        if result.memory_ids:
            self._wake_workers()
            await scrubber.scrub_before_confirming(self._service.journal)
        return result

    async def _list_forget_candidates(self, call: ToolCall[ForgetArguments]) -> ToolResult:
        if not (query := call.arguments.query):
            raise ApiError(ErrorCode.INVALID, "Give memory_ids, or a query to find some.")
        recalled = await self._service.recall_memories(
            call.scope.readers, query, asker=call.key, limit=DEFAULT_RESULT_COUNT
        )
        matches = [
            ForgetMatch(
                memory_id=item.memory.id, content=results.format_content(item.memory, query)
            )
            for item in recalled.items
        ]
        response = ForgetMatchesResponse(
            matches=matches,
            citations=results.build_citations(self._renderer, recalled),
            attribution=results.format_result_attribution(self._renderer, recalled),
        )
        return ToolResult(response, results.list_memory_ids(recalled))

    async def _store_or_propose(self, call: ToolCall[Any], kind: Kind, text: str) -> ToolResult:
        call.require_write_or_propose_access()
        recall_service, scope, now = self._service, call.scope, time.time()
        draft = review.build_submission(call.caller.principal, kind, text, scope.channel, now)
        conflicts = await lists.find_conflicts(recall_service, scope.readers, draft)
        try:
            if scope.access is Access.WRITE:
                memory = await recall_service.journal.write(
                    review.add_submission, recall_service.memory_writer, draft, now
                )
                self._wake_workers()
                status, outcome, message = "stored", "stored", "It is in memory."
            else:
                memory = await recall_service.journal.write(review.add_proposal, draft)
                status, outcome = "requires_confirmation", "proposed"
                message = (
                    "Not in memory until a channel owner, admin or named approver says"
                    f" `!approve {shorten_id(memory.id)}`."
                )
        except review.OptedOut:
            raise ApiError(ErrorCode.FORBIDDEN, "Not kept: this key has opted out.") from None
        except review.TooManyProposals:
            message = "Not kept: too many proposals wait. Ask a person to go through `!pending`."
            raise ApiError(ErrorCode.TOO_MANY_PROPOSALS, message) from None
        response = SubmissionResponse(
            status=status,
            id=memory.id,
            silo_id=scope.bucket,
            type=memory.kind.value,
            masked=memory.text != sanitize_text(text.strip()),
            would_replace_or_update=[MemoryReference(item.memory.id) for item in conflicts.items],
            message=message,
        )
        return ToolResult(response, (memory.id,), outcome)

    def _erase_memories(
        self, db: sqlite3.Connection, call: ToolCall[ForgetArguments], now: float
    ) -> ToolResult:
        memory_writer, readers = self._service.memory_writer, call.scope.readers
        audience = memory_writer.get_audience(db)
        readable = audience.get_readable_channels(readers)
        channels = [c.id for c in list_channels(call.caller, audience) if c.id in readable]
        context = TransactionContext(
            db, memory_writer, call.caller.principal, readers, now, channels
        )
        erasable: dict[MemoryId, Memory] = {}
        missing_ids, forbidden_ids = [], []
        for requested_id in call.arguments.memory_ids:
            own_proposals = [
                p for p in context.find_proposals(requested_id) if p.author == call.key
            ]
            match listings.find_by_id(db, requested_id, readable) + own_proposals:
                case [memory] if context.can_change(memory):
                    erasable[memory.id] = memory
                case [_]:
                    forbidden_ids.append(requested_id)
                case _:
                    missing_ids.append(requested_id)
        if forbidden_ids:
            rule = "Only its author, or an owner or admin of its channel, can forget"
            raise ApiError(
                ErrorCode.FORBIDDEN, f"Nothing was erased. {rule} {', '.join(forbidden_ids)}."
            )
        outbox_entries: Sequence[OutboxEntry] = ()
        if erasable:
            _, erasure_result = mutations.erase_memories(context, list(erasable.values()))
            outbox_entries = erasure_result.outbox_entries
        status = "forgotten" if erasable else "not_found"
        response = ForgetResponse(
            status=status,
            silo_id=call.scope.bucket,
            deleted_count=len(erasable),
            deleted_memory_ids=list(erasable),
            not_found_ids=missing_ids,
            remote_copies_to_erase=len(outbox_entries),
        )
        return ToolResult(response, tuple(erasable), status)
