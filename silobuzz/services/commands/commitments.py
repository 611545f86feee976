"""The handlers of `!todos`, `!blocked`, `!done` and `!reopen`, and of their natural wordings."""

from collections.abc import Awaitable, Callable

import attrs

from silobuzz.domain.answers import Answer, Code, Name, Paragraph, Section
from silobuzz.domain.memory import Kind, Memory
from silobuzz.journal.tables import listings, work_items
from silobuzz.journal.tables.marks import MarkAction
from silobuzz.services.answers.formatting import shorten_id
from silobuzz.services.answers.recall import RecallResult
from silobuzz.services.answers.summaries import prepend_summary
from silobuzz.services.commands.context import QueryContext, TransactionContext
from silobuzz.services.commands.errors import CommandDeclined
from silobuzz.services.commitments import filters, open_items
from silobuzz.services.commitments.filters import ItemFilter, PersonNotFound


@attrs.frozen
class _Listing:
    noun: str
    hint: Paragraph
    summary_task: str
    list_items: Callable[..., Awaitable[RecallResult]]


_TODOS = _Listing(
    "open action items",
    Paragraph.from_text(t"Close one with {Code('!done <id>')}."),
    "Who has to do what, and by when?",
    open_items.list_open_items,
)
_BLOCKERS = _Listing(
    "open blockers",
    Paragraph.from_text(t"Clear one with {Code('!done <id>')}."),
    "What is blocked, and what is it waiting for?",
    open_items.list_blockers,
)


async def list_action_items(context: QueryContext, argument: str) -> Answer:
    return await _build_list(
        context, _TODOS, await _read_filter(context, filters.parse_argument, argument)
    )


async def list_blockers(context: QueryContext, argument: str) -> Answer:
    return await _build_list(
        context, _BLOCKERS, await _read_filter(context, filters.parse_argument, argument)
    )


async def answer_todos_question(context: QueryContext, text: str) -> Answer | None:
    return await _answer_question(context, _TODOS, text)


async def answer_blockers_question(context: QueryContext, text: str) -> Answer | None:
    return await _answer_question(context, _BLOCKERS, text)


def close_item(context: TransactionContext, item: Memory) -> Answer:
    _mark_work_item(context, item, MarkAction.DONE)
    return Answer.from_text(f"Marked as done (id {shorten_id(item.id)}).")


def reopen_item(context: TransactionContext, item: Memory) -> Answer:
    """The answer does not say whether `item` was closed, which a hidden message may decide."""
    _mark_work_item(context, item, MarkAction.REOPEN)
    return Answer.from_text(f"Marked as open (id {shorten_id(item.id)}).")


def _mark_work_item(context: TransactionContext, memory: Memory, action: MarkAction) -> None:
    is_action_item = listings.get_content_kind(context.db, memory) is Kind.ACTION_ITEM
    if not (is_action_item or work_items.filter_blockers(context.db, [memory.id])):
        raise CommandDeclined(f"That is not an action item (id {shorten_id(memory.id)}).")
    for memory_id in set(
        listings.find_equivalent_ids(context.db, memory, context.readable_channels)
    ):
        context.mark_memory(memory_id, action)


async def _read_filter(
    context: QueryContext, parse: Callable[..., ItemFilter], text: str
) -> ItemFilter:
    service, request = context.recall_service, context.request
    readable = await service.prepare_read(context.readers)
    try:
        return await service.journal.read(parse, readable, text, request.asker, request.created_at)
    except PersonNotFound as error:
        raise CommandDeclined(str(error)) from None


async def _answer_question(context: QueryContext, listing: _Listing, text: str) -> Answer | None:
    """Return None, and so search, if `text` names a subject that no open item has."""
    service, selected = (
        context.recall_service,
        await _read_filter(context, filters.parse_filter, text),
    )
    if selected.subject_terms:
        # On every page, so that `!more` does not widen the list after its last item.
        matching = await listing.list_items(
            service, context.readers, selected.person, 1, is_relevant=selected.matches_memory
        )
        if not matching.items:
            if selected.has_proper_noun:
                return None
            selected = attrs.evolve(selected, subject_terms=frozenset())
    return await _build_list(context, listing, selected)


async def _build_list(context: QueryContext, listing: _Listing, selected: ItemFilter) -> Answer:
    def is_relevant(memory: Memory) -> bool:
        return selected.matches_memory(memory) and not context.cursor.has_shown(memory)

    result = await listing.list_items(
        context.recall_service, context.readers, selected.person, is_relevant=is_relevant
    )
    request, noun = context.request, listing.noun
    suffix = " on that subject" if selected.subject_terms else ""
    if not selected.person:
        title, empty = t"{noun.capitalize()}", t"I know of no {noun}."
    elif selected.person == request.asker:
        title, empty = t"Your {noun}", t"I know of no {noun} of yours."
    else:
        name = Name(result.display_names.get_user_name(selected.person))
        title, empty = t"{noun.capitalize()} of {name}", t"I know of no {noun} of {name}."
    if not result.items:
        return Answer.from_text(empty)
    section = Section(Paragraph.from_text(title, suffix, ". ", listing.hint), result.items)
    answer = Answer([section], result.display_names, has_more=result.has_more)
    if not context.cursor.is_first_page:
        return answer
    summary = await context.services.answer_service.summarizer.summarize_items(
        context.readers, listing.summary_task, result.items, now=request.created_at
    )
    return prepend_summary(answer, summary)
