"""Applies reactions: to an answer as feedback, and to a message as agreement or as a note."""

import sqlite3
from collections.abc import Collection, Sequence

import attrs

from silobuzz.domain.events import ReactionAdded
from silobuzz.domain.ids import ChannelId, MessageId
from silobuzz.domain.memory import Kind, MemoryId, get_memory_id
from silobuzz.domain.reactions import Reaction, ReactionKind
from silobuzz.journal import erasure
from silobuzz.journal.tables import amendments, encodings, neighbors, reactions, rows
from silobuzz.journal.tables.feedback import Feedback, FeedbackKind
from silobuzz.nlp.protocols import Labels
from silobuzz.services.feedback import recording
from silobuzz.services.ingest.memory_writer import MemoryWriter

_PROPOSAL_PROBABILITY_MIN = 0.4
_FEEDBACK_KINDS = {
    ReactionKind.APPROVE: FeedbackKind.LIKED,
    ReactionKind.DISAPPROVE: FeedbackKind.DISLIKED,
}


def add_reaction(
    db: sqlite3.Connection, memory_writer: MemoryWriter, event: ReactionAdded, now: float
) -> None:
    """Store `event` as a reaction or as feedback, if `is_admissible` accepts it."""
    if not (event.target and event.kind):
        return
    reaction_id, target_id = get_memory_id(event.id), get_memory_id(event.target)
    reaction = Reaction(reaction_id, event.sender, event.kind, event.created_at)
    if not is_admissible(db, reaction, target_id, event.channel):
        return
    if request := recording.find_rated_request(db, event.channel, event.target):
        if kind := _FEEDBACK_KINDS.get(event.kind):
            entry = Feedback(reaction_id, kind, event.sender, event.created_at, request)
            recording.record_feedback(db, entry, now)
    elif event.kind is not ReactionKind.DISAPPROVE:
        reactions.add_reaction(db, reaction, target_id, event.channel)
        apply_reactions(db, memory_writer, [target_id], now)


def is_admissible(
    db: sqlite3.Connection, reaction: Reaction, target: MemoryId, channel: ChannelId
) -> bool:
    """Return False if `reaction` was removed, `target` is forgotten or its author has opted out."""
    reaction_id = MemoryId(reaction.id)
    return not (
        erasure.is_opted_out_at(db, reaction.author, reaction.created_at)
        or erasure.filter_tombstoned(db, [reaction_id, target])
        or amendments.is_event_deleted(db, reaction_id, channel, reaction.author)
    )


def erase_if_deleted(
    db: sqlite3.Connection, memory_writer: MemoryWriter, event: MessageId, now: float
) -> None:
    """If `event` is validly deleted, erase the reaction or the feedback that was stored for it."""
    event_id = get_memory_id(event)
    stored = db.execute(
        "SELECT channel, author, target FROM reactions WHERE id = ?1"
        " UNION SELECT channel, author, NULL FROM feedback WHERE id = ?1"
        " UNION SELECT channel, asker, NULL FROM feedback WHERE request = ?2",
        (event_id, event),
    )
    for channel, author, target in stored.fetchall():
        if amendments.is_event_deleted(db, event_id, channel, author):
            erasure.forget_exact_ids(db, [event_id], now)
            apply_reactions(db, memory_writer, [target] if target else [], now)


def apply_reactions(
    db: sqlite3.Connection, memory_writer: MemoryWriter, ids: Collection[MemoryId], now: float
) -> None:
    """Give each of `ids` the kind that its reactions imply. One without labels is left as it is."""
    by_target = reactions.load_reactions(db, ids)
    original_kinds = reactions.get_original_kinds(db, ids)
    if not (affected_ids := {*by_target, *original_kinds}):
        return
    labels = encodings.load_labels(db, affected_ids)
    for memory in rows.load_memories(db, labels):
        original = attrs.evolve(memory, kind=original_kinds.get(memory.id, memory.kind))
        kind = _select_kind(original.kind, labels[memory.id], by_target.get(memory.id, ()))
        if neighbors.is_turn(original) and kind is not memory.kind:
            memory_writer.reclassify_turn(db, attrs.evolve(memory, kind=kind), now)
            if kind is not original.kind:
                reactions.record_promotion(db, memory.id, original.kind)


def _select_kind(original_kind: Kind, labels: Labels, received: Sequence[Reaction]) -> Kind:
    kinds = {reaction.kind for reaction in received}
    # Until it is agreed to, the encoder splits a proposal's probability between the two labels.
    is_proposal = labels.proposal + labels.decision >= _PROPOSAL_PROBABILITY_MIN
    if ReactionKind.APPROVE in kinds and is_proposal and original_kind is not Kind.ACTION_ITEM:
        return Kind.DECISION
    if ReactionKind.KEEP in kinds and original_kind in (Kind.TALK, Kind.FACT):
        return Kind.EXPLICIT
    return original_kind
