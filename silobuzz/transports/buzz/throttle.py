"""Limits the request rate to a relay's quotas, which are inferred from its refusals."""

import collections
import contextlib
import math
from collections.abc import Iterator

import trio

_WINDOW_SECONDS = 5
_BACKGROUND_SHARE = 0.8
_PACING_SECONDS = 60
_READ_DELAY_SECONDS = 0.05
_EVENT_WINDOW_SECONDS = 60
_OPTIONAL_WRITES_MAX = 15
"""A quarter of Buzz's default quota of events in `_EVENT_WINDOW_SECONDS`."""


class Throttle:
    """Gives writes priority: reads yield to them, and reserve quota for them after a refusal."""

    def __init__(self) -> None:
        self._writes_resume_at = self._reads_resume_at = self._paced_until = -math.inf
        self._spacing_seconds = 0.0
        self._sent_at = collections.deque[float](maxlen=1000)
        self._written_at = collections.deque([-math.inf], maxlen=_OPTIONAL_WRITES_MAX)
        self._not_writing = trio.Event()
        self._not_writing.set()

    @property
    def has_write_capacity(self) -> bool:
        """Whether the last minute had few writes and no refused one."""
        window_start = trio.current_time() - _EVENT_WINDOW_SECONDS
        return max(self._written_at[0], self._writes_resume_at) < window_start

    async def wait_to_write(self) -> None:
        if self._writes_resume_at > trio.current_time():
            await trio.sleep_until(self._writes_resume_at)

    @contextlib.contextmanager
    def track_write(self) -> Iterator[None]:
        self._sent_at.append(trio.current_time())
        self._written_at.append(trio.current_time())
        self._not_writing = done = trio.Event()
        try:
            yield
        finally:
            done.set()

    async def wait_to_read(self, *, background: bool) -> None:
        while (resume_at := self._reads_resume_at) > trio.current_time():  # noqa: ASYNC110
            await trio.sleep_until(resume_at)  # Another refusal may extend it meanwhile.
        if background:
            await self._not_writing.wait()
            if trio.current_time() < self._paced_until:
                await trio.sleep(self._spacing_seconds)
        self._sent_at.append(trio.current_time())

    def record_write_refusal(self, seconds: float) -> None:
        self._writes_resume_at = trio.current_time() + seconds
        if seconds <= _WINDOW_SECONDS:  # Reads share this quota.
            self.record_read_refusal(seconds)

    def record_read_refusal(self, seconds: float) -> None:
        now = trio.current_time()
        observed_quota = max(sum(at > now - _WINDOW_SECONDS for at in self._sent_at), 10)
        self._spacing_seconds = _WINDOW_SECONDS / (observed_quota * _BACKGROUND_SHARE)
        self._paced_until = now + _PACING_SECONDS
        self._reads_resume_at = now + seconds + _READ_DELAY_SECONDS
