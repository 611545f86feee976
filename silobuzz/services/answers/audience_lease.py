"""A lease that limits how long the last membership read from the relay is trusted."""

import math
import time

import trio

_LEASE_SECONDS = 300
"""Spans many discoveries, so that a reconnection or an exhausted quota rejects no caller."""


class AudienceLease:
    """Uses the wall clock, which includes the time that the machine was suspended."""

    def __init__(self) -> None:
        self._renewed_at = -math.inf
        self._renewed = trio.Event()

    @property
    def is_valid(self) -> bool:
        return time.time() < self._renewed_at + _LEASE_SECONDS

    def renew(self) -> None:
        self._renewed_at = time.time()
        self._renewed.set()
        self._renewed = trio.Event()

    async def wait_until_valid(self) -> None:
        while not self.is_valid:
            await self._renewed.wait()
