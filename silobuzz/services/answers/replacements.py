"""The inferred replacements that no person has confirmed or overruled, newest first."""

import sqlite3
from collections.abc import Sequence

import attrs
import trio

from silobuzz.domain.answers import DisplayNames
from silobuzz.domain.audience import Readers
from silobuzz.domain.memory import Kind, Memory, ResultItem
from silobuzz.journal.tables import activity, encodings, overrides, rows
from silobuzz.nlp.protocols import UPDATE_PROBABILITY_MIN
from silobuzz.search.engine import ReadableChannels
from silobuzz.services.answers.recall import RecallService

_SCANNED_MEMORIES_MAX = 500
_TIME_BUDGET_SECONDS = 0.08

type Position = tuple[int, int]
"""A memory's `created_at` and `seq`."""

NEWEST_POSITION: Position = (2**62, 0)


@attrs.frozen
class ReplacementBatch:
    items: Sequence[ResultItem]
    """Each has `replaced_by`."""
    display_names: DisplayNames
    next_position: Position | None
    """None if no older memory remains."""


async def find_replacements(
    service: RecallService, readers: Readers, before: Position = NEWEST_POSITION
) -> ReplacementBatch:
    """Examine the memories older than `before` until `_TIME_BUDGET_SECONDS` have elapsed.

    Links are not stored, and each candidate costs a search and a model call.
    """
    readable = await service.prepare_read(readers)
    deadline = trio.current_time() + _TIME_BUDGET_SECONDS
    candidates, next_position = await service.journal.read(_list_candidates, readable, before)
    tracker, items = service.track_changes(readable), []
    for index, (position, newer) in enumerate(candidates, 1):
        older = [old for old, _ in await tracker.find_predecessors([newer])]
        reviewed = await service.journal.read_inline(overrides.get_overrides, [m.id for m in older])
        unreviewed = {old.id: old for old in older if old.id not in reviewed}
        items += [ResultItem(old, replaced_by=newer) for old in unreviewed.values()]
        if index < len(candidates) and trio.current_time() >= deadline:
            next_position = position
            break
    result = await service.build_result(readers, items)
    visible = [item for item in result.items if item.replaced_by]
    return ReplacementBatch(visible, result.display_names, next_position)


def _list_candidates(
    db: sqlite3.Connection, readable: ReadableChannels, before: Position
) -> tuple[list[tuple[Position, Memory]], Position | None]:
    """Return the scanned memories that may change another, and the end of a partial scan."""
    positions = activity.list_newest_positions(db, readable, before, _SCANNED_MEMORIES_MAX)
    seqs = [seq for _, seq in positions]
    updates = {seq: labels.update for seq, _, labels, _ in encodings.load_encodings(db, seqs)}
    candidates = [
        ((row.memory.created_at, row.seq), row.memory)
        for row in rows.load_rows_by_seq(db, seqs)
        if row.memory.kind is Kind.EXPLICIT or updates.get(row.seq, 0) >= UPDATE_PROBABILITY_MIN
    ]
    return candidates, positions[-1] if len(positions) == _SCANNED_MEMORIES_MAX else None
