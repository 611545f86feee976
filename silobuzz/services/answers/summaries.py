"""A language model's short, cited summary of memories that another service has selected."""

from collections.abc import Sequence

import attrs

from silobuzz.domain.answers import Answer, Summary, list_cited_memories
from silobuzz.domain.audience import Member, Readers
from silobuzz.domain.ids import UserId
from silobuzz.domain.memory import Memory, ResultItem
from silobuzz.services.answers import evidence
from silobuzz.services.answers.reader import LanguageModelReader
from silobuzz.services.answers.recall import RecallService


@attrs.frozen
class CitedSummary:
    text: str = attrs.field(repr=False)
    """Untrusted prose, whose links, numbers, dates and names occur in `citations`."""
    citations: tuple[Memory, ...]
    sources: tuple[Memory, ...]
    """Every memory that the model has read. Forgetting one retracts an answer with `text`."""


@attrs.frozen
class Summarizer:
    _service: RecallService
    _reader: LanguageModelReader | None = None

    async def summarize_items(
        self,
        readers: Readers,
        task: str,
        items: Sequence[ResultItem],
        *,
        now: float,
        asker: UserId | None = None,
    ) -> CitedSummary | None:
        """Return a summary of `items` for `task`, such as "What is the state of Nordvik?".

        `items` are in order of importance: the last are dropped to fit the model's context.
        Dates are in the time zone of `asker`.
        Returns None if there is no model, if it is late, if its text fails a check, or if a source
        was edited, forgotten or hidden from `readers` while it ran.
        """
        if not (self._reader and items):
            return None
        readable = await self._service.prepare_read(readers)
        memories = [m for m in list_cited_memories(items) if m.channel in readable]
        zone = await self._service.get_time_zone(
            readers.key if isinstance(readers, Member) else asker
        )
        reading = await self._reader.summarize_memories(task, memories, readable, now, zone)
        if not (reading and reading.answer.text):
            return None
        readable = await self._service.prepare_read(readers)
        if not await self._service.journal.read(
            evidence.are_passages_current, reading.passages, readable
        ):
            return None
        return CitedSummary(
            reading.answer.text,
            tuple(item.memory for item in reading.answer.items),
            tuple(passage.memory for passage in reading.passages),
        )


def prepend_summary(answer: Answer, summary: CitedSummary | None) -> Answer:
    """Return `answer` with `summary` and links to its citations as the first block."""
    if not summary:
        return answer
    return attrs.evolve(
        answer,
        blocks=[Summary(summary.text, summary.citations), *answer.blocks],
        quotes=(*summary.citations, *answer.quotes, *summary.sources),
    )
