"""What an agent should know before a task, and the handoff that it leaves for the next."""

import itertools
from collections.abc import Mapping, Sequence

import attrs

from silobuzz.common.text import collapse_whitespace
from silobuzz.domain.answers import Code, DisplayNames, Name, Paragraph
from silobuzz.domain.audience import Readers
from silobuzz.domain.memory import Kind, Memory, ResultItem
from silobuzz.domain.transport import Renderer
from silobuzz.nlp.text.excerpts import extract_excerpt
from silobuzz.nlp.text.terms import extract_terms
from silobuzz.services.answers import lists
from silobuzz.services.answers.formatting import format_date, shorten_id
from silobuzz.services.answers.recall import RecallService

_RECALLED_MAX = 12
_NEWEST_MAX = 20
_LINE_CHARACTERS = 360
_TASK_PREFIX = "Task: "
_LISTED_KINDS = (Kind.ACTION_ITEM, Kind.HANDOFF, Kind.DECISION, Kind.PREFERENCE, Kind.EXPLICIT)
_HEADINGS = {
    Kind.HANDOFF: "Handoffs",
    Kind.DECISION: "Decisions",
    Kind.PREFERENCE: "Constraints and facts",
    Kind.EXPLICIT: "Constraints and facts",
    Kind.FACT: "Constraints and facts",
    Kind.TALK: "Also said",
    Kind.ACTION_ITEM: "Open items",
}


@attrs.frozen
class Brief:
    text: str = attrs.field(repr=False)
    items: Sequence[ResultItem]
    """The items included in `text`, in the same order."""
    omitted_count: int
    display_names: DisplayNames


def format_handoff(task: str, parts: Mapping[str, Sequence[str]]) -> str:
    lines = (
        f"{title}: {'; '.join(map(collapse_whitespace, part))}" for title, part in parts.items()
    )
    return "\n".join([_TASK_PREFIX + collapse_whitespace(task), *lines])


async def build_brief(
    recall_service: RecallService,
    renderer: Renderer,
    readers: Readers,
    task: str,
    budget_characters: int,
) -> Brief:
    """Return the current memories relevant to `task`, or the newest of each kind if it is empty."""
    task_terms = set(extract_terms(task))

    def count_shared_terms(memory: Memory) -> int:
        return len(task_terms.intersection(extract_terms(_get_subject(memory))))

    def is_relevant(memory: Memory) -> bool:
        return not task or memory.kind is Kind.HANDOFF or count_shared_terms(memory) > 0

    newest = await lists.list_newest_by_kind(
        recall_service, readers, _LISTED_KINDS, _NEWEST_MAX, is_relevant
    )
    candidates, display_names = newest.items, newest.display_names
    if task:
        recalled = await recall_service.recall_memories(readers, task, limit=_RECALLED_MAX)
        # These names include the authors that a shared store has just reported.
        display_names = recalled.display_names
        open_items = (item for item in recalled.items if item.memory.id not in display_names.done)
        # Plain talk can fill the recall, so the newest of each kind are considered too.
        related = (item for item in candidates if count_shared_terms(item.memory))
        candidates = [
            *open_items,
            *sorted(related, key=lambda item: -count_shared_terms(item.memory)),
        ]
    handoffs = [item for item in (*newest.items, *candidates) if item.memory.kind is Kind.HANDOFF]
    handoffs.sort(key=lambda item: -item.memory.created_at)
    # A search may return, with no mark, what the list has found to be replaced.
    replaced_ids = {item.memory.id for item in newest.items if item.replaced_by}
    current = [
        item
        for item in candidates
        if item.memory.id not in replaced_ids and _is_current(item, handoffs)
    ]
    return _fit_budget(renderer, current, display_names, task, budget_characters)


def _get_subject(memory: Memory) -> str:
    if memory.kind is Kind.HANDOFF:
        return memory.text.partition("\n")[0].removeprefix(_TASK_PREFIX).casefold()
    return memory.text[:2000]


def _is_current(item: ResultItem, newest_handoffs: Sequence[ResultItem]) -> bool:
    """Return whether `item` is neither closed nor replaced, by a change or a newer handoff."""
    memory = item.memory
    if item.closed_by:
        return False
    if item.replaced_by or memory.kind is not Kind.HANDOFF:
        return not item.replaced_by
    same_task = (
        item.memory for item in newest_handoffs if _get_subject(item.memory) == _get_subject(memory)
    )
    return next(same_task, memory).id == memory.id


def _fit_budget(
    renderer: Renderer,
    items: Sequence[ResultItem],
    display_names: DisplayNames,
    task: str,
    budget: int,
) -> Brief:
    """Select `items` round-robin by section, so that a small `budget` has the best of each."""
    candidates: dict[str, dict[str, ResultItem]] = {heading: {} for heading in _HEADINGS.values()}
    for item in items:
        if heading := _HEADINGS.get(item.memory.kind):
            candidates[heading].setdefault(item.memory.text, item)
    chosen: dict[str, dict[str, ResultItem]] = {heading: {} for heading in candidates}
    remaining = budget
    rounds = itertools.zip_longest(*(section.values() for section in candidates.values()))
    for item in filter(None, itertools.chain.from_iterable(rounds)):
        heading, line = (
            _HEADINGS[item.memory.kind],
            renderer.render_paragraph(_format_line(item.memory, display_names, task, budget)),
        )
        line_length = len(f"\n{line}") + (0 if chosen[heading] else len(f"\n\n{heading}:"))
        if line_length <= remaining:
            remaining -= line_length
            chosen[heading][line] = item
    blocks = ("\n".join([f"{heading}:", *lines]) for heading, lines in chosen.items() if lines)
    included = [item for lines in chosen.values() for item in lines.values()]
    return Brief(
        "\n\n".join(blocks),
        included,
        sum(map(len, candidates.values())) - len(included),
        display_names,
    )


def _format_line(memory: Memory, display_names: DisplayNames, task: str, budget: int) -> Paragraph:
    if memory.kind is Kind.HANDOFF:
        text = extract_excerpt(memory.text.replace("\n", " | "), characters=budget // 2)
    else:
        text = extract_excerpt(memory.text, task, characters=min(_LINE_CHARACTERS, budget // 2))
    author = Name(display_names.get_author_name(memory) or "unknown")
    date = format_date(memory, display_names.zone)
    return Paragraph.from_text(t"- {Code(text)} ({author}, {date}, id {shorten_id(memory.id)})")
