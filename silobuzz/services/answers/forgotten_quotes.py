"""Lets a question run during a batched erasure: an answer that quotes forgotten text is redone."""

import time
from collections.abc import Awaitable, Callable, Iterable, Sequence

import attrs

from silobuzz.domain.answers import list_cited_memories
from silobuzz.domain.memory import Memory, ResultItem
from silobuzz.journal import erasure
from silobuzz.journal.database import Journal
from silobuzz.journal.queues import replies
from silobuzz.journal.read_policy import ALLOWS_PENDING_ERASURES

_COMPOSITIONS_MAX = 4
"""After so many answers that quote forgotten text, a question waits until the erasure ends."""


@attrs.frozen
class Composition[T]:
    answer: T
    quotes: Sequence[Memory]
    is_accepted: bool
    """False if `quotes` has text that was forgotten or edited out."""


async def compose_until_accepted[T](
    journal: Journal, compose: Callable[[], Awaitable[Composition[T]]]
) -> Composition[T]:
    """Repeat `compose`, erasing its forgotten quotes ahead of their batch.

    A composition that is not accepted is returned only after the erasure has ended.
    """
    for _ in range(_COMPOSITIONS_MAX):
        if (composition := await compose()).is_accepted:
            return composition
        sources = [id_ for memory in composition.quotes for id_ in memory.sources]
        await journal.write_redoable(erasure.erase_pending_ids, sources, time.time())
    await journal.finish_erasures()
    return composition


async def read_during_erasure[T](
    journal: Journal, read: Callable[[], Awaitable[T]], list_quotes: Callable[[T], Iterable[Memory]]
) -> T:
    """Return a result of `read` with no forgotten text. `list_quotes` names all that it shows."""

    async def compose() -> Composition[T]:
        with ALLOWS_PENDING_ERASURES.set(True):
            quotes = list(list_quotes(answer := await read()))
            is_forgotten = await journal.read_inline(replies.has_forgotten_quotes, quotes)
        return Composition(answer, quotes, not is_forgotten)

    if (composition := await compose_until_accepted(journal, compose)).is_accepted:
        return composition.answer
    with ALLOWS_PENDING_ERASURES.set(False):
        return await read()


def list_displayed_memories(items: Sequence[ResultItem]) -> list[Memory]:
    """Return the memories that the API and the console show for `items`."""
    return [*list_cited_memories(items), *filter(None, (item.replaced_by for item in items))]
