"""Long jobs as short transactions, so that a running agent keeps answering."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Concatenate

import trio

if TYPE_CHECKING:  # `database` imports this module.
    from silobuzz.journal.database import Journal

BATCH_ITEMS_MAX = 500
_BATCH_CHARACTERS_MAX = 2**18
PAUSE_SECONDS = 0.025


def split_batches[T](
    items: Iterable[T], count_characters: Callable[[T], int] = lambda _: 0
) -> Iterator[list[T]]:
    batch: list[T] = []
    character_count = 0
    for item in items:
        batch.append(item)
        character_count += count_characters(item)
        if len(batch) == BATCH_ITEMS_MAX or character_count >= _BATCH_CHARACTERS_MAX:
            yield batch
            batch, character_count = [], 0
    if batch:
        yield batch


async def write_and_yield[**P, T](
    journal: Journal,
    operation: Callable[Concatenate[sqlite3.Connection, P], T],
    /,
    *args: P.args,
    **kwargs: P.kwargs,
) -> T:
    """Commit `operation`, then sleep: a writer in another process polls for the lock.

    It retries while the disk is full, like `Journal.write`.
    """
    result = await journal.write(operation, *args, **kwargs)
    await trio.sleep(PAUSE_SECONDS)
    return result
