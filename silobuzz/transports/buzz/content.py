"""Parses the JSON content and the tags of received events."""

from collections.abc import Container
from typing import Any

from silobuzz.common.json_codec import from_json
from silobuzz.common.text import sanitize_text
from silobuzz.domain.ids import MessageId, UserId, is_hex_id
from silobuzz.transports.buzz import kinds
from silobuzz.transports.buzz.events import Event

_NAME_CHARACTERS_MAX = 80


def parse_json_content(event: Event) -> dict[str, Any]:
    """Return the JSON object in a profile or a system notice, or `{}` if there is none."""
    try:
        content = from_json(event.content)
    except ValueError:
        return {}
    return content if isinstance(content, dict) else {}


def get_display_name(profile: Event) -> str:
    content = parse_json_content(profile)
    for name in (content.get("display_name"), content.get("name")):
        if isinstance(name, str) and name.strip():
            return sanitize_text(" ".join(name.split()))[:_NAME_CHARACTERS_MAX]
    return ""


def get_author(event: Event, relay_keys: Container[UserId]) -> UserId:
    """Return the signer, or the user on whose behalf the relay signed, as for a workflow."""
    if event.pubkey in relay_keys:
        actor = event.get_tag_value("actor") or event.get_tag_value("p") or ""
        if is_hex_id(actor):
            return UserId(actor)
    return event.pubkey


def get_target(event: Event) -> MessageId | None:
    """Return the id that an edit, a deletion or a deletion notice refers to, if exactly one."""
    if event.kind == kinds.SYSTEM:
        notice = parse_json_content(event)
        targets = [notice.get("target_event_id")] if notice.get("type") == "message_deleted" else []
    else:
        targets = list(event.get_tag_values("e"))
    # With several targets, the relay authorizes one and clients apply another.
    match targets:
        case [str(target)] if is_hex_id(target):
            return MessageId(target)
    return None
