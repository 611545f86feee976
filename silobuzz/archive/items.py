"""Reading and writing one memory of `silo.json`. Its metadata extends onesilo-node's."""

import contextlib
from collections.abc import Collection
from typing import Any

import attrs

from silobuzz.archive.fields import (
    Identifier,
    JsonObject,
    Label,
    RequiredText,
    format_timestamp,
    is_memory_id,
    parse_timestamp,
    structure_object,
    unstructure_object,
)
from silobuzz.archive.manifest import Manifest
from silobuzz.archive.slack_items import is_slack_record, list_slack_mentions, restore_slack_message
from silobuzz.common.text import sanitize_text
from silobuzz.domain.audience import BUCKET_CHANNEL_PREFIX
from silobuzz.domain.channels import get_source_channel
from silobuzz.domain.documents import DocumentType, ItemState, format_credit
from silobuzz.domain.ids import ChannelId, MessageId, UserId, is_hex_id
from silobuzz.domain.memory import QUOTED, Kind, Memory, MemoryId, Origin, derive_id, get_memory_id
from silobuzz.domain.reactions import Reaction, ReactionKind
from silobuzz.journal.tables.channels import OVERLAP_SECONDS
from silobuzz.nlp.intent.commands import extract_note, extract_quotation
from silobuzz.nlp.text.secrets import mask_secrets
from silobuzz.services.lifecycle.records import CANVAS, MemoryRecord, Override
from silobuzz.stores import trailer
from silobuzz.transports.buzz import kinds
from silobuzz.transports.buzz.codec import build_proof, rebuild_event
from silobuzz.transports.buzz.documents import decode_header
from silobuzz.transports.buzz.event_text import extract_text, mask_event
from silobuzz.transports.buzz.events import Event, MalformedEvent, parse_event
from silobuzz.transports.buzz.markup import decode_escapes
from silobuzz.transports.buzz.threads import parse_thread

NO_RESHARE = " (not to be reshared)"
"""The suffix of `credit` for a memory from a package that forbids resharing."""

CONTENT_CHARACTERS_MAX = 2**19
_SUPPORT_MAX = 1000
_TYPES = {
    Kind.TALK: "narrative",
    Kind.HANDOFF: "narrative",
    Kind.DECISION: "decision",
    Kind.ACTION_ITEM: "open_item",
}
_KINDS_BY_TYPE = {"decision": Kind.DECISION, "open_item": Kind.ACTION_ITEM}
_KINDS = {kind.value: kind for kind in Kind}


@attrs.frozen
class ImportSource:
    """The inputs from which an import derives each memory's channel and credit."""

    manifest: Manifest
    bucket_channel: ChannelId
    """The destination of memories that have no channel."""
    known_bucket_channels: Collection[ChannelId]
    now: int


@attrs.frozen
class Item:
    record: MemoryRecord
    """Has its local id. `support`, `override` and `quoted` still use the package's ids."""
    claimed_id: MemoryId
    """The memory's id in the package."""


@attrs.frozen
class _ItemFields:
    """An element of `memories`, as the format defines it."""

    id: Identifier
    type: RequiredText
    content: RequiredText
    created_at: Any = None
    """Validated only if neither `metadata` nor a trailer has a timestamp."""
    updated_at: Any = None
    metadata: JsonObject = attrs.Factory(dict)


@attrs.frozen
class _ReactionFields:
    id: Identifier
    author: Identifier
    kind: Identifier
    ts: int


@attrs.frozen
class _BuzzMetadata:
    """The `metadata` of an item in which `buzz` is true."""

    buzz: bool = False
    id: Identifier = ""
    kind: str = ""
    origin: Any = None
    channel: Identifier = ""
    author: str = ""
    ts: int | None = None
    event: str | None = None
    thread: str | None = None
    parent: str | None = None
    support: list[str] = attrs.Factory(list)
    quoted: Identifier = ""
    by_bot: bool = False
    credit: Label = ""
    status: Any = None
    reopened_at: int | None = None
    ruling: dict[str, Identifier | None] = attrs.Factory(dict)
    reactions: list[_ReactionFields] = attrs.Factory(list)
    original_kind: str = ""
    signed_event: Any = None
    is_slack_message: bool = False
    slack_mentions: list[str] = attrs.Factory(list)


def write_item(record: MemoryRecord) -> JsonObject:
    memory = record.memory
    status = "resolved" if record.is_closed else "open"
    signed_event = None
    if record.proof and not is_slack_record(record):
        # An edited message's event does not verify, and may hold the replaced text.
        event = rebuild_event(memory, record.proof)
        if _matches_memory(event, memory) and event.has_valid_id():
            signed_event = event.to_wire()
    metadata = _BuzzMetadata(
        buzz=True,
        id=memory.id,
        kind=memory.kind.value,
        origin=memory.origin.value,
        channel=memory.channel,
        author=memory.author,
        ts=memory.created_at or None,
        event=memory.event,
        thread=memory.thread,
        parent=memory.parent,
        support=list(memory.support),
        quoted=record.quoted or "",
        by_bot=memory.by_bot,
        credit=memory.credit,
        status=status if memory.kind is Kind.ACTION_ITEM or record.is_closed else None,
        reopened_at=record.reopened_at,
        ruling={"replaced_by": record.override.replaced_by} if record.override else {},
        reactions=[
            _ReactionFields(r.id, r.author, r.kind.value, r.created_at) for r in record.reactions
        ],
        original_kind=record.original_kind.value if record.original_kind else "",
        signed_event=signed_event,
        is_slack_message=is_slack_record(record),
        slack_mentions=list_slack_mentions(record),
    )
    timestamp = format_timestamp(memory.created_at)
    fields = _ItemFields(
        id=memory.id,
        type=_TYPES.get(memory.kind, "fact"),
        content=memory.text,
        created_at=timestamp,
        updated_at=timestamp,
        metadata=unstructure_object(metadata),
    )
    return unstructure_object(fields)


def read_item(document: object, source: ImportSource) -> Item:
    """Raises `ValueError`, which names the invalid field."""
    fields = structure_object(document, _ItemFields)
    is_buzz = fields.metadata.get("buzz") is True
    metadata = structure_object(fields.metadata if is_buzz else {}, _BuzzMetadata)
    unverified = _parse_unverified_memory(fields, metadata)
    if event := _verify_signed_event(metadata.signed_event, unverified, source):
        memory, event = _build_verified_message(unverified, event)
        proof = build_proof(event, memory.author, memory.text)
    elif slack_message := _restore_slack_message(metadata, unverified, source):
        memory, proof = slack_message
    else:
        memory, proof = _build_imported_memory(unverified, source), None
    replaced_by = MemoryId(metadata.ruling.get("replaced_by") or "") or None
    record = MemoryRecord(
        attrs.evolve(memory, channel=_resolve_channel(unverified.channel, source)),
        proof,
        is_closed=(is_buzz or unverified.kind is Kind.ACTION_ITEM)
        and fields.metadata.get("status") in ("resolved", "cancelled"),
        override=Override(replaced_by) if metadata.ruling else None,
        quoted=MemoryId(metadata.quoted) or None,
        reopened_at=min(max(metadata.reopened_at or 0, 0), source.now) or None,
        reactions=[
            Reaction(r.id, UserId(r.author), ReactionKind(r.kind), min(max(r.ts, 0), source.now))
            for r in metadata.reactions
            if is_memory_id(r.id) and is_hex_id(r.author) and r.kind in ReactionKind
        ],
        original_kind=_KINDS.get(metadata.original_kind),
    )
    return Item(record, unverified.id)


def _parse_unverified_memory(fields: _ItemFields, metadata: _BuzzMetadata) -> Memory:
    """Return the unverified memory, preferring `metadata`, then the trailer, then `fields`."""
    if not fields.id.strip():
        raise ValueError("`id` is missing or empty")
    if len(fields.content) > CONTENT_CHARACTERS_MAX:
        raise ValueError(f"`content` is longer than {CONTENT_CHARACTERS_MAX:,} characters")
    if len(metadata.support) > _SUPPORT_MAX:
        raise ValueError(f"`support` is not a list of up to {_SUPPORT_MAX:,} ids")
    kind = _KINDS_BY_TYPE.get(fields.type, Kind.FACT)
    parsed = None
    # Our exports have `origin` and no trailer, so text that resembles one there is user content.
    if metadata.origin is None:
        parsed = trailer.parse_memory(fields.id, fields.content, kind.value).memory
    if parsed and not parsed.text:
        raise ValueError("`content` holds nothing but a trailer")
    created_at = parsed.created_at if parsed and metadata.ts is None else metadata.ts
    return Memory(
        id=MemoryId(metadata.id or fields.id),
        kind=_KINDS.get(metadata.kind, parsed.kind if parsed else kind),
        text=parsed.text if parsed else fields.content,
        channel=ChannelId(metadata.channel or (parsed.channel if parsed else "")),
        author=UserId(_parse_hex_id(metadata.author) or (parsed.author if parsed else "")),
        created_at=max(created_at or parse_timestamp(fields.created_at, "created_at"), 0),
        origin=Origin.IMPORTED,
        event=_parse_hex_id(metadata.event) or (parsed.event if parsed else None),
        thread=_parse_hex_id(metadata.thread),
        parent=_parse_hex_id(metadata.parent),
        support=tuple(MemoryId(sanitize_text(id_)) for id_ in metadata.support),
        by_bot=metadata.by_bot,
        credit=metadata.credit,
    )


def _may_be_message(unverified: Memory, source: ImportSource) -> bool:
    """Only `Origin.IMPORTED` can carry `NO_RESHARE`, or have `created_at` clamped to now."""
    return source.manifest.allows_reshare and unverified.created_at <= source.now + OVERLAP_SECONDS


def _restore_slack_message(
    metadata: _BuzzMetadata, unverified: Memory, source: ImportSource
) -> tuple[Memory, bytes] | None:
    if not (metadata.is_slack_message and _may_be_message(unverified, source)):
        return None
    return restore_slack_message(unverified, metadata.slack_mentions)


def _verify_signed_event(
    signed_event: object, unverified: Memory, source: ImportSource
) -> Event | None:
    if not _may_be_message(unverified, source):
        return None
    with contextlib.suppress(MalformedEvent):
        event = parse_event(signed_event)
        if _matches_memory(event, unverified) and event.is_authentic():
            return event
    return None


def _matches_memory(event: Event, memory: Memory) -> bool:
    """Return whether `event` has the id, author, channel, timestamp and text of `memory`."""
    texts = event.content, decode_escapes(event.content), extract_text(event)
    signed_fields = event.id, event.pubkey, event.created_at
    if signed_fields != (memory.event, memory.author, memory.created_at):
        return False
    if header := decode_header(event):  # It has no channel of its own.
        is_note = header.type is DocumentType.NOTE
        return memory.text == texts[-1] and is_note == _is_bucket_channel(memory.channel)
    return (
        (event.kind in kinds.CHAT or event.kind == kinds.CANVAS)
        and event.get_tag_value("h") == get_source_channel(memory.channel)
        and not _is_bucket_channel(memory.channel)
        and (
            memory.text in texts
            or (memory.kind is Kind.EXPLICIT and memory.text in map(extract_note, texts))
            or (memory.credit == QUOTED and memory.text == extract_quotation(texts[-1]) != "")
        )
    )


def _build_verified_message(unverified: Memory, event: Event) -> tuple[Memory, Event]:
    header = decode_header(event)
    thread, parent = (header.root, header.root) if header else parse_thread(event)
    memory = attrs.evolve(
        unverified,
        id=get_memory_id(event.id),
        text=mask_secrets(unverified.text),
        origin=Origin.MESSAGE,
        thread=thread,
        parent=parent,
        credit=_get_verified_credit(unverified, event),
    )
    masked = mask_event(event)
    content = memory.text if event.content == unverified.text else masked.content
    return memory, attrs.evolve(masked, content=content)


def _get_verified_credit(unverified: Memory, event: Event) -> str:
    if event.kind == kinds.CANVAS:
        return CANVAS
    if header := decode_header(event):
        is_claim_valid = unverified.credit in (format_credit(header.type, s) for s in ItemState)
        return unverified.credit if is_claim_valid else format_credit(header.type)
    return QUOTED if unverified.credit == QUOTED else ""


def _build_imported_memory(unverified: Memory, source: ImportSource) -> Memory:
    """Derive the id from the content, so a package can neither choose it nor add it twice."""
    text, channel = mask_secrets(unverified.text), _resolve_channel(unverified.channel, source)
    credit = unverified.credit or ("" if unverified.author else source.manifest.title)
    return attrs.evolve(
        unverified,
        id=derive_id(
            "imported",
            channel,
            unverified.author,
            unverified.event or "",
            str(unverified.created_at),
            text,
        ),
        text=text,
        created_at=min(unverified.created_at, source.now),  # Or it would always rank as newest.
        credit=credit if source.manifest.allows_reshare else credit + NO_RESHARE,
    )


def _resolve_channel(channel: ChannelId, source: ImportSource) -> ChannelId:
    has_no_channel = not channel or (
        _is_bucket_channel(channel) and channel not in source.known_bucket_channels
    )
    return source.bucket_channel if has_no_channel else channel


def _is_bucket_channel(channel: ChannelId) -> bool:
    return channel.startswith(BUCKET_CHANNEL_PREFIX)


def _parse_hex_id(text: str | None) -> MessageId | None:
    return MessageId(text) if text and is_hex_id(text) else None
