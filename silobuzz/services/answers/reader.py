"""Has a language model read the evidence for a question or a summary, within a deadline."""

import contextlib
from collections.abc import Awaitable, Callable, Collection, Sequence
from datetime import tzinfo

import attrs
import structlog
import trio

from silobuzz.common.circuit_breaker import CircuitBreaker
from silobuzz.common.errors import ModelRefused, Outage
from silobuzz.domain.ids import MessageId
from silobuzz.domain.memory import Memory, MemoryId
from silobuzz.journal.tables import people
from silobuzz.models.builtin import load_models
from silobuzz.models.language import ModelScheduler, PromptTooLong
from silobuzz.nlp.llm.answers import CheckedAnswer, check_answer
from silobuzz.nlp.llm.passages import Passage
from silobuzz.nlp.llm.prompts import (
    build_reading_prompt,
    build_rewrite_prompt,
    build_summary_prompt,
)
from silobuzz.nlp.llm.quoting import estimate_tokens
from silobuzz.nlp.llm.replies import READING_FORMAT, REWRITE_FORMAT
from silobuzz.search.engine import ReadableChannels, SearchRequest
from silobuzz.search.references import resolve_references
from silobuzz.services.answers import evidence
from silobuzz.services.answers.recall import RecallService

log = structlog.get_logger()

_REWORDINGS_MAX = 3
_QUERY_CHARACTERS_MAX = 200
_REWRITE_DEADLINE_SHARE = 0.3
_CONTEXT_TOKENS_MIN = 1500


@attrs.frozen
class Reading:
    answer: CheckedAnswer
    passages: Sequence[Passage]
    next_query: str = attrs.field(repr=False)


class LanguageModelReader:
    def __init__(
        self,
        recall_service: RecallService,
        scheduler: ModelScheduler,
        *,
        deadline_seconds: float,
        context_tokens: int,
    ) -> None:
        self._service = recall_service
        self._scheduler = scheduler
        self._deadline_seconds = deadline_seconds
        self._context_tokens = context_tokens
        self._reading_breaker = CircuitBreaker(scheduler.name, deadline_seconds)
        self._rewrite_breaker = CircuitBreaker(
            "query rewriting", deadline_seconds * _REWRITE_DEADLINE_SHARE
        )

    async def read_evidence(
        self, request: SearchRequest, excluded_event: MessageId | None
    ) -> Reading | None:
        """Return the model's answer, or None if it is busy, down, late or unusable."""
        await trio.to_thread.run_sync(load_models)
        if not self._scheduler.is_available:
            return None
        deadline = trio.current_time() + self._deadline_seconds
        references = await self._service.journal.read(resolve_references, request)
        request = attrs.evolve(request, text=references.text)
        pinned_ids = [memory.id for memory in references.memories]
        queries: list[str] = []

        async def read_first() -> Reading | None:
            with self._scheduler.reserve_model():
                queries.extend(await self._rewrite_query(request.text))
                return await self._read_fitting(
                    lambda: self._read_once(request, queries, excluded_event, pinned_ids)
                )

        reading = await self._reading_breaker.try_call(read_first)
        if reading and reading.next_query:
            with (
                self._scheduler.reserve_model(),
                trio.move_on_at(deadline),
                contextlib.suppress(Outage, ModelRefused),
            ):
                queries.insert(0, reading.next_query)
                second = await self._read_once(
                    request, queries, excluded_event, pinned_ids, reading
                )
                reading = second or reading
        return reading

    async def summarize_memories(
        self,
        task: str,
        memories: Sequence[Memory],
        readable: ReadableChannels,
        now: float,
        zone: tzinfo,
    ) -> Reading | None:
        """Return the model's summary of `memories`, or None as `read_evidence` does."""
        if not self._scheduler.is_available:
            return None
        journal = self._service.journal
        names = (await journal.read_inline(people.get_people)).names

        async def read_memories() -> Reading | None:
            budget = self._get_token_budget(build_summary_prompt(task, [], now=now, zone=zone))
            passages = await journal.read(
                evidence.fit_passages, memories, task, readable, zone, budget
            )
            if not passages:
                return None
            prompt = build_summary_prompt(task, passages, now=now, zone=zone)
            return await self._complete_reading(prompt, passages, task, names.values())

        async def read_reserved() -> Reading | None:
            with self._scheduler.reserve_model():
                return await self._read_fitting(read_memories)

        return await self._reading_breaker.try_call(read_reserved)

    def _get_token_budget(self, empty_prompt: str) -> int:
        return self._context_tokens - READING_FORMAT.tokens_max - estimate_tokens(empty_prompt)

    async def _rewrite_query(self, question: str) -> list[str]:
        prompt, model = build_rewrite_prompt(question), self._scheduler.model
        output = await self._rewrite_breaker.try_call(
            lambda: model.complete_prompt(prompt, REWRITE_FORMAT)
        )
        reply = REWRITE_FORMAT.parse_output(output or "")
        queries = dict.fromkeys(map(_trim_query, reply.queries if reply else ()))
        return [query for query in queries if query not in ("", question)][:_REWORDINGS_MAX]

    async def _read_fitting(self, read: Callable[[], Awaitable[Reading | None]]) -> Reading | None:
        """Read, and lower the budget for good while the server finds the prompt too long."""
        while True:
            context_tokens = self._context_tokens
            try:
                return await read()
            except PromptTooLong:
                if context_tokens <= _CONTEXT_TOKENS_MIN:
                    raise
                self._context_tokens = max(context_tokens // 2, _CONTEXT_TOKENS_MIN)
                log.warning(
                    "LLM_CONTEXT_TOKENS exceeds the model's context", using=self._context_tokens
                )

    async def _read_once(
        self,
        request: SearchRequest,
        queries: Sequence[str],
        excluded_event: MessageId | None,
        pinned_ids: Sequence[MemoryId],
        previous: Reading | None = None,
    ) -> Reading | None:
        """Return None without calling the model if `previous` has read all that is found."""
        journal = self._service.journal
        names = (await journal.read_inline(people.get_people)).names

        def build_prompt(passages: Sequence[Passage]) -> str:
            return build_reading_prompt(
                request.text,
                passages,
                asker_name=names.get(request.asker, "") if request.asker else "",
                now=request.now,
                zone=request.zone,
                can_search=not previous,
            )

        budget = self._get_token_budget(build_prompt([]))
        cited_ids = [item.memory.id for item in previous.answer.items] if previous else []
        passages = await journal.read(
            evidence.gather_passages,
            self._service.search,
            request,
            queries,
            budget,
            excluded_event,
            dict.fromkeys([*pinned_ids, *cited_ids]),
        )
        read_ids = {passage.memory.id for passage in previous.passages} if previous else set()
        if all(passage.memory.id in read_ids for passage in passages):
            return None
        return await self._complete_reading(
            build_prompt(passages), passages, request.text, names.values()
        )

    async def _complete_reading(
        self, prompt: str, passages: Sequence[Passage], question: str, names: Collection[str]
    ) -> Reading | None:
        output = await self._scheduler.model.complete_prompt(prompt, READING_FORMAT)
        reply = READING_FORMAT.parse_output(output)
        answer = None
        if reply:
            answer = await trio.to_thread.run_sync(check_answer, reply, passages, question, names)
        if not (reply and answer):
            log.warning(
                "The model's reply was unusable", model=self._scheduler.name, task="reading"
            )
            return None
        if answer.items and not answer.text:
            log.info("Withheld a model's text that failed a check", model=self._scheduler.name)
        return Reading(answer, passages, _trim_query(reply.search))


def _trim_query(query: str) -> str:
    return query.strip()[:_QUERY_CHARACTERS_MAX]
