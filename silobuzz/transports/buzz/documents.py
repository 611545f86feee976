"""Decodes notes (NIP-23) and repository events (NIP-34), which belong to no channel."""

from silobuzz.common.text import sanitize_text
from silobuzz.domain.documents import (
    DocumentDeleted,
    DocumentHeader,
    DocumentType,
    ItemState,
    RepositoryAnnounced,
)
from silobuzz.domain.ids import ChannelId, MessageId, is_hex_id
from silobuzz.domain.memory import derive_id
from silobuzz.transports.buzz import kinds
from silobuzz.transports.buzz.events import Event

_ITEM_TYPES = {kinds.ISSUE: DocumentType.ISSUE, kinds.PULL_REQUEST: DocumentType.PULL_REQUEST}
_STATES = {
    kinds.STATUS_OPEN: ItemState.OPEN,
    kinds.STATUS_RESOLVED: ItemState.RESOLVED,
    kinds.STATUS_CLOSED: ItemState.CLOSED,
    kinds.STATUS_DRAFT: ItemState.DRAFT,
}


def decode_header(event: Event) -> DocumentHeader | None:
    """Return None if `event` is not a well-formed note, issue, pull request or comment."""
    author, created_at = event.pubkey, event.created_at
    if event.kind == kinds.NOTE:
        address = _normalize_address(_build_address(event))
        return DocumentHeader(event.id, DocumentType.NOTE, author, created_at, address)
    if item_type := _ITEM_TYPES.get(event.kind):
        addresses = (a for a in event.get_tag_values("a") if a.startswith(f"{kinds.REPOSITORY}:"))
        address = _normalize_address(next(addresses, ""))
        return DocumentHeader(event.id, item_type, author, created_at, address) if address else None
    if event.kind in kinds.ITEM_COMMENTS and (root := _get_root(event)):
        state = _STATES.get(event.kind)
        return DocumentHeader(event.id, DocumentType.COMMENT, author, created_at, "", root, state)
    return None


def decode_preview(event: Event) -> DocumentHeader | RepositoryAnnounced | DocumentDeleted | None:
    """Decode `event` without its text."""
    if event.kind == kinds.REPOSITORY:
        # As on the relay, only the first tag counts.
        channel = ChannelId(sanitize_text(event.get_tag_value("buzz-channel") or "").lower())
        address = _normalize_address(_build_address(event))
        return RepositoryAnnounced(
            event.id, address, event.pubkey, event.created_at, channel or None
        )
    if event.kind != kinds.DELETION:
        return decode_header(event)
    targets = [*event.get_tag_values("e"), *event.get_tag_values("a")]
    if len(targets) != 1:
        return None
    return DocumentDeleted(event.id, event.pubkey, event.created_at, _normalize_address(targets[0]))


def _build_address(event: Event) -> str:
    return f"{event.kind}:{event.pubkey}:{event.get_tag_value('d') or ''}"


def _normalize_address(address: str) -> str:
    """Hash a note's address, whose slug would otherwise remain after the note is forgotten."""
    address = sanitize_text(address)
    return derive_id(address) if address.startswith(f"{kinds.NOTE}:") else address


def _get_root(event: Event) -> MessageId | None:
    tags = [tag for tag in event.tags if len(tag) > 1 and tag[0] == "e" and is_hex_id(tag[1])]
    marked = [tag for tag in tags if len(tag) > 3 and tag[3] == "root"]
    return next((MessageId(tag[1]) for tag in marked or tags), None)
