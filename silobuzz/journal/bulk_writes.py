"""Writes of millions of rows from the shell, which yield to an agent if one is running."""

import itertools
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Concatenate

import attrs
import trio

from silobuzz.journal.database import Journal
from silobuzz.journal.long_jobs import split_batches
from silobuzz.journal.queues.inbox import InboxQueue

_PART_ITEMS_MAX = 125
_CACHE_KIB = 65_536
"""Ids are hashes, so a transaction changes pages all over their indexes."""
_POLL_SECONDS = 0.01
_YIELD_SECONDS_MAX = 0.5
_REQUEST_AGE_SECONDS_MAX = 5
"""An older one waits for something else, such as an outage."""


@attrs.frozen
class _Policy:
    part_count: int
    """The size of a transaction, in parts of `_PART_ITEMS_MAX` items."""
    checkpoint_pages: int


_EXCLUSIVE = _Policy(part_count=100, checkpoint_pages=50_000)
"""A page that many transactions change is copied and synced once."""
_SHARED = _Policy(part_count=1, checkpoint_pages=1000)
"""It checkpoints before the agent would, whose answers would wait for that."""


@attrs.define
class BulkWriter:
    """Commits without an fsync, so the caller ends with a `Journal.write`."""

    _journal: Journal
    _is_shared: Callable[[], bool]
    """Whether another process is answering from the journal."""
    _policy: _Policy = attrs.field(init=False, default=_SHARED)

    def iterate_batches[T](
        self, items: Iterable[T], count_characters: Callable[[T], int]
    ) -> Iterator[list[T]]:
        """Yield the items of each transaction."""
        parts = itertools.chain.from_iterable(
            itertools.batched(batch, _PART_ITEMS_MAX, strict=False)
            for batch in split_batches(items, count_characters)
        )
        while True:
            self._policy = _SHARED if self._is_shared() else _EXCLUSIVE
            if not (batch := [*itertools.chain(*itertools.islice(parts, self._policy.part_count))]):
                return
            yield batch

    async def write_batch[**P, T](
        self,
        operation: Callable[Concatenate[sqlite3.Connection, P], T],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        def run_operation(db: sqlite3.Connection) -> T:
            db.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
            db.execute(f"PRAGMA wal_autocheckpoint = {self._policy.checkpoint_pages}")
            return operation(db, *args, **kwargs)

        if self._policy is _SHARED:
            with trio.move_on_after(_YIELD_SECONDS_MAX):
                await trio.sleep(_POLL_SECONDS)  # The other process polls for the lock.
                while await self._journal.read_inline(_has_request_in_flight):  # noqa: ASYNC110
                    await trio.sleep(_POLL_SECONDS)
        return await self._journal.write_redoable(run_operation)


def _has_request_in_flight(db: sqlite3.Connection) -> bool:
    """The newest event in the inbox counts, since it may be a request."""
    query = (
        "SELECT 1 FROM requests WHERE state != 'settled' AND heard_at > ?1 UNION ALL"
        " SELECT 1 FROM inbox WHERE seq = (SELECT max(seq) FROM inbox)"
        f" AND lane = {InboxQueue.LIVE} AND error IS NULL AND heard_at > ?1"
    )
    return db.execute(query, (time.time() - _REQUEST_AGE_SECONDS_MAX,)).fetchone() is not None
