"""Rate limiting."""

import attrs


@attrs.define
class RateLimiter:
    """A token bucket that holds `per_minute` tokens and refills continuously."""

    _per_minute: int
    _full_at: float = float("-inf")

    def try_acquire(self, now: float) -> float:
        """Take a token and return 0, or return the seconds until one is available."""
        full_at = max(self._full_at, now) + 60 / self._per_minute
        if (wait_seconds := round(full_at - now - 60, 6)) > 0:
            return wait_seconds
        self._full_at = full_at
        return 0
