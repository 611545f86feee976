"""Building the citations and the attribution line of a tool's result."""

import time
from collections.abc import Sequence

from silobuzz.domain.answers import DisplayNames, Name, Paragraph
from silobuzz.domain.channels import get_source_channel
from silobuzz.domain.ids import UserId
from silobuzz.domain.memory import Commitment, Memory, MemoryId, ResultItem
from silobuzz.domain.reactions import ReactionKind
from silobuzz.domain.transport import Renderer
from silobuzz.nlp.text.excerpts import extract_excerpt
from silobuzz.server.tool_arguments import CONTENT_CHARACTERS_MAX
from silobuzz.server.tool_results import (
    Citation,
    Correction,
    FeedbackResponse,
    Person,
    RatedQuestion,
    RecalledMemory,
)
from silobuzz.services.answers.formatting import format_count, format_date
from silobuzz.services.answers.recall import RecallResult
from silobuzz.services.feedback.report import FeedbackEntry, FeedbackReport

_LISTED_SOURCES_MAX = 5
_UNITS = (("day", 86400), ("hour", 3600), ("minute", 60))


def build_recalled_memory(
    renderer: Renderer, item: ResultItem, rank: int, display_names: DisplayNames, query: str
) -> RecalledMemory:
    """Derive `score` from the 0-based `rank`, as a current version may outrank a better match."""
    memory, commitment = item.memory, item.commitment or Commitment()
    return RecalledMemory(
        id=memory.id,
        type=memory.kind.value,
        content=format_content(memory, query),
        score=round(1 / (rank + 1), 3),
        replaced_by=item.replaced_by.id if item.replaced_by else None,
        done=memory.id in display_names.done,
        citation=build_citation(renderer, memory, display_names),
        support=[build_citation(renderer, other, display_names) for other in item.support],
        owners=list_people(commitment.owners, display_names),
        due=commitment.due.isoformat() if commitment.due else None,
        is_overdue=commitment.is_overdue,
        closed_by=build_citation(renderer, item.closed_by, display_names)
        if item.closed_by
        else None,
        agreed_by=list_people(item.list_reactors(ReactionKind.APPROVE), display_names),
        kept_by=list_people(item.list_reactors(ReactionKind.KEEP), display_names),
    )


def list_people(users: Sequence[UserId], display_names: DisplayNames) -> list[Person]:
    return [Person(user, display_names.names.get(user)) for user in users]


def build_feedback_result(renderer: Renderer, report: FeedbackReport) -> FeedbackResponse:
    names = report.display_names

    def build_question(entry: FeedbackEntry) -> RatedQuestion:
        request = entry.request
        return RatedQuestion(
            question=request.question or None,
            asker=Person(request.asker, names.names.get(request.asker)) if request.asker else None,
            channel=request.channel,
            channel_name=names.get_channel_label(request.channel) or None,
            link=renderer.build_message_link(request.channel, request.id, request.thread)
            if request.is_chat_message
            else None,
            updated_at=entry.updated_at,
            is_declined=entry.is_declined,
            liked_by=list_people(entry.liked_by, names),
            disliked_by=list_people(entry.disliked_by, names),
            corrections=[
                Correction(
                    content=format_content(m, ""), citation=build_citation(renderer, m, names)
                )
                for m in entry.corrections
            ],
            cited=[build_citation(renderer, memory, names) for memory in entry.cited],
        )

    return FeedbackResponse(
        questions=list(map(build_question, report.entries)),
        liked_count=report.liked_count,
        next_cursor=report.next_cursor,
    )


def format_content(memory: Memory, query: str) -> str:
    if len(memory.text) <= CONTENT_CHARACTERS_MAX:
        return memory.text
    return extract_excerpt(memory.text, query, characters=CONTENT_CHARACTERS_MAX)


def build_citation(renderer: Renderer, memory: Memory, display_names: DisplayNames) -> Citation:
    return Citation(
        memory_id=memory.id,
        origin=memory.origin.value,
        author=memory.author or None,
        author_name=display_names.names.get(memory.author),
        credit=memory.credit or None,
        channel=get_source_channel(memory.channel)
        if memory.channel in display_names.channels
        else None,
        channel_name=display_names.get_channel_name(memory) or None,
        date=format_date(memory, display_names.zone) if memory.created_at else None,
        event=memory.event,
        link=renderer.build_permalink(memory, display_names),
    )


def format_attribution(
    renderer: Renderer, items: Sequence[ResultItem], display_names: DisplayNames, now: float
) -> str:
    """Return a line with the count of `items`, their sources and their ages."""
    memories = [item.memory for item in items]
    if not memories:
        return "No memories used."
    paragraphs = (_format_source(memory, display_names) for memory in memories)
    sources = list(dict.fromkeys(map(renderer.render_paragraph, paragraphs)))
    listed = sources[:_LISTED_SOURCES_MAX]
    if omitted_count := len(sources) - len(listed):
        listed.append(format_count(omitted_count, "other source"))
    count_text = format_count(len(memories), "memory", "memories")
    return f"{count_text} from {'; '.join(listed)}. {_format_age_range(memories, now)}."


def _format_source(memory: Memory, display_names: DisplayNames) -> Paragraph:
    author = Name(memory.credit or display_names.get_author_name(memory) or "an unknown source")
    if channel_name := display_names.get_channel_name(memory):
        return Paragraph.from_text(t"{author} in {Name(channel_name)}")
    return Paragraph((author,))


def _format_age_range(memories: Sequence[Memory], now: float) -> str:
    if not (times := [memory.created_at for memory in memories if memory.created_at]):
        return "Age unknown"
    span = " to ".join(
        dict.fromkeys(_format_age(now - timestamp) for timestamp in (max(times), min(times)))
    )
    return f"Age: {span}" + (", and some unknown" if len(times) < len(memories) else "")


def _format_age(seconds: float) -> str:
    candidates = (
        format_count(int(seconds // size), unit) for unit, size in _UNITS if seconds >= size
    )
    return next(candidates, "under a minute")


def build_citations(renderer: Renderer, cited: RecallResult) -> list[Citation]:
    return [build_citation(renderer, item.memory, cited.display_names) for item in cited.items]


def format_result_attribution(renderer: Renderer, cited: RecallResult) -> str:
    return format_attribution(renderer, cited.items, cited.display_names, time.time())


def list_memory_ids(cited: RecallResult) -> tuple[MemoryId, ...]:
    return tuple(item.memory.id for item in cited.items)
