"""Printing `ResultItem`s as text or JSON."""

from silobuzz.cli.output import print_report
from silobuzz.common.text import collapse_whitespace
from silobuzz.domain.answers import DisplayNames
from silobuzz.domain.memory import Commitment, Memory, ResultItem
from silobuzz.domain.reactions import ReactionKind
from silobuzz.nlp.text.excerpts import extract_excerpt
from silobuzz.nlp.text.user_keys import replace_user_keys
from silobuzz.services.answers.formatting import (
    describe_state,
    format_date,
    format_label,
    list_related,
    shorten_id,
)
from silobuzz.services.answers.recall import RecallResult
from silobuzz.transports.links import build_source_link


def print_items(
    result: RecallResult,
    *,
    as_json: bool,
    empty_text: str,
    query: str = "",
    is_full_text: bool = False,
) -> None:
    items, display_names = result.items, result.display_names
    entries = [
        f"{number}. {format_item(item, display_names, query, is_full_text)}"
        for number, item in enumerate(items, 1)
    ]
    print_report(
        as_json,
        [serialize_item(item, display_names) for item in items],
        *entries or [empty_text],
    )


def format_item(
    item: ResultItem, display_names: DisplayNames, query: str = "", is_full_text: bool = False
) -> str:
    memory, state = item.memory, describe_state(item, display_names).plain_text
    excerpt = extract_excerpt(replace_user_keys(memory.text, display_names.names), query)
    text = collapse_whitespace(memory.text) if is_full_text else excerpt
    return "\n   ".join(
        [
            f"[{format_label(item, display_names)}] {text}",
            f"{_format_source(memory, display_names)} (id {shorten_id(memory.id)})",
            *filter(None, [collapse_whitespace(state)]),
            *(_format_related(*related, display_names) for related in list_related(item)),
        ]
    )


def _format_related(other: Memory, relation: str, text: str, display_names: DisplayNames) -> str:
    return f"{relation}{f' “{text}” —' if text else ''} {_format_source(other, display_names)}"


def _format_source(memory: Memory, display_names: DisplayNames) -> str:
    author_and_channel = " in ".join(
        filter(
            None, [display_names.get_author_name(memory), display_names.get_channel_name(memory)]
        )
    )
    event = memory.event and f"event {memory.event[:8]}"
    if (link := build_source_link(memory, display_names)) and link.startswith("http"):
        event = link  # A terminal opens a web address, and not a `buzz://` one.
    return collapse_whitespace(
        ", ".join(
            filter(
                None,
                [author_and_channel, memory.credit, format_date(memory, display_names.zone), event],
            )
        )
    )


def serialize_item(item: ResultItem, display_names: DisplayNames) -> dict[str, object]:
    memory, commitment = item.memory, item.commitment or Commitment()
    return {
        "id": memory.id,
        "kind": memory.kind,
        "text": memory.text,
        "origin": memory.origin,
        "channel": memory.channel,
        "channel_name": display_names.get_channel_name(memory) or None,
        "author": memory.author or None,
        "author_name": display_names.names.get(memory.author),
        "credit": memory.credit or None,
        "created_at": memory.created_at or None,
        "event": memory.event,
        "link": build_source_link(memory, display_names),
        "support": [other.id for other in item.support],
        "replaced_by": item.replaced_by and item.replaced_by.id,
        "done": memory.id in display_names.done,
        "closed_by": item.closed_by and item.closed_by.id,
        "owners": [{"key": key, "name": display_names.names.get(key)} for key in commitment.owners],
        "due": commitment.due,
        "is_overdue": commitment.is_overdue,
        "agreed_by": item.list_reactors(ReactionKind.APPROVE),
        "kept_by": item.list_reactors(ReactionKind.KEEP),
    }
