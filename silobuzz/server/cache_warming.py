"""Fills the per-message caches after a start, so that the first page of a list need not."""

import contextlib
import functools
import sqlite3
import time
from collections.abc import Awaitable, Callable, Sequence

import trio

from silobuzz.agent.priority_gate import PriorityGate
from silobuzz.common.errors import Outage
from silobuzz.domain.audience import Operator
from silobuzz.domain.filters import NO_FILTER
from silobuzz.domain.paging import PageCursor
from silobuzz.journal.tables.rows import select_column
from silobuzz.services.answers.recall import RecallService
from silobuzz.services.catchup.digests import build_digest
from silobuzz.services.catchup.scopes import DigestScope
from silobuzz.services.commitments.open_items import list_open_items
from silobuzz.services.topics import listing
from silobuzz.services.topics.suggestions import suggest_merges

_MEMORY_COUNT_MIN = 5000
"""With fewer memories, a first list is not slow enough to justify the caches' memory."""
_IDLE_SECONDS = 1


async def warm_caches(service: RecallService, priority_gate: PriorityGate) -> None:
    """Build the costliest lists once, each while no request is in progress, and discard them.

    What stays cached for other readers depends on one message alone, so `Operator` may read.
    """
    readers, now = Operator(), time.time()
    period = listing.get_active_period(NO_FILTER, now)
    steps: Sequence[Callable[[], Awaitable[object]]] = (
        functools.partial(service.journal.read, service.search.preload_index),
        functools.partial(list_open_items, service, readers),
        functools.partial(listing.list_active_topics, service, readers, period, 1),
        functools.partial(listing.list_entities, service, readers),
        functools.partial(suggest_merges, service, service.memory_writer.buckets.default),
        functools.partial(build_digest, service, readers, DigestScope(), PageCursor(int(now))),
    )
    with contextlib.suppress(Outage):  # The first request then fills the caches.
        if await service.journal.read(_has_many_memories):
            for run_step in steps:
                await _wait_until_idle(priority_gate)
                async with priority_gate.acquire_inference_slot():
                    await run_step()


def _has_many_memories(db: sqlite3.Connection) -> bool:
    return bool(select_column(db, "SELECT 1 FROM memories LIMIT 1 OFFSET ?", _MEMORY_COUNT_MIN))


async def _wait_until_idle(priority_gate: PriorityGate) -> None:
    await trio.sleep(_IDLE_SECONDS)
    while priority_gate.is_claimed:  # noqa: ASYNC110 - The gate has no event to wait for.
        await trio.sleep(_IDLE_SECONDS)
