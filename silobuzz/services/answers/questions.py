"""Answers a question: by a language model if there is one in time, or else with the cited list."""

from collections.abc import Sequence

import attrs

from silobuzz.domain.answers import (
    Answer,
    Paragraph,
    Quotation,
    Section,
    Summary,
    list_cited_memories,
)
from silobuzz.domain.audience import Readers
from silobuzz.domain.filters import NO_FILTER, MemoryFilter
from silobuzz.domain.ids import MessageId, UserId
from silobuzz.domain.memory import Memory
from silobuzz.domain.paging import FIRST_PAGE, PageCursor
from silobuzz.nlp.text.excerpts import extract_excerpt
from silobuzz.nlp.text.user_keys import replace_user_keys
from silobuzz.services.answers import evidence
from silobuzz.services.answers.forgotten_quotes import list_displayed_memories
from silobuzz.services.answers.reader import LanguageModelReader
from silobuzz.services.answers.recall import RecallResult, RecallService, build_heading
from silobuzz.services.answers.summaries import Summarizer
from silobuzz.services.feedback.corrections import lead_with_correction

_SILO_PROSE_CHARACTERS_MAX = 720


@attrs.frozen
class ComposedAnswer:
    result: RecallResult
    """It has no items if nothing answers the question."""
    prose: Summary | Paragraph | None = None
    sources: Sequence[Memory] = ()
    """Every memory that `prose` may draw on, whether it is cited or not."""

    def list_quotes(self) -> list[Memory]:
        """Return every memory that is displayed, or that `prose` may draw on."""
        return [*list_displayed_memories(self.result.items), *self.sources]

    def build_answer(self, question: str, topic: str = "") -> Answer:
        items = self.result.items
        named_topic = replace_user_keys(topic, self.result.display_names.names)
        subject = Quotation(extract_excerpt(named_topic, characters=120))
        heading = build_heading(self.result, t" about {subject}" if topic else "")
        if isinstance(self.prose, Summary):
            heading = Paragraph.from_text("Sources:")
        section = Section(heading, items)
        return Answer(
            [self.prose, section] if self.prose else [section],
            self.result.display_names,
            query=question,
            has_more=self.result.has_more,
            topic=topic,
            # The prose may use items that the transport drops from the section.
            quotes=(*list_cited_memories(items), *self.sources) if self.prose else (),
        )


@attrs.frozen
class AnswerService:
    """Answers the questions of chat and of `silo_ask`."""

    _service: RecallService
    _reader: LanguageModelReader | None = None

    @property
    def summarizer(self) -> Summarizer:
        return Summarizer(self._service, self._reader)

    async def answer_question(
        self,
        readers: Readers,
        question: str,
        *,
        asker: UserId,
        now: float | None = None,
        request_id: MessageId | None = None,
        memory_filter: MemoryFilter = NO_FILTER,
        cursor: PageCursor = FIRST_PAGE,
    ) -> ComposedAnswer:
        """`request_id` is the message that asks: if it is stored, it must not answer itself."""
        service = self._service
        request, offered = await service.build_request(readers, question, asker, now, memory_filter)
        request = attrs.evolve(request, cursor=cursor)
        reader = self._reader if cursor.is_first_page else None
        if reader and (reading := await reader.read_evidence(request, request_id)):
            readable = await service.prepare_read(readers)
            if await service.journal.read(
                evidence.are_passages_current, reading.passages, readable
            ):
                answer = reading.answer
                corrected = await service.journal.read(
                    lead_with_correction, attrs.evolve(request, channels=readable), answer.items
                )
                if corrected and corrected[0].memory not in [i.memory for i in answer.items[:1]]:
                    # The model's text depends on a corrected memory.
                    return ComposedAnswer(await service.build_result(readers, corrected, offered))
                return ComposedAnswer(
                    await service.build_result(readers, answer.items, offered),
                    Summary(answer.text) if answer.text else None,
                    [passage.memory for passage in reading.passages],
                )
        result = await service.run_request(readers, request, offered)
        items = [i for i in result.items if not request_id or i.memory.event != request_id]
        has_prose = items and not self._reader and memory_filter == NO_FILTER
        prose = await self._ask_silo(readers, request.text) if has_prose else None
        return ComposedAnswer(attrs.evolve(result, items=items), prose)

    async def _ask_silo(self, readers: Readers, question: str) -> Paragraph | None:
        remote = self._service.remote
        if not (remote and (prose := await remote.ask_silo(readers, question))):
            return None
        quotation = Quotation(extract_excerpt(prose, characters=_SILO_PROSE_CHARACTERS_MAX))
        return Paragraph.from_text(t"The silo says: {quotation}")
