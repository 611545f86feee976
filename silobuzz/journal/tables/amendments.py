"""Edits and deletions. They may come in any order, even before the message that they are about.

So each is first recorded, and `reconcile_message` then applies all that are recorded.
Only the current text is stored. If its edit is deleted, the message is empty until the version
before it has been fetched from the relay.
"""

import sqlite3
from collections.abc import Callable, Iterable, Sequence

import attrs

from silobuzz.domain.channels import Channel, get_source_channel
from silobuzz.domain.events import DeletionAuthority, MessageDeleted, MessageEdited
from silobuzz.domain.ids import ChannelId, MessageId, UserId
from silobuzz.domain.memory import Memory, MemoryId, Origin, get_memory_id
from silobuzz.domain.transport import EventCodec
from silobuzz.journal import erasure, file_scrub
from silobuzz.journal.queues import (
    outbox_erasure,
    pages,
    redactions,
    replies,
    version_fetches,
)
from silobuzz.journal.tables import channels, people, proofs, rows, subscriptions, topic_rules
from silobuzz.journal.tables.rows import IN_LIST, encode_list, select_column
from silobuzz.nlp.text.secrets import mask_secrets

# The stored values of `amendments.kind`.
_ORIGINAL = 0
"""The row that represents an edited message's original text."""
_EDIT = 40003
_KIND_BY_AUTHORITY = {
    DeletionAuthority.AUTHOR: 5,
    DeletionAuthority.MODERATOR: 9005,
    DeletionAuthority.SERVER: 40099,
}
_AUTHORITY_BY_KIND = {kind: authority for authority, kind in _KIND_BY_AUTHORITY.items()}


@attrs.frozen
class _Amendment:
    id: MemoryId
    target: MemoryId
    channel: ChannelId
    signer: UserId
    kind: int
    created_at: int
    text: str | None = attrs.field(repr=False)


@attrs.frozen
class Revision:
    memory: Memory
    text: str = attrs.field(repr=False)
    edited_at: int | None
    """None if a deletion caused it."""


def record_edit(
    db: sqlite3.Connection, edit: MessageEdited, target: MessageId, *, was_queued: bool = True
) -> MemoryId:
    """Record `edit`, and return the message to reconcile."""
    target_id = get_memory_id(target)
    if not _has_tombstone(db, target_id):
        text = edit.encoded_text if _may_store_text(db, edit, target) else None
        _insert_amendment(db, _build_amendment(edit, target_id, _EDIT, text))
        newest = _get_newest_edit(db, target_id, edit.channel, {edit.sender})
        _clear_other_texts(db, target_id, {edit.sender}, newest)
    redactions.redact_request(db, edit, target)
    if was_queued:
        file_scrub.request_scrub(db)  # Its text was stored in the inbox.
    return _resolve_message(db, target_id)


def record_deletion(
    db: sqlite3.Connection, deletion: MessageDeleted, target: MessageId
) -> MemoryId:
    """Record `deletion`, and return the message to reconcile."""
    target_id = get_memory_id(target)
    if not _has_tombstone(db, target_id):
        _insert_amendment(
            db, _build_amendment(deletion, target_id, _KIND_BY_AUTHORITY[deletion.authority])
        )
    _cancel_request(db, deletion, target)
    return _resolve_message(db, target_id)


def _build_amendment(
    event: MessageEdited | MessageDeleted, target: MemoryId, kind: int, text: str | None = None
) -> _Amendment:
    return _Amendment(
        get_memory_id(event.id), target, event.channel, event.sender, kind, event.created_at, text
    )


def _has_tombstone(db: sqlite3.Connection, memory_id: MemoryId) -> bool:
    return bool(select_column(db, "SELECT 1 FROM tombstones WHERE id = ?", memory_id))


def _resolve_message(db: sqlite3.Connection, target: MemoryId) -> MemoryId:
    """Return the edited message if `target` is an edit, and otherwise `target`."""
    edited = select_column(db, "SELECT target FROM amendments WHERE id = ?", target)
    return next(iter(edited), target)


def restore_version(db: sqlite3.Connection, target: MemoryId, version: MemoryId, text: str) -> bool:
    """Store the fetched `text` of a `version` of `target`. Return False if it is not on record.

    `reconcile_message` clears it again if it is outdated.
    """
    query = "UPDATE amendments SET text = ? WHERE id = ? AND target = ?"
    return db.execute(query, (text, version, target)).rowcount > 0


def mask_edits(
    db: sqlite3.Connection,
    codec: EventCodec,
    condition: str,
    *parameters: object,
    mask: Callable[[str], str] = mask_secrets,
) -> list[MemoryId]:
    """Mask the edits that meet `condition`, and return the targets of those that changed."""
    query = f"SELECT id, target, text FROM amendments WHERE text IS NOT NULL AND {condition}"
    changed_targets = []
    for edit_id, target, encoded_text in db.execute(query, parameters).fetchall():
        text = codec.decode_text(encoded_text)
        if (masked := mask(text)) != text:
            prefix = encoded_text.removesuffix(text) if encoded_text.endswith(text) else ""
            db.execute("UPDATE amendments SET text = ? WHERE id = ?", (prefix + masked, edit_id))
            file_scrub.request_scrub(db)
            changed_targets.append(target)
    return changed_targets


def delete_orphaned_edits(db: sqlite3.Connection, cutoff: int) -> bool:
    """Delete the edits before `cutoff` whose message is absent. Return whether there were any."""
    deleted_count = db.execute(
        "DELETE FROM amendments"
        " WHERE kind = ? AND created_at < ? AND target NOT IN (SELECT id FROM memories)",
        (_EDIT, cutoff),
    ).rowcount
    if deleted_count:
        file_scrub.request_scrub(db)
    return deleted_count > 0


def filter_amended(db: sqlite3.Connection, ids: Iterable[MemoryId]) -> list[MemoryId]:
    return select_column(
        db, f"SELECT DISTINCT target FROM amendments WHERE target {IN_LIST}", encode_list(ids)
    )


def list_amended_by_signer(db: sqlite3.Connection, signer: UserId) -> list[MemoryId]:
    return select_column(db, "SELECT DISTINCT target FROM amendments WHERE signer = ?", signer)


def reconcile_message(
    db: sqlite3.Connection, codec: EventCodec, message: MemoryId, now: float
) -> Revision | None:
    """Erase `message` if it is deleted. If it is edited, return its current `Revision`."""
    # An import may represent a message that the journal never held.
    is_import_of = (
        "id IN (SELECT memory FROM supports WHERE source = ?1) AND substr(event, 1, 16) = ?1"
    )
    if not (
        candidates := rows.load_memories(db, [message])
        or rows.select_memories(db, is_import_of, message)
    ):
        _delete_orphans_of(db, message)
        _retract_if_amended(db, message)
        _forget_rule_if_amended(db, message, now)
        if (
            transcript_turns := outbox_erasure.find_transcript_turn(db, message)
        ) and not filter_undeleted(db, transcript_turns):
            erasure.forget_memories(db, [message], now)
        return None
    memory = candidates[0]
    signers = _get_authorized_signers(db, codec, memory)
    if _is_deleted(db, message, get_source_channel(memory.channel), signers):
        erasure.forget_memories(db, [message], now)
        return None
    if memory.origin is not Origin.MESSAGE:
        return None
    return _select_version(db, codec, memory, signers, now)


def _select_version(
    db: sqlite3.Connection,
    codec: EventCodec,
    memory: Memory,
    signers: set[UserId | None],
    now: float,
) -> Revision | None:
    """Choose the newest undeleted version of `memory`, and clear the text of all the others."""
    channel = get_source_channel(memory.channel)
    while edit := _get_newest_edit(db, memory.id, channel, signers):
        if not _is_deleted(db, edit.id, edit.channel, signers):
            break
        db.execute("DELETE FROM amendments WHERE id = ?", (edit.id,))
        file_scrub.request_scrub(db)
    original = _Amendment(memory.id, memory.id, channel, memory.author, _ORIGINAL, 0, None)
    if edit:
        _insert_amendment(db, original)
        if proof := proofs.load_proof(db, memory.id):
            proofs.save_proof(db, memory.id, codec.redact_proof(proof, memory))
        version = edit
    elif texts := select_column(db, "SELECT text FROM amendments WHERE id = ?", memory.id):
        version = attrs.evolve(original, text=texts[0])
    else:
        return None
    _clear_other_texts(db, memory.id, signers, version)
    version_fetches.cancel_fetch(db, memory.id)
    if version.text is not None:
        if not edit:
            db.execute("DELETE FROM amendments WHERE id = ?", (memory.id,))
        return Revision(memory, codec.decode_text(version.text), edit.created_at if edit else None)
    if edit and erasure.is_opted_out_at(db, edit.signer, edit.created_at):
        erasure.forget_memories(db, [memory.id], now)
        return None
    version_fetches.enqueue_fetch(db, memory.id, version.id, channel)
    return Revision(memory, "", None)


def _may_store_text(db: sqlite3.Connection, edit: MessageEdited, target: MessageId) -> bool:
    """Return False after an opt-out, and for a request that is not also a memory."""
    if erasure.is_opted_out_at(db, edit.sender, edit.created_at):
        return False
    is_request = select_column(db, "SELECT 1 FROM requests WHERE id = ?", target)
    return not is_request or bool(rows.load_memories(db, [get_memory_id(target)]))


def _get_newest_edit(
    db: sqlite3.Connection, target: MemoryId, channel: ChannelId, signers: set[UserId | None]
) -> _Amendment | None:
    row = db.execute(
        "SELECT * FROM amendments INDEXED BY amendments_by_target"
        f" WHERE target = ? AND kind = ? AND channel = ? AND signer {IN_LIST}"
        " ORDER BY created_at DESC, rowid DESC LIMIT 1",
        (target, _EDIT, channel, encode_list(signers)),
    ).fetchone()
    return _Amendment(*row) if row else None


def _clear_other_texts(
    db: sqlite3.Connection,
    target: MemoryId,
    signers: set[UserId | None],
    current: _Amendment | None,
) -> None:
    if current is None:
        return
    cleared = db.execute(
        "UPDATE amendments INDEXED BY amendments_with_text SET text = NULL"
        " WHERE target = ? AND text IS NOT NULL AND channel = ? AND id != ?"
        f" AND signer {IN_LIST}",
        (target, current.channel, current.id, encode_list(signers)),
    )
    if cleared.rowcount:
        file_scrub.request_scrub(db)


def filter_undeleted(db: sqlite3.Connection, remote_memories: Sequence[Memory]) -> list[Memory]:
    """Return the `remote_memories` whose message has not been deleted."""
    amended_ids = set(
        filter_amended(db, (get_memory_id(m.event) for m in remote_memories if m.event))
    )

    def is_deleted(memory: Memory) -> bool:
        if not memory.event or (message := get_memory_id(memory.event)) not in amended_ids:
            return False
        return _is_deleted(db, message, memory.channel, _get_author_and_owner(db, memory.author))

    return [memory for memory in remote_memories if not is_deleted(memory)]


def is_event_deleted(
    db: sqlite3.Connection, event: MemoryId, channel: ChannelId, sender: UserId
) -> bool:
    """Return whether a valid deletion of `sender`'s `event`, such as a reaction, is on record."""
    return _is_deleted(db, event, channel, _get_author_and_owner(db, sender))


def _delete_orphans_of(db: sqlite3.Connection, message: MemoryId) -> None:
    """Delete the edits of a deleted `message`: a relay still serves them, but not the message."""
    query = "SELECT * FROM amendments WHERE target = ? AND text IS NOT NULL"
    for edit in [_Amendment(*row) for row in db.execute(query, (message,))]:
        if any(_is_deleted(db, id_, edit.channel, {edit.signer}) for id_ in (message, edit.id)):
            db.execute("DELETE FROM amendments WHERE id = ?", (edit.id,))
            file_scrub.request_scrub(db)


def _retract_if_amended(db: sqlite3.Connection, expired: MemoryId) -> None:
    query = "SELECT channel, author FROM quotes WHERE memory = ? AND author IS NOT NULL LIMIT 1"
    for channel, author in db.execute(query, (expired,)).fetchall():
        if _is_amended(db, expired, channel, author):
            replies.retract_quoting_answers(db, [expired])


def _forget_rule_if_amended(db: sqlite3.Connection, message: MemoryId, now: float) -> None:
    for rule in topic_rules.select_rules(db, "id = ?", message):
        if _is_amended(db, message, rule.channel, rule.author):
            erasure.forget_memories(db, [message], now)


def _is_amended(
    db: sqlite3.Connection, message: MemoryId, channel: ChannelId, author: UserId
) -> bool:
    signers = _get_author_and_owner(db, author)
    return _is_deleted(db, message, channel, signers) or bool(
        _get_newest_edit(db, message, channel, signers)
    )


def _get_authorized_signers(
    db: sqlite3.Connection, codec: EventCodec, memory: Memory
) -> set[UserId | None]:
    """Return the author of `memory` and their attested owner."""
    proof = proofs.load_proof(db, memory.id)
    return {
        *_get_author_and_owner(db, memory.author),
        codec.get_proof_owner(proof, memory) if proof else None,
    }


def _get_author_and_owner(db: sqlite3.Connection, author: UserId) -> set[UserId | None]:
    return {author, people.get_people(db).owners.get(author)}


def _is_deleted(
    db: sqlite3.Connection, target: MemoryId, channel_id: ChannelId, signers: set[UserId | None]
) -> bool:
    channel = channels.get_channels(db).get(channel_id, Channel(channel_id))
    return any(
        authority is DeletionAuthority.SERVER
        or signer in signers
        or (authority is DeletionAuthority.MODERATOR and channel.is_admin(signer))
        for signer, authority in _list_deletions(db, target, channel_id)
    )


def _cancel_request(db: sqlite3.Connection, deletion: MessageDeleted, target: MessageId) -> None:
    condition = "id = ? AND channel = ? AND (asker = ? OR ?)"
    is_from_server = deletion.authority is DeletionAuthority.SERVER
    request = target, deletion.channel, deletion.sender, is_from_server
    started = subscriptions.find_by_request(db, deletion.channel, target)
    subscriptions.delete_subscriptions(
        db, [s for s in started if is_from_server or s.subscriber == deletion.sender]
    )
    pages.erase_pages(db, select_column(db, f"SELECT id FROM requests WHERE {condition}", *request))
    # An answer's heading repeats the question.
    if answered_ids := select_column(
        db, f"SELECT id FROM requests WHERE {condition} AND topic != ''", *request
    ):
        replies.retract_answers_to(db, answered_ids)
    dropped = db.execute(
        "UPDATE requests SET state = 'settled',"
        " argument = '', topic = '', reply = NULL, error = NULL"
        f" WHERE {condition} AND state != 'replying'",
        request,
    )
    if dropped.rowcount:
        file_scrub.request_scrub(db)


def _list_deletions(
    db: sqlite3.Connection, target: MemoryId, channel: ChannelId
) -> list[tuple[UserId, DeletionAuthority]]:
    deletions = db.execute(
        f"SELECT signer, kind FROM amendments WHERE target = ? AND kind {IN_LIST} AND channel = ?",
        (target, encode_list(_AUTHORITY_BY_KIND), channel),
    )
    return [(signer, _AUTHORITY_BY_KIND[kind]) for signer, kind in deletions]


def _insert_amendment(db: sqlite3.Connection, amendment: _Amendment) -> None:
    query = "INSERT OR IGNORE INTO amendments VALUES (?, ?, ?, ?, ?, ?, ?)"
    db.execute(query, attrs.astuple(amendment))
