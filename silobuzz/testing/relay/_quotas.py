"""Fixed windows, counted for each key over all of its sockets."""

import math

import trio

from silobuzz.domain.ids import UserId
from silobuzz.testing.relay._behavior import Quota
from silobuzz.testing.relay._filters import RequestRejected


class Throttled(RequestRejected):
    """A quota is exceeded. Old relays send this as a NOTICE instead of an OK."""


class QuotaTracker:
    def __init__(self) -> None:
        self._windows: dict[tuple[UserId, str], tuple[float, int]] = {}

    def consume_quota(self, key: UserId, quota_name: str, quota: Quota | None) -> None:
        if not quota:
            return
        now = trio.current_time()
        ends_at, used_count = self._windows.get((key, quota_name), (now, 0))
        if ends_at <= now:
            ends_at, used_count = now + quota.window_seconds, 0
        self._windows[key, quota_name] = ends_at, used_count + 1
        if used_count >= quota.limit:
            raise Throttled(f"rate-limited: quota exceeded; retry in {math.ceil(ends_at - now)}s")
