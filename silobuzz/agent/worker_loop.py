"""The waiting and retrying that the actors share."""

from collections.abc import Awaitable, Callable

import attrs
import tenacity
import trio

from actors import Inbox
from silobuzz.agent.messages import NodeStatusChanged
from silobuzz.agent.priority_gate import PriorityGate
from silobuzz.common.errors import Outage
from silobuzz.common.health import HealthRegistry
from silobuzz.journal.database import Journal

_POLL_SECONDS = 5
"""The longest that a lost message can delay work."""

_BACKOFF = tenacity.wait_exponential(0.1, max=30) + tenacity.wait_random(0, 0.1)
_IDLE_SECONDS = 0.1
_DEFERRAL_SECONDS_MAX = 5


@attrs.frozen
class WorkerLoop:
    """Runs background work whose dependency can be unavailable."""

    _journal: Journal
    _health: HealthRegistry
    _priority_gate: PriorityGate

    async def run[M](
        self,
        inbox: Inbox[M],
        needs_scan: Callable[[M], bool],
        run_step: Callable[[], Awaitable[bool]],
        component: str,
        dependency: str,
    ) -> None:
        """Call `run_step` until it returns False, and again after each `wait_for_work`.

        An `Outage` is retried without limit and reported as the status of `component`. It does not
        count as a restart of the actor.
        """

        def get_backoff_seconds(state: tenacity.RetryCallState) -> float:
            outage = state.outcome and state.outcome.exception()
            assert isinstance(outage, Outage)
            self._health.report_status(component, f"Waiting for {dependency}: {outage}", ok=False)
            return max(_BACKOFF(state), outage.retry_after_seconds)

        async def wait_for_recovery(timeout_seconds: float) -> None:
            with trio.move_on_after(timeout_seconds):
                while await inbox.receive() != NodeStatusChanged(is_healthy=True):
                    pass

        retrying = tenacity.AsyncRetrying(
            wait_for_recovery,
            retry=tenacity.retry_if_exception_type(Outage),
            wait=get_backoff_seconds,
        )
        while True:
            while await retrying(run_step):
                await self._priority_gate.yield_to_foreground()
                self._health.report_status(component, f"Using {dependency}.")
            await wait_for_work(inbox, needs_scan)
            await wait_until_idle(inbox, self._journal, self._priority_gate)

    async def run_inference(self, run_step: Callable[[], Awaitable[bool]]) -> bool:
        """Call `run_step`, which runs a model, in turn with the process's other such steps."""
        async with self._priority_gate.acquire_inference_slot():
            return await run_step()


async def wait_for_work[M](
    inbox: Inbox[M], needs_scan: Callable[[M], bool], timeout_seconds: float = _POLL_SECONDS
) -> None:
    """Return when `needs_scan` accepts a message, `inbox` fills up, or `timeout_seconds` elapse.

    `inbox` is left empty: the caller then scans the journal, which covers every message so far.
    """
    with trio.move_on_after(max(timeout_seconds, 0)):
        while True:
            messages = await inbox.receive_all()
            # A full mailbox may have dropped the only message that needed a scan.
            if len(messages) >= inbox.capacity or any(map(needs_scan, messages)):
                return
    inbox.receive_all_nowait()


async def wait_until_idle[M](
    inbox: Inbox[M], journal: Journal, priority_gate: PriorityGate
) -> None:
    """Wait for intake and requests to pause, for at most `_DEFERRAL_SECONDS_MAX`."""
    with trio.move_on_after(_DEFERRAL_SECONDS_MAX):
        while (
            await inbox.receive_all(timeout_seconds=_IDLE_SECONDS)
            or journal.is_writing
            or priority_gate.is_claimed
        ):
            pass
