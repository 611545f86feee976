"""Selects the messages that a language model reads for a question. Every function blocks."""

import bisect
import itertools
import sqlite3
import sys
from collections.abc import Callable, Collection, Sequence
from datetime import tzinfo

import attrs

from silobuzz.domain.filters import NO_FILTER, MemoryFilter
from silobuzz.domain.ids import MessageId
from silobuzz.domain.memory import Memory, MemoryId, Origin, ResultItem, get_memory_id
from silobuzz.journal import file_scrub
from silobuzz.journal.queues import replies
from silobuzz.journal.tables import overrides, rows
from silobuzz.nlp.llm.passages import Overrides, Passage, PassageMeter, build_passages
from silobuzz.search.engine import ReadableChannels, SearchEngine, SearchRequest
from silobuzz.services.answers.recall import load_display_names


def gather_passages(
    db: sqlite3.Connection,
    engine: SearchEngine,
    request: SearchRequest,
    rewordings: Sequence[str],
    tokens_max: int,
    excluded_event: MessageId | None,
    pinned_ids: Collection[MemoryId] = (),
) -> list[Passage]:
    """Return the evidence for `request` and its `rewordings` in time order, within `tokens_max`.

    It includes the readable memories of `pinned_ids`, and none of `excluded_event`.
    """
    if file_scrub.has_pending_erasures(db):
        return []  # A prompt cannot be retracted, and adjacent turns may await erasure.
    meter = PassageMeter(request.text, load_display_names(db, []))

    def measure_tokens(memory: Memory) -> int:
        is_excluded = excluded_event and memory.event == excluded_event
        if is_excluded or not request.memory_filter.matches(memory):
            return sys.maxsize
        return meter.measure_tokens(_resolve_source(db, memory))

    pinned = [m for m in rows.load_memories(db, pinned_ids) if m.channel in request.channels]
    budget = tokens_max - sum(map(measure_tokens, pinned))
    selected = _select_memories(db, engine, request, rewordings, budget, measure_tokens)
    memories = list({(s := _resolve_source(db, memory)).id: s for memory in selected}.values())
    _insert_memories(memories, pinned)
    return _build_passages(
        db, memories, request.text, request.channels, request.zone, request.memory_filter
    )


def fit_passages(
    db: sqlite3.Connection,
    memories: Sequence[Memory],
    task: str,
    readable: ReadableChannels,
    zone: tzinfo,
    tokens_max: int,
) -> list[Passage]:
    """Return the first of `memories` that fit into `tokens_max`, in time order."""
    sources = {(source := _resolve_source(db, memory)).id: source for memory in memories}
    if replies.has_forgotten_quotes(db, sources.values()):
        return []
    meter = PassageMeter(task, load_display_names(db, []))
    totals = itertools.accumulate(map(meter.measure_tokens, sources.values()))
    fitted = [m for m, total in zip(sources.values(), totals, strict=True) if total <= tokens_max]
    fitted.sort(key=lambda memory: memory.created_at)
    return _build_passages(db, fitted, task, readable, zone)


def are_passages_current(
    db: sqlite3.Connection, passages: Sequence[Passage], readable: ReadableChannels
) -> bool:
    return are_memories_current(db, [passage.memory for passage in passages], readable)


def are_memories_current(
    db: sqlite3.Connection, memories: Sequence[Memory], readable: ReadableChannels
) -> bool:
    """Return whether all `memories` are still readable, unedited and not forgotten."""
    texts = {m.id: m.text for m in rows.load_memories(db, (memory.id for memory in memories))}
    return not replies.has_forgotten_quotes(db, memories) and all(
        memory.channel in readable and texts.get(memory.id, memory.text) == memory.text
        for memory in memories
    )


def _build_passages(
    db: sqlite3.Connection,
    memories: list[Memory],
    question: str,
    readable: ReadableChannels,
    zone: tzinfo,
    memory_filter: MemoryFilter = NO_FILTER,
) -> list[Passage]:
    stated = _add_successors(db, memories, readable, memory_filter)
    display_names = load_display_names(db, list(map(ResultItem, memories)))
    return build_passages(memories, question, attrs.evolve(display_names, zone=zone), stated)


def _select_memories(
    db: sqlite3.Connection,
    engine: SearchEngine,
    request: SearchRequest,
    rewordings: Sequence[str],
    budget: int,
    measure_cost: Callable[[Memory], int],
) -> list[Memory]:
    from silobuzz.search import conversations, pipeline  # They import numpy.

    question = pipeline.parse_request(db, request)
    if question.has_facets and not question.words:
        listed = []
        for memory in pipeline.list_by_facets(db, engine, request, question):
            if (cost := measure_cost(memory)) <= budget:
                budget -= cost
                listed.append(memory)
        return sorted(listed, key=lambda memory: memory.created_at)
    retrievals = [pipeline.retrieve_candidates(db, engine, request, question)]
    for text in rewordings:
        reworded = attrs.evolve(request, text=text)
        question = pipeline.parse_request(db, reworded)
        retrievals.append(pipeline.retrieve_candidates(db, engine, reworded, question))
    return conversations.collect_evidence(db, list(filter(None, retrievals)), budget, measure_cost)


def _resolve_source(db: sqlite3.Connection, memory: Memory) -> Memory:
    """Return the message that a statement was distilled from. Return any other `memory` as is."""
    if memory.origin is Origin.STATEMENT and memory.event:
        return next(iter(rows.load_memories(db, [get_memory_id(memory.event)])), memory)
    return memory


def _add_successors(
    db: sqlite3.Connection,
    memories: list[Memory],
    readable: ReadableChannels,
    memory_filter: MemoryFilter,
) -> Overrides:
    """Insert into `memories` what people said replaces them, and return the overrides."""
    while True:
        ids = {memory.id for memory in memories}
        stated = {old: new for old, new in overrides.get_overrides(db, ids).items() if old in ids}
        loaded = rows.load_memories(db, set(filter(None, stated.values())) - ids)
        loaded = list(filter(memory_filter.matches, loaded))
        if not (successors := [memory for memory in loaded if memory.channel in readable]):
            return stated
        _insert_memories(memories, successors)


def _insert_memories(memories: list[Memory], additions: Sequence[Memory]) -> None:
    """Insert those of `additions` that `memories` lacks, in time order."""
    ids = {memory.id for memory in memories}
    for addition in additions:
        if addition.id not in ids:
            bisect.insort(memories, addition, key=lambda memory: memory.created_at)
