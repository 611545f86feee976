"""One supervised child: its spec, its restart policy and its status."""

import collections
import enum
import random
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

import attrs
import trio

from actors._mailbox import Inbox, Mailbox


class Restart(enum.Enum):
    PERMANENT = enum.auto()
    """Restarted whether it returns or raises."""
    TRANSIENT = enum.auto()
    """Restarted only if it fails."""


class ChildState(enum.StrEnum):
    STARTING = "starting"
    RUNNING = "running"
    BACKING_OFF = "backing off"
    FAILED = "failed"
    """The restart intensity was exceeded."""
    STOPPED = "stopped"


@attrs.frozen
class ChildSpec[M]:
    name: str
    run: Callable[[Inbox[M]], Awaitable[object]]
    """Called again at each restart, with the same inbox."""
    mailbox: Mailbox[M] = attrs.Factory(Mailbox)
    restart: Restart = Restart.PERMANENT
    stop_seconds: float = 5
    children: Callable[[], tuple[ChildStatus, ...]] = tuple
    """Returns the statuses of the child's own children, if it is a supervisor."""


@attrs.frozen
class RestartPolicy:
    """Stop restarting a child that fails more than `intensity` times in `period_seconds`."""

    intensity: int = 10
    period_seconds: float = 60
    backoff_min_seconds: float = 0.05
    backoff_max_seconds: float = 15
    outages: tuple[type[Exception], ...] = ()
    """Exceptions that cause a back-off but do not count toward `intensity`."""

    def compute_backoff_seconds(self, consecutive_failures: int) -> float:
        backoff_seconds = self.backoff_min_seconds * 2.0 ** min(consecutive_failures - 1, 32)
        return min(backoff_seconds, self.backoff_max_seconds) * random.uniform(0.5, 1)


@attrs.frozen
class CrashReport:
    supervisor: str
    child: str
    phase: str
    """`run`, or `stop` for a child that failed while stopping or exceeded `stop_seconds`."""
    reason: BaseException
    is_outage: bool = False


@attrs.frozen
class ChildStatus:
    name: str
    state: ChildState
    restarts: int = 0
    mailbox_depth: int = 0
    last_error: str | None = None
    children: tuple[ChildStatus, ...] = ()

    def walk_tree(self, depth: int = 0) -> Iterator[tuple[int, ChildStatus]]:
        yield depth, self
        for child in self.children:
            yield from child.walk_tree(depth + 1)


class Escalation(Exception):
    """A child exceeded the restart intensity. Its last failure is the `__cause__`."""


class ChildKilled(Exception):
    """The child was cancelled on purpose, to be restarted."""


class ChildReturned(Exception):
    """A permanent child returned."""


class Child:
    """The runtime state of a `ChildSpec`."""

    def __init__(
        self,
        supervisor: str,
        spec: ChildSpec[Any],
        policy: RestartPolicy,
        report: Callable[[CrashReport], None],
    ) -> None:
        self.spec = spec
        self._supervisor = supervisor
        self._policy = policy
        self._report = report
        self._state = ChildState.STARTING
        self._restarts = 0
        self._last_error: str | None = None
        self._attempt_scope = trio.CancelScope()
        # Shielded, so that the supervisor can stop its children one at a time when it is cancelled.
        self._lifetime_scope = trio.CancelScope(shield=True)
        self._stopped = trio.Event()

    async def run_with_restarts(
        self, *, escalate: bool, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED
    ) -> None:
        """Run the child until `stop` is called.

        When the restart intensity is exceeded, raise `Escalation` if `escalate`, and otherwise
        pause for `period_seconds`.
        """
        self._stopped = trio.Event()
        try:
            with self._lifetime_scope:
                task_status.started()
                await self._run_restart_loop(escalate)
        except Exception as failure:
            if not self._lifetime_scope.cancel_called:
                raise
            self._report_failure(failure, "stop")  # Grouped with the cancellation.
        finally:
            if self._state is not ChildState.FAILED:
                self._state = ChildState.STOPPED
            self._lifetime_scope = trio.CancelScope(shield=True)
            self._stopped.set()

    async def stop(self) -> None:
        if self._stopped.is_set():
            return
        self._lifetime_scope.cancel()
        with trio.move_on_after(self.spec.stop_seconds, shield=True) as deadline:
            await self._stopped.wait()
        if deadline.cancelled_caught:
            self._report(CrashReport(self._supervisor, self.spec.name, "stop", trio.TooSlowError()))

    def kill(self) -> None:
        self._attempt_scope.cancel()

    def get_status(self) -> ChildStatus:
        spec = self.spec
        depth, children = spec.mailbox.depth, spec.children()
        return ChildStatus(
            spec.name, self._state, self._restarts, depth, self._last_error, children
        )

    async def _run_restart_loop(self, escalate: bool) -> None:
        policy = self._policy
        failure_times = collections.deque[float](maxlen=policy.intensity + 1)
        consecutive_failures = 0
        while True:
            started_at = trio.current_time()
            if (failure := await self._run_once()) is None:
                return
            now = trio.current_time()
            was_stable = now - started_at > policy.backoff_max_seconds
            consecutive_failures = 1 if was_stable else consecutive_failures + 1
            if not self._report_failure(failure).is_outage:
                failure_times.append(now)
            if (
                len(failure_times) <= policy.intensity
                or now - failure_times[0] > policy.period_seconds
            ):
                self._state = ChildState.BACKING_OFF
                await trio.sleep(policy.compute_backoff_seconds(consecutive_failures))
            else:
                self._state = ChildState.FAILED
                if escalate:
                    raise Escalation(f"{self.spec.name} keeps failing") from failure
                await trio.sleep(policy.period_seconds)
            self._restarts += 1

    async def _run_once(self) -> Exception | None:
        self._state = ChildState.RUNNING
        try:
            with trio.CancelScope() as self._attempt_scope:
                await self.spec.run(self.spec.mailbox.inbox)
        except Exception as failure:
            return failure
        if self._attempt_scope.cancelled_caught:
            return ChildKilled()
        return ChildReturned() if self.spec.restart is Restart.PERMANENT else None

    def _report_failure(self, failure: Exception, phase: str = "run") -> CrashReport:
        non_outages = [
            e for e in _flatten_exceptions(failure) if not isinstance(e, self._policy.outages)
        ]
        reason = non_outages[0] if non_outages else next(_flatten_exceptions(failure))
        self._last_error = f"{type(reason).__name__}: {reason}".removesuffix(": ")
        crash = CrashReport(
            self._supervisor, self.spec.name, phase, reason, is_outage=not non_outages
        )
        self._report(crash)
        return crash


def _flatten_exceptions(failure: BaseException) -> Iterator[BaseException]:
    """Yield the leaf exceptions of `failure`. A nursery wraps even one error in a group."""
    if isinstance(failure, BaseExceptionGroup):
        for member in failure.exceptions:
            yield from _flatten_exceptions(member)
    else:
        yield failure
