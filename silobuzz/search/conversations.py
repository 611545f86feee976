"""The evidence for a language model: the best candidates with the turns around them. Blocks."""

import itertools
import sqlite3
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from silobuzz.domain.memory import Memory
from silobuzz.journal.tables import neighbors, rows
from silobuzz.search.candidates import Candidate
from silobuzz.search.pipeline import Retrieval, rerank_candidates

_EXPANDED_COUNT = 24
_THREAD_REPLIES_MAX = 12


def collect_evidence(
    db: sqlite3.Connection,
    retrievals: Sequence[Retrieval],
    budget: int,
    measure_cost: Callable[[Memory], int],
) -> list[Memory]:
    """Return memories whose costs add up to at most `budget`, oldest first.

    `retrievals` are those of one question and its rewordings, and are interleaved.
    """
    turns = itertools.zip_longest(*map(_order_candidates, retrievals))
    candidates = {c.memory.id: c for c in itertools.chain.from_iterable(turns) if c is not None}
    positions = {memory_id: candidate.position for memory_id, candidate in candidates.items()}
    chosen: dict[str, Memory] = {}
    for memory in _expand_candidates(db, list(candidates.values())):
        if memory.id not in chosen and (cost := measure_cost(memory)) <= budget:
            budget -= cost
            chosen[memory.id] = memory
    seqs = {row.memory.id: row.seq for row in rows.load_rows(db, (m.id for m in chosen.values()))}
    return sorted(
        chosen.values(), key=lambda m: positions.get(m.id) or (m.created_at, seqs.get(m.id, 0))
    )


def _order_candidates(retrieval: Retrieval) -> list[Candidate]:
    reranked = [item.candidate for item in rerank_candidates(retrieval).items]
    return [*reranked, *(retrieval.candidates[index] for index in np.argsort(-retrieval.scores))]


def _expand_candidates(db: sqlite3.Connection, ordered: Sequence[Candidate]) -> Iterator[Memory]:
    """Yield memories in order of priority, with repeats."""
    leading = ordered[:_EXPANDED_COUNT]
    yield from (candidate.memory for candidate in leading)
    for candidate in leading:
        yield from candidate.context[:2]
        for row in rows.load_rows(db, [candidate.memory.id]):
            yield from (later.memory for later in neighbors.get_next_turns(db, row, 2))
    yield from (candidate.memory for candidate in ordered[_EXPANDED_COUNT:])
    for row in rows.load_rows(db, (candidate.memory.id for candidate in leading)):
        replies = neighbors.get_thread_replies(
            db, row.memory, _THREAD_REPLIES_MAX, newest_first=True
        )
        yield from (reply.memory for reply in replies)
