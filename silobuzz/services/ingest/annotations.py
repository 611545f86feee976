"""What a language model derives from an episode, and storing it."""

import sqlite3
from collections.abc import Sequence

import attrs

from silobuzz.domain.ids import UserId
from silobuzz.domain.memory import Memory
from silobuzz.journal.tables import model_labels, neighbors, rows
from silobuzz.services.ingest.memory_writer import MemoryWriter
from silobuzz.services.ingest.reactions import apply_reactions


@attrs.frozen
class LabeledTurn:
    memory: Memory
    """The turn, with the kind and the support that the model gave it."""
    statement: str = attrs.field(repr=False)
    owner: UserId | None
    topic: str = attrs.field(repr=False)
    topic_sources: Sequence[Memory]
    """The other turns that have a word of `topic` which `memory` lacks."""
    is_update: bool


@attrs.frozen
class ReplacementLabel:
    older: Memory
    newer: Memory
    is_replaced: bool


@attrs.frozen
class Annotations:
    model_name: str
    turns: Sequence[LabeledTurn]
    replacements: Sequence[ReplacementLabel]


def save_annotations(
    db: sqlite3.Connection, memory_writer: MemoryWriter, annotations: Annotations, now: float
) -> None:
    """Store the `annotations` of an episode that the caller has found unchanged."""
    model = annotations.model_name
    for turn in annotations.turns:
        (stored,) = rows.load_memories(db, [turn.memory.id])
        if neighbors.is_turn(stored):
            if stored != turn.memory:
                memory_writer.relabel_memory(db, turn.memory, now)
            topic = turn.topic if all(_is_unchanged(db, m) for m in turn.topic_sources) else ""
            model_labels.save_label(db, model, stored.id, turn.owner, topic)
            model_labels.save_topic_sources(db, stored.id, (m.id for m in turn.topic_sources))
    apply_reactions(db, memory_writer, [turn.memory.id for turn in annotations.turns], now)
    for label in annotations.replacements:
        older = label.older  # It may belong to another episode, and may have changed since.
        if _is_unchanged(db, older):
            model_labels.save_replacement_label(
                db, model, older.id, label.newer.id, is_replaced=label.is_replaced
            )


def _is_unchanged(db: sqlite3.Connection, memory: Memory) -> bool:
    return [stored.text for stored in rows.load_memories(db, [memory.id])] == [memory.text]
