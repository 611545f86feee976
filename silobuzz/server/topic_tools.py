"""The tools for topics, experts and entities."""

import secrets
import sqlite3
import time
from collections.abc import Callable, Mapping, Sequence

import attrs
import cattrs

from silobuzz.domain.answers import DisplayNames, list_cited_memories
from silobuzz.domain.memory import MemoryId, ResultItem
from silobuzz.domain.topics import RuleAction, TopicRule
from silobuzz.domain.transport import Renderer
from silobuzz.journal.queues import replies
from silobuzz.journal.tables.grants import Access
from silobuzz.server import results
from silobuzz.server.errors import ApiError, ErrorCode
from silobuzz.server.tool_arguments import (
    EditTopicsArguments,
    EntitiesArguments,
    TopicArguments,
    TopicsArguments,
)
from silobuzz.server.tool_calls import ToolCall, ToolResult
from silobuzz.server.tool_results import (
    EditTopicsResponse,
    EntitiesResponse,
    ExpertsResponse,
    ModelSummary,
    RecalledMemory,
    ToolResponse,
    TopicResponse,
    TopicsResponse,
)
from silobuzz.services.answers.filters import FilterArguments, load_filter
from silobuzz.services.answers.recall import RecallService
from silobuzz.services.answers.summaries import Summarizer
from silobuzz.services.topics import editing, listing, serialization
from silobuzz.services.topics.experts import find_experts
from silobuzz.services.topics.status import TopicStatus, get_topic_status

_NO_NAMES = DisplayNames({}, {})
_converter = cattrs.Converter()
for _built_type in (RecalledMemory, ModelSummary):
    _converter.register_structure_hook(_built_type, lambda value, _: value)


@attrs.frozen
class TopicTools:
    _service: RecallService
    _renderer: Renderer
    _summarizer: Summarizer

    async def get_status(self, call: ToolCall[TopicArguments]) -> ToolResult:
        status, readers = await self._require_status(call), call.scope.readers
        summary = await self._summarizer.summarize_items(
            readers, status.summary_task, status.items, now=time.time()
        )
        # A language model takes seconds, in which a source may be forgotten or hidden.
        quotes = (*list_cited_memories(status.items), *status.name_sources)
        is_forgotten = await self._service.journal.read(replies.has_forgotten_quotes, quotes)
        if is_forgotten or await self._service.prepare_read(readers) != status.topic.readable:
            status, summary = await self._require_status(call), None
        names, cited = status.display_names, summary.citations if summary else ()
        citations = [results.build_citation(self._renderer, memory, names) for memory in cited]
        fields = serialization.serialize_status(status, self._get_serializer(names))
        fields["summary"] = summary and ModelSummary(summary.text, citations)
        return self._build_result(TopicResponse, call.scope.bucket, fields, status.items, names)

    async def list_topics(self, call: ToolCall[TopicsArguments]) -> ToolResult:
        arguments, readers = call.arguments, call.scope.readers
        bounds = FilterArguments(since=arguments.since, until=arguments.until)
        memory_filter = await load_filter(self._service, readers, bounds, call.key)
        period = listing.get_active_period(memory_filter, time.time())
        listed = await listing.list_active_topics(
            self._service, readers, period, arguments.max_results
        )
        names, items = listed.display_names, [topic.latest for topic in listed.topics]
        fields = {"topics": serialization.serialize_topics(listed, self._get_serializer(names))}
        return self._build_result(TopicsResponse, call.scope.bucket, fields, items, names)

    async def list_experts(self, call: ToolCall[TopicArguments]) -> ToolResult:
        report = await find_experts(self._service, call.scope.readers, call.arguments.name)
        names, items = (report.display_names, report.items) if report else (_NO_NAMES, [])
        experts = report and serialization.serialize_experts(report, self._get_serializer(names))
        fields = {"experts": experts or []}
        return self._build_result(ExpertsResponse, call.scope.bucket, fields, items, names)

    async def list_entities(self, call: ToolCall[EntitiesArguments]) -> ToolResult:
        limit = call.arguments.max_results
        listed = await listing.list_entities(self._service, call.scope.readers, limit)
        fields = {
            "silo_id": call.scope.bucket,
            "entities": serialization.serialize_entities(listed),
        }
        source_ids = dict.fromkeys(m.id for entry in listed for m in entry.name_sources)
        return ToolResult(_converter.structure(fields, EntitiesResponse), tuple(source_ids))

    async def edit_topics(self, call: ToolCall[EditTopicsArguments]) -> ToolResult:
        arguments, scope = call.arguments, call.scope

        def record_rule(db: sqlite3.Connection) -> TopicRule:
            channel = self._service.memory_writer.get_audience(db).channels.get(scope.channel)
            is_admin = channel and editing.can_edit_topics(call.key, channel)
            if scope.access is Access.READ or not is_admin:
                raise ApiError(
                    ErrorCode.FORBIDDEN, "Only an owner or admin of `channel` can edit topics."
                )
            return editing.record_rule(
                db,
                RuleAction(arguments.action),
                (arguments.name, arguments.target),
                rule_id=MemoryId(secrets.token_hex(8)),
                channel=scope.channel,
                author=call.key,
                created_at=int(time.time()),
            )

        try:
            rule = await self._service.journal.write(record_rule)
        except editing.InvalidRule as error:
            raise ApiError(ErrorCode.INVALID, str(error)) from None
        response = EditTopicsResponse(status="stored", silo_id=scope.bucket)
        return ToolResult(response, (rule.id,), response.status)

    async def _require_status(self, call: ToolCall[TopicArguments]) -> TopicStatus:
        if status := await get_topic_status(self._service, call.scope.readers, call.arguments.name):
            return status
        raise ApiError(ErrorCode.NOT_FOUND, "No such topic. silo_topics lists the active ones.")

    def _get_serializer(self, names: DisplayNames) -> Callable[[ResultItem], RecalledMemory]:
        return lambda item: results.build_recalled_memory(self._renderer, item, 0, names, "")

    def _build_result(
        self,
        response_type: type[ToolResponse],
        silo_id: str,
        fields: Mapping[str, object],
        items: Sequence[ResultItem],
        names: DisplayNames,
    ) -> ToolResult:
        attribution = results.format_attribution(self._renderer, items, names, time.time())
        document = {"silo_id": silo_id, **fields, "attribution": attribution}
        response = _converter.structure(document, response_type)
        return ToolResult(response, tuple(item.memory.id for item in items))
