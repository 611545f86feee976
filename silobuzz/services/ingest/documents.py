"""Stores notes and repository items as memories. Applying an event again changes nothing.

A note belongs to the default bucket, and a repository's items to the repository's channel.
"""

import sqlite3
from collections.abc import Iterable, Mapping, Sequence

import attrs

from silobuzz.domain.audience import get_bucket_channel
from silobuzz.domain.channels import Channel
from silobuzz.domain.documents import (
    DocumentDeleted,
    DocumentEvent,
    DocumentHeader,
    DocumentPublished,
    DocumentType,
    ItemState,
    RepositoryAnnounced,
    format_credit,
)
from silobuzz.domain.events import DeletionAuthority, MessageDeleted
from silobuzz.domain.ids import ChannelId, MessageId, UserId
from silobuzz.domain.memory import Kind, Memory, get_memory_id
from silobuzz.journal import erasure
from silobuzz.journal.queues import outbox_erasure, replies
from silobuzz.journal.tables import amendments, channels, documents, people, rows
from silobuzz.journal.tables.documents import DocumentRow
from silobuzz.journal.tables.memories import MemoryEntry
from silobuzz.services.ingest import turns
from silobuzz.services.ingest.memory_writer import MemoryWriter

type DocumentPreview = DocumentHeader | RepositoryAnnounced | DocumentDeleted
"""What can be decoded from an event without verifying or masking it."""


def select_applicable(
    db: sqlite3.Connection, previews: Iterable[DocumentPreview]
) -> set[MessageId]:
    """Return the ids of the `previews` that may change the journal."""
    repository_channels = documents.get_repository_channels(db)

    def is_applicable(preview: DocumentPreview) -> bool:
        match preview:
            case DocumentHeader():
                return not documents.get_document(db, preview.id) and (
                    preview.type is DocumentType.NOTE
                    or bool(_find_item_channel(db, preview, repository_channels))
                )
            case RepositoryAnnounced():
                stored = documents.find_repository(db, preview.address)
                return not stored or _is_newer(preview, stored)
            case DocumentDeleted():
                return bool(_find_deleted_document(db, preview) or _find_unbound(db, preview))

    return {preview.id for preview in previews if is_applicable(preview)}


def apply_document_events(
    db: sqlite3.Connection, memory_writer: MemoryWriter, events: Sequence[DocumentEvent], now: float
) -> None:
    repository_channels = documents.get_repository_channels(db)
    for event in events:
        match event:
            case DocumentPublished(header) if documents.get_document(db, header.id):
                continue
            case DocumentPublished(header) if header.type is DocumentType.NOTE:
                _save_note(db, memory_writer, event, now)
            case DocumentPublished(header):
                if channel := _find_item_channel(db, header, repository_channels):
                    _add_document(db, memory_writer, event, channel, now)
                    _update_state(db, memory_writer, header.root or header.id, now)
            case RepositoryAnnounced():
                stored = documents.find_repository(db, event.address)
                if not stored or _is_newer(event, stored):
                    _bind_repository(db, event, now)
            case DocumentDeleted():
                _apply_deletion(db, memory_writer, event, now)


def _is_newer[T: (DocumentHeader, RepositoryAnnounced)](version: T, other: T) -> bool:
    return (version.created_at, other.id) > (other.created_at, version.id)


def _find_item_channel(
    db: sqlite3.Connection, header: DocumentHeader, repository_channels: Mapping[str, ChannelId]
) -> ChannelId | None:
    if header.type is not DocumentType.COMMENT:
        return repository_channels.get(header.address)
    root = documents.get_document(db, header.root)
    return repository_channels.get(root.header.address) if root else None


def _save_note(
    db: sqlite3.Connection, memory_writer: MemoryWriter, note: DocumentPublished, now: float
) -> None:
    versions = [row.header for row in documents.list_versions(db, note.header.address)]
    if versions and not _is_newer(note.header, versions[0]):
        return
    outdated = rows.load_memories(db, (get_memory_id(version.id) for version in versions))
    turns.erase_versions(db, outdated, get_memory_id(note.header.id), note.text, now)
    _add_document(db, memory_writer, note, get_bucket_channel(memory_writer.buckets.default), now)


def _add_document(
    db: sqlite3.Connection,
    memory_writer: MemoryWriter,
    document: DocumentPublished,
    channel: ChannelId,
    now: float,
) -> None:
    header = document.header
    documents.add_document(db, header, channel)
    is_comment = header.type is DocumentType.COMMENT
    is_item = header.type in (DocumentType.ISSUE, DocumentType.PULL_REQUEST)
    known_channel = channels.get_channels(db).get(channel, Channel(channel))
    memory = Memory(
        id=get_memory_id(header.id),
        kind=Kind.TALK if is_comment else Kind.FACT,
        text=document.text,
        channel=channel,
        author=header.author,
        created_at=header.created_at,
        event=header.id,
        thread=header.root,
        parent=header.root,
        by_bot=people.get_people(db).is_bot(header.author, known_channel),
        credit=format_credit(header.type, ItemState.OPEN if is_item else None),
    )
    if document.text.strip():
        entries = turns.admit_entries(db, [MemoryEntry(memory, document.proof)], False, now)
        # Like talk, a comment goes only to a store that takes every message.
        memory_writer.add_memories(db, entries, now, in_episode=is_comment)


def _update_state(
    db: sqlite3.Connection, memory_writer: MemoryWriter, root: MessageId, now: float
) -> None:
    """Credit `root` with the newest state that its author or its repository's owner gave it."""
    if not (row := documents.get_document(db, root)):
        return
    repository = documents.find_repository(db, row.header.address)
    authorized = row.header.author, repository and repository.owner
    states = (c.state for c in documents.list_state_changes(db, root) if c.author in authorized)
    credit = format_credit(row.header.type, next(states, ItemState.OPEN))
    for memory in rows.load_memories(db, [get_memory_id(root)]):
        if memory.credit != credit:
            memory_writer.relabel_memory(db, attrs.evolve(memory, credit=credit), now)


def _bind_repository(db: sqlite3.Connection, repository: RepositoryAnnounced, now: float) -> None:
    """Store `repository`. If it leaves a channel, its items do, and may return in another."""
    previous = documents.find_repository(db, repository.address)
    documents.save_repository(db, repository)
    if previous and previous.channel != repository.channel:
        ids = set(map(get_memory_id, documents.delete_items(db, repository.address)))
        ids.update(memory.id for memory in erasure.release_dependents(db, ids, now))
        erasure.delete_memories(db, ids)
        replies.retract_quoting_answers(db, ids)
        outbox_erasure.withdraw_entries(db, ids, now)


def _apply_deletion(
    db: sqlite3.Connection, memory_writer: MemoryWriter, deletion: DocumentDeleted, now: float
) -> None:
    if unbound := _find_unbound(db, deletion):
        _bind_repository(db, unbound, now)
    if not (row := _find_deleted_document(db, deletion)):
        return
    header = row.header
    message_deletion = MessageDeleted(
        deletion.id,
        row.channel,
        deletion.sender,
        deletion.created_at,
        header.id,
        DeletionAuthority.AUTHOR,
    )
    target = amendments.record_deletion(db, message_deletion, header.id)
    memory_writer.reconcile_messages(db, [target], now)
    if header.root and header.state and _may_delete(db, deletion.sender, header.author):
        documents.clear_state(db, header.id)
        _update_state(db, memory_writer, header.root, now)


def _find_deleted_document(db: sqlite3.Connection, deletion: DocumentDeleted) -> DocumentRow | None:
    """A deletion by address does not cover a version that was published after it."""
    if row := documents.get_document(db, deletion.target):
        return row
    newest = documents.list_versions(db, deletion.target)[:1]
    return next((row for row in newest if row.header.created_at <= deletion.created_at), None)


def _find_unbound(db: sqlite3.Connection, deletion: DocumentDeleted) -> RepositoryAnnounced | None:
    """Return the repository that `deletion` deletes, without its channel."""
    repository = documents.find_repository(db, deletion.target)
    if (
        repository
        and repository.channel
        and repository.created_at <= deletion.created_at
        and _may_delete(db, deletion.sender, repository.owner)
    ):
        return attrs.evolve(repository, channel=None)
    return None


def _may_delete(db: sqlite3.Connection, sender: UserId, author: UserId) -> bool:
    return sender in (author, people.get_people(db).owners.get(author))
