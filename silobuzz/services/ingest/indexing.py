"""Gives queued memories their vectors and their kinds, and outdated entries new terms."""

import sqlite3
import time
from collections.abc import Iterator, Sequence

import attrs
import trio

from silobuzz.domain.ids import ChannelId
from silobuzz.domain.memory import Kind, Memory, MemoryId
from silobuzz.domain.segmentation import SegmentationLimits
from silobuzz.journal.database import Journal
from silobuzz.journal.long_jobs import write_and_yield
from silobuzz.journal.queues import episodes
from silobuzz.journal.tables import encodings, neighbors, rows, search_entries
from silobuzz.journal.tables.encodings import PackedEncoding
from silobuzz.journal.tables.rows import MemoryRow
from silobuzz.nlp.protocols import Labels
from silobuzz.search.engine import SearchEngine, get_encoder_name
from silobuzz.services.ingest.memory_writer import MemoryWriter
from silobuzz.services.ingest.reactions import apply_reactions

_BATCH_SIZE = 16
_FOLLOWER_COUNT = 3
_FOREGROUND_BACKLOG_MAX = 48
_FRAGMENT_CHARACTERS_MAX = 48
_PROMPT_PROBABILITY_MIN = 0.4
_SALIENT_KINDS = (Kind.DECISION, Kind.ACTION_ITEM, Kind.PREFERENCE)


@attrs.frozen
class MemoryIndexer:
    _journal: Journal
    _engine: SearchEngine
    _memory_writer: MemoryWriter
    _limits: SegmentationLimits = attrs.Factory(SegmentationLimits)
    _lock: trio.Lock = attrs.field(init=False, factory=trio.Lock)

    async def claim_encodings(self, embedding_model: str | None) -> None:
        """Queue every memory again, unless the stored vectors are those of the built-in encoder
        with `embedding_model`. Indexing pauses until that model is loaded.
        """
        name = get_encoder_name(embedding_model)
        while not await write_and_yield(self._journal, encodings.advance_encoder_change, name):
            pass

    async def index_batch(self, size: int = _BATCH_SIZE, *, is_background: bool = False) -> bool:
        """Index the `size` newest queued memories. Return False if there was nothing to do."""
        async with self._lock:
            name = self._engine.encoder_name
            if await self._journal.read_inline(encodings.get_encoder_name) not in ("", name):
                return False
            if batch := await self._journal.read(self._engine.encode_pending, size, is_background):
                await self._journal.write_redoable(self._save_batch, name, batch)
            return bool(batch)

    async def upgrade_terms(self) -> bool:
        """Upgrade one batch of outdated search entries. Return False if there was none."""
        if has_outdated := await self._journal.read_inline(search_entries.has_outdated_entries):
            await self._journal.write_redoable(search_entries.upgrade_entries)
            await self._journal.read(self._engine.preload_index)
        return has_outdated

    async def index_recent(self) -> None:
        """Index a short queue now, so that an answer knows the kinds of the latest messages."""
        count = await self._journal.read_inline(
            encodings.count_pending, _FOREGROUND_BACKLOG_MAX + 1
        )
        if 0 < count <= _FOREGROUND_BACKLOG_MAX:
            await self.index_batch(count)

    def _save_batch(
        self, db: sqlite3.Connection, name: str, batch: Sequence[PackedEncoding]
    ) -> None:
        """Store what is still current. A memory that changed meanwhile stays queued."""
        if encodings.get_encoder_name(db) not in ("", name):
            return
        encodings.set_encoder_name(db, name)
        current = [item for item in batch if _is_current(db, item)]
        encodings.save_encodings(db, current)
        for item in current:
            _requeue_followers(db, item)
        now, salient = time.time(), list[Memory]()
        for item in reversed(current):
            if labelled := _build_labelled_memory(db, item):
                self._memory_writer.relabel_memory(db, labelled, now)
                salient += [labelled] if labelled.kind in _SALIENT_KINDS else []
        for item in current:
            for linked in _link_followers(db, item):
                self._memory_writer.relabel_memory(db, linked, now)
        apply_reactions(db, self._memory_writer, [item.row.memory.id for item in current], now)
        for channel in {memory.channel for memory in salient}:
            self._close_episode(db, channel, salient, now)

    def _close_episode(
        self, db: sqlite3.Connection, channel: ChannelId, salient: Sequence[Memory], now: float
    ) -> None:
        """A decision is distilled at once, without waiting for the channel to fall quiet."""
        _, window = episodes.get_open_window(db, channel, False)
        if any(memory.id in window.turns for memory in salient):
            episodes.close_window(db, channel, False, self._limits, now)


def _is_current(db: sqlite3.Connection, item: PackedEncoding) -> bool:
    read = [(row.seq, row.memory.text) for row in (item.row, *item.context)]
    stored = [*rows.load_rows_by_seq(db, [item.row.seq]), *neighbors.get_context(db, item.row)]
    return [(row.seq, row.memory.text) for row in stored] == read


def _requeue_followers(db: sqlite3.Connection, item: PackedEncoding) -> None:
    """History arrives newest first, so later turns may have been encoded without this one."""
    row = item.row
    replies = neighbors.get_thread_replies(db, row.memory) if not row.memory.thread else []
    for follower in (*neighbors.get_next_turns(db, row, 1), *replies):
        if row.seq not in encodings.get_source_seqs(db, follower.seq) and any(
            turn.seq == row.seq for turn in neighbors.get_context(db, follower)
        ):
            encodings.enqueue_rows(db, [follower])


def _build_labelled_memory(db: sqlite3.Connection, item: PackedEncoding) -> Memory | None:
    """Return the memory with its new kind, or None if that is unchanged.

    A kind is never withdrawn here: an earlier release, or a language model, may have given it.
    """
    (memory,) = rows.load_memories(db, [item.row.memory.id])
    kind = item.labels.kind
    can_change = neighbors.is_turn(memory) and memory.kind in (Kind.TALK, Kind.FACT)
    if not can_change or kind in (Kind.TALK, memory.kind):
        return None
    labelled = attrs.evolve(memory, kind=kind)
    return attrs.evolve(labelled, support=_find_support(db, labelled, item.context))


def _link_followers(db: sqlite3.Connection, item: PackedEncoding) -> Iterator[Memory]:
    """Yield, with their support, the turns that settle `item` and were labelled before it."""
    if not _is_prompt(item.labels):
        return
    followers = [
        *neighbors.get_next_turns(db, item.row, _FOLLOWER_COUNT),
        *neighbors.get_thread_replies(db, item.row.memory, _FOLLOWER_COUNT),
    ]
    for row in followers:
        (memory,) = rows.load_memories(db, [row.memory.id])
        if not memory.support and (
            support := _find_support(db, memory, neighbors.get_context(db, row))
        ):
            yield attrs.evolve(memory, support=support)


def _find_support(
    db: sqlite3.Connection, memory: Memory, context: Sequence[MemoryRow]
) -> tuple[MemoryId, ...]:
    """Return the proposal or question that "yeah, let's do that" settles, or else its parent."""
    if memory.kind not in _SALIENT_KINDS or len(memory.text) > _FRAGMENT_CHARACTERS_MAX:
        return ()
    turns = [row.memory for row in context]
    labels = encodings.load_labels(db, (turn.id for turn in turns))
    prompts = [turn.id for turn in turns if turn.id in labels and _is_prompt(labels[turn.id])]
    parents = [turn.id for turn in turns if memory.parent and turn.event == memory.parent]
    return tuple((prompts or parents)[:1])


def _is_prompt(labels: Labels) -> bool:
    return labels.proposal + labels.question >= _PROMPT_PROBABILITY_MIN
