"""Stores a channel's messages as memories, with their episodes and agreements."""

import sqlite3
from collections.abc import Sequence

import attrs

from silobuzz.domain import segmentation
from silobuzz.domain.events import AuthoredText
from silobuzz.domain.memory import Kind, Memory, MemoryId, Origin, get_memory_id
from silobuzz.journal import erasure, file_scrub
from silobuzz.journal.queues import episodes, outbox_erasure, redactions, replies
from silobuzz.journal.tables import meta, rows
from silobuzz.journal.tables.memories import MemoryEntry
from silobuzz.services.ingest.memory_writer import MemoryWriter
from silobuzz.services.lifecycle.records import CANVAS


def build_turn(event: AuthoredText, *, is_bot: bool) -> Memory:
    """Return the memory of `event`, whose sender `is_bot` describes."""
    return Memory(
        id=get_memory_id(event.id),
        kind=Kind.TALK,
        text=event.text,
        channel=event.channel,
        author=event.author,
        created_at=event.created_at,
        event=event.id,
        thread=event.thread,
        parent=event.parent,
        by_bot=is_bot or event.author != event.sender,
    )


def admit_entries(
    db: sqlite3.Connection, entries: Sequence[MemoryEntry], is_history: bool, now: float
) -> list[MemoryEntry]:
    """Return the `entries` that may be stored. Tombstone the rest, so that their edits are not."""
    # Current opt-outs also apply, in case the sender's clock is slow.
    opted_out = set() if is_history else erasure.get_opted_out_users(db)
    candidates = [entry.memory for entry in entries if entry.memory.author not in opted_out]
    rejected_ids = {entry.memory.id for entry in entries} - {
        m.id for m in erasure.filter_allowed_memories(db, candidates)
    }
    if rejected_ids:
        erasure.forget_memories(db, rejected_ids, now)
    return [entry for entry in entries if entry.memory.id not in rejected_ids]


def add_turns(
    db: sqlite3.Connection,
    memory_writer: MemoryWriter,
    talk: Sequence[MemoryEntry],
    limits: segmentation.SegmentationLimits,
    is_history: bool,
    now: float,
) -> tuple[int, bool]:
    """Add one channel's messages. Return the number added, and whether an episode closed."""
    if not (talk := admit_entries(db, talk, is_history, now)):
        return 0, False
    channel = talk[0].memory.channel
    open_id, window = episodes.get_open_window(db, channel, is_history)
    closed: list[segmentation.Window] = []
    for entry in talk:
        window, newly_closed = segmentation.append_turn(window, entry.memory, limits)
        closed += newly_closed
    episodes.save_windows(db, channel, is_history, open_id, closed, window, now)
    return len(memory_writer.add_memories(db, talk, now, in_episode=True)), bool(closed)


def save_canvas(
    db: sqlite3.Connection, memory_writer: MemoryWriter, entry: MemoryEntry, now: float
) -> None:
    """Replace the channel's canvas with `entry`, unless a newer version has been saved."""
    canvas = attrs.evolve(entry.memory, credit=CANVAS)
    versions = rows.select_memories(
        db, "channel = ? AND credit = ? AND origin = ?", canvas.channel, CANVAS, Origin.MESSAGE
    )
    saved_at_key = f"canvas saved at {canvas.channel}"  # An empty save leaves no memory.
    timestamps = [
        meta.get_value(db, saved_at_key) or 0,
        *(version.created_at for version in versions),
    ]
    if canvas.created_at < max(timestamps):
        redactions.redact_answers(db, canvas.id)
        file_scrub.request_scrub(db)  # Its text was stored in the inbox.
        return
    meta.set_value(db, saved_at_key, canvas.created_at)
    erase_versions(db, [v for v in versions if v.id != canvas.id], canvas.id, canvas.text, now)
    if canvas.text.strip():
        memory_writer.add_memories(db, [attrs.evolve(entry, memory=canvas)], now)


def erase_versions(
    db: sqlite3.Connection, versions: Sequence[Memory], new_id: MemoryId, new_text: str, now: float
) -> None:
    """Erase a document's earlier `versions`, and the answers that quote words which it lost."""
    for version in versions:
        if redactions.removes_words(version.text, new_text):
            redactions.redact_answers(db, version.id)
        else:
            replies.move_quotes(db, version.id, new_id)
    if outdated := [version.id for version in versions]:
        erasure.add_tombstones(db, outdated)  # Prevents a restore or an import of them.
        erasure.delete_memories(db, outdated)
        outbox_erasure.withdraw_entries(db, outdated, now)
