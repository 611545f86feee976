"""Adds and edits memories, and queues their outbox entries in the same transaction."""

import sqlite3
from collections.abc import Iterable, Sequence
from typing import Self

import attrs

from silobuzz.domain.audience import Audience, Buckets
from silobuzz.domain.memory import QUOTED, Episode, Kind, Memory, MemoryId, Origin
from silobuzz.domain.replication import ReplicationRoute, ReplicationScope
from silobuzz.domain.transport import EventCodec
from silobuzz.journal import erasure, file_scrub
from silobuzz.journal.queues import episodes, outbox, outbox_erasure, redactions
from silobuzz.journal.tables import (
    amendments,
    bucket_channels,
    channels,
    memories,
    neighbors,
    proofs,
    reactions,
)
from silobuzz.journal.tables.memories import MemoryEntry
from silobuzz.nlp.intent.commands import extract_note, extract_quotation
from silobuzz.nlp.text.secret_replies import Prompt, mask_reply
from silobuzz.services.ingest.password_replies import list_masked_replies


def _mask_edited_reply(text: str) -> str:
    """Mask the edit of a message that is known to hold a password. It may be a `!remember`."""
    value = extract_note(text)
    return text.replace(value, mask_reply(value, Prompt.ANNOUNCEMENT))


@attrs.frozen
class MemoryWriter:
    """The only writer of new memories, whatever their source."""

    buckets: Buckets = attrs.Factory(Buckets)
    route: ReplicationRoute | None = None
    """None if memory lives in the journal alone."""
    codec: EventCodec = attrs.field(kw_only=True)
    """Decodes the proofs and edits that this journal's transport has stored."""

    def get_audience(self, db: sqlite3.Connection) -> Audience:
        return Audience(channels.get_channels(db), self.buckets)

    def include_populated_buckets(self, db: sqlite3.Connection) -> Self:
        """Return the operator's writer, whose audience has the buckets removed from settings."""
        populated = bucket_channels.list_populated_buckets(db)
        return attrs.evolve(self, buckets=attrs.evolve(self.buckets, populated=populated))

    def add_memories(
        self,
        db: sqlite3.Connection,
        entries: Sequence[MemoryEntry],
        now: float,
        *,
        in_episode: bool = False,
    ) -> list[Memory]:
        """Add and return the `entries` that are new and have not been forgotten."""
        allowed = {
            m.id for m in erasure.filter_allowed_memories(db, [entry.memory for entry in entries])
        }
        entries = [entry for entry in entries if entry.memory.id in allowed]
        added = memories.add_memories(db, entries)
        # The turns of an episode are queued when it is distilled.
        if self._sends_messages or not in_episode:
            self.enqueue_for_store(db, added, now)
        self.reconcile_messages(
            db,
            amendments.filter_amended(db, (id_ for memory in added for id_ in memory.sources)),
            now,
        )
        self.mask_password_replies(db, added, now)
        return added

    def add_distilled(
        self,
        db: sqlite3.Connection,
        distilled: Sequence[Episode],
        statements: Sequence[Memory],
        now: float,
    ) -> None:
        """Store the new `statements`, and queue for the store what `route.scope` selects."""
        derived = [statement for statement in statements if statement.origin is Origin.STATEMENT]
        memories.add_memories(
            db, [MemoryEntry(m) for m in erasure.filter_allowed_memories(db, derived)]
        )
        match self.route and self.route.scope:
            case ReplicationScope.STATEMENTS:
                self.enqueue_for_store(db, statements, now)
            case ReplicationScope.TRANSCRIPTS:
                self.enqueue_for_store(db, distilled, now)
            case ReplicationScope.EVERYTHING:
                self.enqueue_for_store(db, derived, now)

    def enqueue_for_store(
        self, db: sqlite3.Connection, contents: Sequence[Memory | Episode], now: float
    ) -> None:
        """Queue the `contents` whose channel `route` allows."""
        if not self.route or not contents:
            return
        audience = self.get_audience(db)
        for content in contents:
            channel = (content if isinstance(content, Memory) else content.turns[0]).channel
            if self.route.allows_channel(channel, audience):
                outbox.enqueue_content(
                    db, self.route.store, audience.get_bucket(channel), content, now
                )

    def reconcile_messages(
        self, db: sqlite3.Connection, messages: Iterable[MemoryId], now: float
    ) -> None:
        """Apply the recorded edits and deletions to `messages`."""
        for message in messages:
            if revision := amendments.reconcile_message(db, self.codec, message, now):
                self._apply_revision(db, revision, now)
                edited = attrs.evolve(revision.memory, text=revision.text)
                self.mask_password_replies(db, [edited], now)

    def mask_password_replies(
        self, db: sqlite3.Connection, changed: Iterable[Memory], now: float
    ) -> None:
        """Mask each password that `changed` holds, asks for or announces."""
        for masked in list_masked_replies(db, changed):
            if proof := proofs.load_proof(db, masked.id):
                proofs.save_proof(db, masked.id, self.codec.redact_proof(proof, masked))
            amendments.mask_edits(db, self.codec, "target = ?", masked.id, mask=_mask_edited_reply)
            self.mask_memory(db, masked, now)

    def relabel_memory(self, db: sqlite3.Connection, memory: Memory, now: float) -> None:
        """Store the new kind and support of `memory`."""
        memories.update_memory(db, memory)
        if self._sends_messages:  # It was sent as `Kind.TALK`.
            outbox_erasure.withdraw_entries(db, [memory.id], now)
            self.enqueue_for_store(db, [memory], now)

    def reclassify_turn(self, db: sqlite3.Connection, turn: Memory, now: float) -> None:
        """Store the new kind of `turn`, which may have been distilled already."""
        self.relabel_memory(db, turn, now)
        if not self.route or self._sends_messages:
            return
        sent = outbox.find_entries_by_source(db, [turn.id])
        own = [e for e in sent if isinstance(e.content, Memory) and e.content.id == turn.id]
        outbox_erasure.cancel_entries(db, [entry for entry in own if not entry.to_erase], now)
        if turn.kind is Kind.EXPLICIT:
            self.enqueue_for_store(db, [turn], now)
        elif turn.kind is not Kind.TALK and self.route.scope is ReplicationScope.STATEMENTS:
            episodes.requeue_turn(db, turn, now)

    def mask_memory(self, db: sqlite3.Connection, masked: Memory, now: float) -> None:
        """Store `masked`, and erase every answer, statement and replica that has the secret."""
        was_queued = bool(
            self.route and outbox.get_store_entries(db, self.route.store, [masked.id])
        )
        self._replace_text(db, masked, now)
        redactions.redact_answers(db, masked.id)
        file_scrub.request_scrub(db)
        if was_queued:
            self.enqueue_for_store(db, [masked], now)
        if neighbors.is_turn(masked):
            episodes.requeue_turn(db, masked, now)

    def _replace_text(self, db: sqlite3.Connection, memory: Memory, now: float) -> None:
        """Store `memory`, and erase the statements and outbox entries of its previous text."""
        outdated = erasure.release_dependents(db, {memory.id}, now)
        erasure.delete_memories(db, [statement.id for statement in outdated])
        memories.update_memory(db, memory)
        outbox_erasure.withdraw_entries(db, [memory.id], now)

    @property
    def _sends_messages(self) -> bool:
        return self.route is not None and self.route.sends_messages

    def _apply_revision(
        self, db: sqlite3.Connection, revision: amendments.Revision, now: float
    ) -> None:
        memory, text = revision.memory, revision.text
        is_promoted = bool(reactions.get_original_kinds(db, [memory.id]))
        if is_note := memory.kind is Kind.EXPLICIT and not is_promoted:
            text = extract_note(text)
        elif memory.credit == QUOTED:
            text = extract_quotation(text)
        if text == memory.text:
            return
        if memory.author in erasure.get_opted_out_users(db):
            # The old text is outdated, and the new may not be stored.
            erasure.forget_memories(db, [memory.id], now)
            return
        # The Indexer labels the new text, and the turns that rested on the old.
        edited = attrs.evolve(
            memory, text=text, kind=memory.kind if is_note else Kind.TALK, support=()
        )
        self._replace_text(db, edited, now)
        if redactions.removes_words(memory.text, text):
            redactions.redact_answers(db, memory.id, revision.edited_at)
        if not text:
            return
        if is_note or self._sends_messages:
            self.enqueue_for_store(db, [edited], now)
        if not is_note:
            episodes.requeue_turn(db, edited, now)
