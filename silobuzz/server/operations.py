"""The handler of each tool, for every interface. Arguments are already validated."""

from collections.abc import Awaitable, Callable
from typing import Any

import attrs

from silobuzz.agent.priority_gate import PriorityGate
from silobuzz.domain.ids import UserId
from silobuzz.domain.transport import Renderer
from silobuzz.nlp.protocols import Classifier
from silobuzz.server import cache_warming
from silobuzz.server.catchup_tools import CatchupTools
from silobuzz.server.reading_tools import ReadingTools
from silobuzz.server.tool_calls import ToolCall, ToolResult
from silobuzz.server.topic_tools import TopicTools
from silobuzz.server.work_tools import WorkTools
from silobuzz.server.writing_tools import WritingTools
from silobuzz.services.answers.audience_lease import AudienceLease
from silobuzz.services.answers.questions import AnswerService
from silobuzz.services.answers.recall import RecallService
from silobuzz.services.commitments.open_items import list_blockers, list_open_items


@attrs.frozen
class Operations:
    recall_service: RecallService
    _renderer: Renderer
    _answer_service: AnswerService
    _wake_workers: Callable[[], None]
    lease: AudienceLease
    denied_keys: frozenset[UserId]
    _classifier: Classifier
    _priority_gate: PriorityGate

    async def execute_call(self, name: str, call: ToolCall[Any]) -> ToolResult:
        """Run the tool `name`. Background work yields to it, as to a request in chat."""
        with self._priority_gate.claim_foreground():
            return await OPERATIONS[name](self, call)

    async def warm_caches(self) -> None:
        await cache_warming.warm_caches(self.recall_service, self._priority_gate)

    @property
    def reading_tools(self) -> ReadingTools:
        return ReadingTools(self.recall_service, self._renderer, self._answer_service)

    @property
    def writing_tools(self) -> WritingTools:
        return WritingTools(
            self.recall_service, self._renderer, self._classifier, self._wake_workers
        )

    @property
    def catchup_tools(self) -> CatchupTools:
        summarizer = self._answer_service.summarizer
        return CatchupTools(self.recall_service, self._renderer, summarizer, self._wake_workers)

    @property
    def topic_tools(self) -> TopicTools:
        return TopicTools(self.recall_service, self._renderer, self._answer_service.summarizer)

    @property
    def work_tools(self) -> WorkTools:
        return WorkTools(self.recall_service, self._renderer)


OPERATIONS: dict[str, Callable[[Operations, ToolCall[Any]], Awaitable[ToolResult]]] = {
    "get_scope": lambda operations, call: operations.reading_tools.get_scope(call),
    "silo_brief": lambda operations, call: operations.reading_tools.build_brief(call),
    "silo_recall": lambda operations, call: operations.reading_tools.recall_memories(call),
    "silo_ask": lambda operations, call: operations.reading_tools.ask_question(call),
    "silo_thread": lambda operations, call: operations.reading_tools.fetch_thread(call),
    "silo_summarize": lambda operations, call: operations.catchup_tools.summarize_thread(call),
    "silo_digest": lambda operations, call: operations.catchup_tools.build_digest(call),
    "silo_subscriptions": lambda operations, call: operations.catchup_tools.list_subscriptions(
        call
    ),
    "silo_topic": lambda operations, call: operations.topic_tools.get_status(call),
    "silo_topics": lambda operations, call: operations.topic_tools.list_topics(call),
    "silo_experts": lambda operations, call: operations.topic_tools.list_experts(call),
    "silo_entities": lambda operations, call: operations.topic_tools.list_entities(call),
    "silo_edit_topics": lambda operations, call: operations.topic_tools.edit_topics(call),
    "silo_todos": lambda operations, call: operations.work_tools.list_items(call, list_open_items),
    "silo_blocked": lambda operations, call: operations.work_tools.list_items(call, list_blockers),
    "silo_feedback": lambda operations, call: operations.work_tools.list_feedback(call),
    "silo_done": lambda operations, call: operations.work_tools.update_item(call),
    "silo_remember": lambda operations, call: operations.writing_tools.submit_memory(call),
    "silo_handoff": lambda operations, call: operations.writing_tools.submit_handoff(call),
    "silo_forget": lambda operations, call: operations.writing_tools.forget_memories(call),
}
