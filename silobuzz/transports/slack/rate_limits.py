"""Keeps the calls of each Web API method within its documented rate limit."""

import collections
import math

import trio

_CALLS_PER_WINDOW = {"conversations.members": 100, "users.info": 100, "users.list": 20}
_DEFAULT_CALLS_PER_WINDOW = 50
_BACKGROUND_SHARE = 0.8


class RateLimiter:
    """A sliding window for one method. Background calls leave a fifth of it to the others."""

    def __init__(self, method: str, window_seconds: float) -> None:
        self._limit = _CALLS_PER_WINDOW.get(method, _DEFAULT_CALLS_PER_WINDOW)
        self._window_seconds = window_seconds
        self._call_times = collections.deque([-math.inf] * self._limit, maxlen=self._limit)
        self._resume_at = -math.inf
        self._foreground_lock, self._background_lock = trio.Lock(), trio.Lock()

    async def acquire_slot(self, *, background: bool) -> None:
        """Wait until a call is allowed, and count it. Equal priorities keep their order."""
        limit = int(self._limit * _BACKGROUND_SHARE) if background else self._limit
        async with self._background_lock if background else self._foreground_lock:
            while True:
                allowed_at = max(self._resume_at, self._call_times[-limit] + self._window_seconds)
                if allowed_at > trio.current_time():
                    await trio.sleep_until(allowed_at)
                elif background and self._foreground_lock.locked():
                    async with self._foreground_lock:
                        pass
                else:
                    break
            self._call_times.append(trio.current_time())

    def pause_calls(self, seconds: float) -> None:
        """Obey a `Retry-After` header. The actual limit may be far below the documented one."""
        self._resume_at = max(self._resume_at, trio.current_time() + seconds)
