"""Imports `memories.json` from onesilo-buzz, and applies the `!forget` commands that it got."""

import json
import re
import sqlite3
import time
from pathlib import Path

import attrs
import cattrs

from silobuzz.common.errors import OperatorError
from silobuzz.common.files import write_atomically
from silobuzz.common.text import sanitize_text
from silobuzz.domain.channels import Channel, MembershipStatus
from silobuzz.domain.ids import ChannelId, MessageId, UserId, is_hex_id
from silobuzz.domain.memory import Kind, Memory, MemoryId, Origin, derive_id, get_memory_id
from silobuzz.domain.transport import EventCodec
from silobuzz.journal import erasure, file_scrub
from silobuzz.journal.queues import redactions
from silobuzz.journal.tables import authored, channels, meta
from silobuzz.journal.tables.memories import MemoryEntry
from silobuzz.nlp.text.secrets import mask_secrets
from silobuzz.services.ingest.memory_writer import MemoryWriter

_PROTOTYPE_ID = re.compile("[0-9a-f]{16}")
_PROTOTYPE_KINDS = (Kind.DECISION, Kind.ACTION_ITEM, Kind.PREFERENCE, Kind.FACT, Kind.EXPLICIT)


@attrs.frozen
class _Source:
    eventId: str  # noqa: N815
    authorPubkey: str  # noqa: N815
    channelId: str  # noqa: N815
    createdAt: int = attrs.field(validator=[attrs.validators.ge(0), attrs.validators.lt(2**37)])  # noqa: N815


@attrs.frozen
class _PrototypeEntry:
    id: str = attrs.field(validator=attrs.validators.matches_re(_PROTOTYPE_ID))
    kind: str = attrs.field(validator=attrs.validators.in_([kind.value for kind in Kind]))
    content: str
    source: _Source


def import_prototype_file(db: sqlite3.Connection, codec: EventCodec, path: Path) -> int:
    """Return how many memories were new. They go to no remote store, and the file stays."""
    if not path.exists():
        return 0
    is_imported = meta.get_value(db, meta.PROTOTYPE_PATH)
    meta.set_value(db, meta.PROTOTYPE_PATH, str(path.resolve()))
    file_scrub.request_scrub(db)  # The file may hold entries that were forgotten earlier.
    if is_imported:
        return 0
    entries = [MemoryEntry(memory) for memory, _ in _read_entries(path)]
    for channel in sorted(
        {entry.memory.channel for entry in entries} - channels.get_channels(db).keys()
    ):
        channels.save_channel(db, Channel(channel, MembershipStatus.IMPORTED))
    return len(MemoryWriter(codec=codec).add_memories(db, entries, time.time()))


def remove_erased_entries(db: sqlite3.Connection, path: Path) -> None:
    """Rewrite `path` without the entries that were forgotten, or whose message lost words."""
    if not path.exists():
        return
    entries = _read_entries(path)
    allowed = erasure.filter_allowed_memories(db, [memory for memory, _ in entries])
    redacted = redactions.find_redacted(db, (id_ for memory in allowed for id_ in memory.sources))
    retained_ids = {memory.id for memory in allowed if redacted.isdisjoint(memory.sources)}
    retained = [document for memory, document in entries if memory.id in retained_ids]
    if len(retained) < len(entries):
        with write_atomically(path) as temporary_path:
            temporary_path.write_text(json.dumps(retained, indent=2), "utf-8")


def forget_by_prototype_id(
    db: sqlite3.Connection, author: UserId, id_text: str, through: int, now: float
) -> bool:
    """Erase the message to which onesilo-buzz gave the id `id_text`. Return whether there is one.

    It let anyone forget anything, so only the messages of `author` up to `through` are searched.
    """
    if not _PROTOTYPE_ID.fullmatch(id_text):
        return False
    for message_id in authored.list_message_ids(db, author, through):
        if any(derive_id(message_id, kind.value) == id_text for kind in _PROTOTYPE_KINDS):
            erasure.forget_memories(db, [get_memory_id(message_id)], now)
            return True
    return False


def _read_entries(path: Path) -> list[tuple[Memory, object]]:
    """Return each entry of `path` as a memory and as its original JSON value."""
    converter = cattrs.Converter()
    converter.register_structure_hook(str, lambda value, _: sanitize_text(value))
    try:
        documents = json.loads(path.read_bytes())
        entries = converter.structure(documents, list[_PrototypeEntry])
        return list(zip(map(_build_memory, entries), documents, strict=True))
    except cattrs.BaseValidationError as error:
        cause = cattrs.transform_error(error, "entry ")[0]
    except (OSError, ValueError, TypeError, RecursionError) as error:
        cause = str(error)
    raise OperatorError(
        f"Cannot import {path} ({cause}). It was left as it is: repair it, or move it away."
    )


def _build_memory(entry: _PrototypeEntry) -> Memory:
    source = entry.source
    return Memory(
        id=MemoryId(entry.id),
        kind=Kind(entry.kind),
        text=mask_secrets(entry.content),
        channel=ChannelId(source.channelId),
        author=UserId(source.authorPubkey),
        created_at=source.createdAt,
        origin=Origin.IMPORTED,
        event=MessageId(source.eventId) if is_hex_id(source.eventId) else None,
    )
