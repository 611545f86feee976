"""Prioritizes requests over background work, which shares their SQLite writer and the GIL."""

import contextlib
import math
from collections.abc import AsyncIterator, Iterator

import trio

from silobuzz.models.thread_pools import BACKGROUND_CORE_COUNT

_HANDOVER_SECONDS = 0.02
"""Long enough for a request to pass from one actor to the next."""

_FRAME_INTERVAL_SECONDS = 0.002
_WAIT_SECONDS_MAX = 0.2
_SLOT_WAIT_SECONDS_MAX = 5


class PriorityGate:
    """Shared by the workspaces of a process. Affects only scheduling, and never a result."""

    def __init__(self) -> None:
        self._claim_count = 0
        self._background_resumes_at = -math.inf
        self._inference_slots = trio.Semaphore(BACKGROUND_CORE_COUNT)

    @property
    def is_claimed(self) -> bool:
        return self._claim_count > 0

    @contextlib.contextmanager
    def claim_foreground(self) -> Iterator[None]:
        self._claim_count += 1
        try:
            yield
        finally:
            self._claim_count -= 1
            self._background_resumes_at = trio.current_time() + _HANDOVER_SECONDS

    def delay_background(self) -> None:
        """Delay background work while a page is being received.

        A request may be queued behind the page, and a busy thread slows each frame.
        """
        self._background_resumes_at = max(
            self._background_resumes_at, trio.current_time() + _FRAME_INTERVAL_SECONDS
        )

    @contextlib.asynccontextmanager
    async def acquire_inference_slot(self) -> AsyncIterator[None]:
        """Limit concurrent steps of background inference. Waiters are served in FIFO order.

        After `_SLOT_WAIT_SECONDS_MAX` the caller continues without a slot, since the holder may be
        blocked on its own journal.
        """
        with contextlib.ExitStack() as stack:
            with trio.move_on_after(_SLOT_WAIT_SECONDS_MAX):
                await self._inference_slots.acquire()
                stack.callback(self._inference_slots.release)
            yield

    async def yield_to_foreground(self) -> None:
        """Wait for foreground work to finish. Call before each step of background work.

        The wait is at most `_WAIT_SECONDS_MAX`, so a flood of requests cannot starve the caller.
        """
        with trio.move_on_after(_WAIT_SECONDS_MAX):
            while self.is_claimed or trio.current_time() < self._background_resumes_at:  # noqa: ASYNC110
                await trio.sleep(_HANDOVER_SECONDS / 4)
