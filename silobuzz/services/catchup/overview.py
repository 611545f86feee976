"""What a digest and a thread summary return."""

import sqlite3
from collections.abc import Sequence

import attrs

from silobuzz.domain.answers import DisplayNames, list_cited_memories
from silobuzz.domain.audience import Readers
from silobuzz.domain.ids import UserId
from silobuzz.domain.memory import Memory, ResultItem
from silobuzz.domain.paging import PageCursor
from silobuzz.services.answers.evidence import are_memories_current
from silobuzz.services.answers.recall import RecallService
from silobuzz.services.answers.summaries import CitedSummary, Summarizer


@attrs.frozen
class ItemGroup:
    title: str = attrs.field(repr=False)
    """Untrusted: a topic's name comes from its messages."""
    items: Sequence[ResultItem]
    title_sources: Sequence[Memory] = ()
    """The memories whose words `title` repeats."""


@attrs.frozen
class Overview:
    groups: Sequence[ItemGroup]
    """The most important first. None of them is empty."""
    display_names: DisplayNames
    has_more: bool = False
    is_partial: bool = False
    """The scope has more messages than one request reads."""
    context: Sequence[Memory] = ()
    """Further messages that a language model may read, the most important first."""

    @property
    def items(self) -> list[ResultItem]:
        return [item for group in self.groups for item in group.items]


async def summarize_overview(
    summarizer: Summarizer,
    readers: Readers,
    overview: Overview,
    task: str,
    cursor: PageCursor,
    asker: UserId | None = None,
) -> CitedSummary | None:
    """Return a language model's summary, which only the first page has."""
    if not cursor.is_first_page:
        return None
    evidence = [*overview.items, *map(ResultItem, overview.context)]
    return await summarizer.summarize_items(
        readers, task, evidence, now=cursor.started_at, asker=asker
    )


async def build_overview(
    service: RecallService,
    readers: Readers,
    groups: Sequence[ItemGroup],
    *,
    has_more: bool,
    is_partial: bool,
    context: Sequence[Memory],
) -> Overview:
    """Add to the items of `groups` the support that is not listed, and check the audience again."""
    result = await service.build_result(readers, [item for group in groups for item in group.items])
    listed = {item.memory for item in result.items}
    completed = {
        item.memory.id: attrs.evolve(
            item, support=tuple(m for m in item.support if m not in listed)
        )
        for item in result.items
    }
    visible = [
        attrs.evolve(group, items=items)
        for group in groups
        if (items := [completed[i.memory.id] for i in group.items if i.memory.id in completed])
    ]
    return Overview(visible, result.display_names, has_more, is_partial, context)


async def refresh_overview(
    service: RecallService, readers: Readers, overview: Overview
) -> Overview:
    """Omit what was hidden, edited or forgotten since `overview` was built.

    Chat needs no such step: its reply is checked when it is stored and when it is sent.
    """
    readable = await service.prepare_read(readers)

    def omit_stale(db: sqlite3.Connection) -> list[ItemGroup]:
        return [
            attrs.evolve(group, items=items)
            for group in overview.groups
            if are_memories_current(db, group.title_sources, readable)
            and (
                items := [
                    i
                    for i in group.items
                    if are_memories_current(db, list_cited_memories([i]), readable)
                ]
            )
        ]

    return attrs.evolve(overview, groups=await service.journal.read(omit_stale))
