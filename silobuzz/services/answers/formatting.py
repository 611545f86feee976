"""Plain-text labels, ids, dates and counts, shared by every interface."""

import datetime
from collections.abc import Sequence

from silobuzz.domain.answers import DisplayNames, Name, Paragraph
from silobuzz.domain.ids import UserId
from silobuzz.domain.memory import Kind, Memory, MemoryId, Origin, ResultItem
from silobuzz.domain.reactions import ReactionKind
from silobuzz.nlp.text.excerpts import extract_excerpt

_SUPPORT_CHARACTERS_MAX = 240
_NAMES_MAX = 5
_LABELS = {
    Kind.TALK: "Said",
    Kind.DECISION: "Decision",
    Kind.ACTION_ITEM: "Action item",
    Kind.PREFERENCE: "Preference",
    Kind.FACT: "Fact",
    Kind.EXPLICIT: "Noted",
    Kind.HANDOFF: "Handoff",
}


def format_label(item: ResultItem, display_names: DisplayNames) -> str:
    memory = item.memory
    is_blocker = item.commitment is not None and item.commitment.is_blocker
    labels = [
        "Blocker" if is_blocker and memory.kind in (Kind.TALK, Kind.FACT) else _LABELS[memory.kind]
    ]
    if item.replaced_by:
        labels.append(f"replaced {format_date(item.replaced_by, display_names.zone)}")
    if memory.id in display_names.done:
        labels.append("cleared" if is_blocker else "done")
    if item.commitment and item.commitment.is_overdue:
        labels.append("overdue")
    if memory.origin is Origin.IMPORTED:
        labels.append("imported")
    return ", ".join(labels)


def describe_state(item: ResultItem, display_names: DisplayNames) -> Paragraph:
    """Return the owners and the due date of `item`, and who reacted to it. It may be empty."""
    parts = []
    if (commitment := item.commitment) and not commitment.is_blocker:
        owners = _list_names("owner:", commitment.owners, display_names)
        parts += owners or [Paragraph.from_text("no owner known")]
        parts += [Paragraph.from_text(f"due {commitment.due}")] if commitment.due else []
    parts += _list_names("agreed by", item.list_reactors(ReactionKind.APPROVE), display_names)
    parts += _list_names("kept by", item.list_reactors(ReactionKind.KEEP), display_names)
    return Paragraph.from_text(*[piece for part in parts for piece in ("; ", part)][1:])


def _list_names(
    prefix: str, users: Sequence[UserId], display_names: DisplayNames
) -> list[Paragraph]:
    if not users:
        return []
    first, *others = (Name(display_names.get_user_name(user)) for user in users[:_NAMES_MAX])
    omitted_count = len(users) - _NAMES_MAX
    suffix = f" and {omitted_count} more" if omitted_count > 0 else ""
    return [Paragraph.from_text(t"{prefix} {first}", *(t", {name}" for name in others), suffix)]


def shorten_id(memory_id: MemoryId) -> str:
    return memory_id[:8]


def format_date(memory: Memory, zone: datetime.tzinfo) -> str:
    if not memory.created_at:
        return "date unknown"
    return datetime.datetime.fromtimestamp(memory.created_at, zone).date().isoformat()


def format_count(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def describe_support(memory: Memory, support: Memory) -> tuple[str, str]:
    """Return the words that introduce `support` below `memory`, and the part of it to quote."""
    if memory.origin is not Origin.MESSAGE:
        return "with", ""
    if support.created_at > memory.created_at and support.id in memory.support:
        return "agreed by", ""
    is_reply = support.id in memory.support or support.event in (memory.parent, memory.thread)
    excerpt = extract_excerpt(support.text, characters=_SUPPORT_CHARACTERS_MAX)
    return "in reply to" if is_reply else "after", excerpt


def list_related(item: ResultItem) -> list[tuple[Memory, str, str]]:
    """Return the messages to cite below `item`, each with its introduction and its quotation."""
    related = [(other, *describe_support(item.memory, other)) for other in item.support[:2]]
    closing = "cleared by" if item.commitment and item.commitment.is_blocker else "closed by"
    for other, relation in ((item.handed_over_by, "handed over by"), (item.closed_by, closing)):
        if other:
            excerpt = extract_excerpt(other.text, characters=_SUPPORT_CHARACTERS_MAX)
            related.append((other, relation, excerpt))
    return related
