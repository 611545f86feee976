"""A circuit breaker, so that a slow optional service does not delay answers."""

import math
from collections.abc import Awaitable, Callable

import structlog
import trio

from silobuzz.common.errors import ModelRefused, Outage, StoreRefused

log = structlog.get_logger()

_COOLDOWN_SECONDS_MIN = 10
_COOLDOWN_SECONDS_MAX = 600


class CircuitBreaker:
    """Limits each call to `deadline_seconds`.

    A timeout opens the circuit for a cooldown that doubles with each consecutive timeout.
    """

    def __init__(self, name: str, deadline_seconds: float) -> None:
        self._name = name
        self._deadline_seconds = deadline_seconds
        self._cooldown_seconds = _COOLDOWN_SECONDS_MIN
        self._open_until = -math.inf

    async def try_call[T](self, call: Callable[[], Awaitable[T]]) -> T | None:
        """Return the result of `call`, or None if it fails or the circuit is open."""
        if trio.current_time() < self._open_until:
            return None
        try:
            with trio.fail_after(self._deadline_seconds):
                result = await call()
        except trio.TooSlowError:
            log.warning(
                "Answering without a slow service",
                service=self._name,
                seconds=self._cooldown_seconds,
            )
            self._open_until = trio.current_time() + self._cooldown_seconds
            self._cooldown_seconds = min(2 * self._cooldown_seconds, _COOLDOWN_SECONDS_MAX)
            return None
        except (Outage, StoreRefused, ModelRefused) as failure:
            log.warning("Answering without a service", service=self._name, cause=str(failure))
            return None
        self._cooldown_seconds = _COOLDOWN_SECONDS_MIN
        return result
