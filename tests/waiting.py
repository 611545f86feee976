"""Polling helpers. Each raises `trio.TooSlowError` on timeout."""

import trio

from silobuzz.testing import WAIT_SECONDS

DEADLINE_SECONDS = 20
"""A timeout long enough to pass only when `expire_deadline` advances the clock."""


async def wait_until(predicate, *, every_seconds=0.005):
    with trio.fail_after(WAIT_SECONDS):
        while not predicate():  # noqa: ASYNC110
            await trio.sleep(every_seconds)


async def wait_for_result(fetch, predicate, *, every_seconds=0.05):
    """Return the first result of `fetch` that satisfies `predicate`."""
    with trio.fail_after(WAIT_SECONDS):
        while not predicate(result := await fetch()):  # noqa: ASYNC110
            await trio.sleep(every_seconds)
    return result


async def expire_deadline(clock, predicate):
    await wait_until(predicate)
    clock.jump(DEADLINE_SECONDS)
