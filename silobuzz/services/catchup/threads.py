"""The summary of one conversation: its outcome first, then how it began and what else was said."""

import itertools
import sqlite3
from collections.abc import Sequence

from silobuzz.domain.audience import Readers
from silobuzz.domain.ids import ChannelId, MessageId
from silobuzz.domain.memory import Kind, Memory, Origin, ResultItem
from silobuzz.domain.paging import FIRST_PAGE, PageCursor
from silobuzz.journal.tables import activity
from silobuzz.journal.tables.listings import ALL_TIME
from silobuzz.services.answers.recall import RecallService
from silobuzz.services.answers.threads import fetch_thread
from silobuzz.services.catchup.importance import ScoredMemory, measure_completeness, score_memories
from silobuzz.services.catchup.overview import ItemGroup, Overview, build_overview

PAGE_LENGTH = 8
_MESSAGES_READ_MAX = 500
_CONVERSATION_PAUSE_SECONDS = 2 * 3600
_OUTCOMES_CHECKED_MAX = 6
_OUTCOMES_MAX = 2
_OUTCOME_SHARE_MIN = 0.75
_IMPORTANCE_MIN = 0.2
_FIRST_MESSAGE_WEIGHT = 0.5
"""A message's weight as the outcome rises from this to 1 at the end of the conversation."""


async def summarize_thread(
    service: RecallService,
    readers: Readers,
    channel: ChannelId,
    root: MessageId | None,
    cursor: PageCursor = FIRST_PAGE,
) -> Overview:
    """Summarize the thread `root` of `channel`, or its latest conversation if `root` is None."""
    readable = await service.prepare_read(readers)
    messages = await service.journal.read(_load_messages, channel, root)
    messages = messages if channel in readable else []
    scored = await service.journal.read(score_memories, messages)
    tracker = service.track_changes(readable)

    candidates = _rank_outcomes(scored)[:_OUTCOMES_CHECKED_MAX]
    outcomes, later = _select_outcomes(await tracker.annotate(candidates), messages)
    has_outcome = any(entry.is_outcome for entry in scored)
    groups = [
        ItemGroup("Outcome" if has_outcome else "Where it stands", outcomes),
        ItemGroup("Changed since then", later),
    ]
    leading = [item.memory for item in outcomes]
    opening = [entry.memory for entry in scored[:1] if entry.memory not in leading]
    groups.append(ItemGroup("It began with", list(map(ResultItem, opening))))
    groups = groups if cursor.is_first_page else []

    ranked = sorted(scored, key=lambda entry: -entry.importance)
    notable = [entry for entry in ranked if entry.importance >= _IMPORTANCE_MIN]
    listed = [*leading, *opening] if cursor.is_first_page else []
    remaining = [m for m in cursor.omit_shown(e.memory for e in notable) if m not in listed]
    page_length = PAGE_LENGTH - sum(len(group.items) for group in groups)
    points = await tracker.annotate(sorted(remaining[:page_length], key=messages.index))
    groups += [
        ItemGroup("Action items", [i for i in points if i.memory.kind is Kind.ACTION_ITEM]),
        ItemGroup("Also said", [i for i in points if i.memory.kind is not Kind.ACTION_ITEM]),
    ]
    return await build_overview(
        service,
        readers,
        groups,
        has_more=len(remaining) > page_length,
        is_partial=len(messages) >= _MESSAGES_READ_MAX,
        context=[entry.memory for entry in ranked],
    )


async def summarize_reference(
    service: RecallService, readers: Readers, reference: str, cursor: PageCursor
) -> Overview:
    """Summarize the thread of the message id `reference`. Raises as `fetch_thread` does."""
    first_page = await fetch_thread(service, readers, reference, limit=1)
    for memory in (item.memory for item in first_page.items):
        return await summarize_thread(service, readers, memory.channel, get_root(memory), cursor)
    return Overview((), first_page.display_names)


def get_root(memory: Memory) -> MessageId:
    """Return the root of the thread of `memory`. One with no message is a thread by itself."""
    return memory.thread or memory.event or MessageId(memory.id)


def _load_messages(
    db: sqlite3.Connection, channel: ChannelId, root: MessageId | None
) -> list[Memory]:
    """Return the messages of the conversation, oldest first."""
    if root:
        return activity.list_thread(db, channel, root, _MESSAGES_READ_MAX)
    newest = activity.list_newest(db, [channel], ALL_TIME, _MESSAGES_READ_MAX)
    messages = [memory for memory in newest if memory.origin is Origin.MESSAGE]
    for count, (later, earlier) in enumerate(itertools.pairwise(messages), 1):
        # A single message after a pause is no conversation yet.
        if count > 1 and later.created_at - earlier.created_at > _CONVERSATION_PAUSE_SECONDS:
            return messages[:count][::-1]
    return messages[::-1]


def _rank_outcomes(scored: Sequence[ScoredMemory]) -> list[Memory]:
    """Return the messages that best tell how the conversation ended, the best first."""
    weights = {
        entry.memory: (entry.importance + entry.finality)
        * measure_completeness(entry.memory)
        * (_FIRST_MESSAGE_WEIGHT + (1 - _FIRST_MESSAGE_WEIGHT) * number / len(scored))
        for number, entry in enumerate(scored, 1)
        if number > 1 or entry.is_outcome or len(scored) == 1
    }
    weight_min = _OUTCOME_SHARE_MIN * max(weights.values(), default=0)
    return sorted((m for m in weights if weights[m] >= weight_min), key=lambda m: -weights[m])


def _select_outcomes(
    candidates: Sequence[ResultItem], messages: Sequence[Memory]
) -> tuple[list[ResultItem], list[ResultItem]]:
    """Return the outcomes that the conversation ended with, and what has since replaced them."""
    by_id = {item.memory.id: item for item in candidates}
    outcomes = {}
    for candidate in candidates:
        item = candidate
        for _ in candidates:
            if item.replaced_by and item.replaced_by in messages:
                item = by_id.get(item.replaced_by.id, ResultItem(item.replaced_by))
        outcomes[item.memory.id] = item
    selected = list(outcomes.values())[:_OUTCOMES_MAX]
    successors = dict.fromkeys(item.replaced_by for item in selected)
    return selected, [ResultItem(m) for m in successors if m and m not in messages]
