"""Supervisors. Both kinds are one-for-one: a child's failure restarts that child alone."""

import contextlib
import functools
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any, Never

import trio

from actors._child import Child, ChildSpec, ChildState, ChildStatus, CrashReport, RestartPolicy
from actors._mailbox import Address


class Supervisor:
    """Fixed children, started in order and stopped in reverse.

    When one fails too often, all are stopped and `run` raises a group that holds an `Escalation`.
    """

    def __init__(
        self,
        name: str,
        specs: Sequence[ChildSpec[Any]],
        policy: RestartPolicy,
        report: Callable[[CrashReport], None],
    ) -> None:
        if len({spec.name for spec in specs}) != len(specs):
            raise ValueError(f"the child specs of {name} must have unique names")
        self.name = name
        self._children = {spec.name: Child(name, spec, policy, report) for spec in specs}
        self._state = ChildState.STOPPED

    async def run(self, *, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        """Run until cancelled, which stops every child first."""
        self._state = ChildState.RUNNING
        try:
            async with _open_child_nursery() as (nursery, started):
                for child in self._children.values():
                    with trio.CancelScope(shield=True):
                        await nursery.start(
                            functools.partial(child.run_with_restarts, escalate=True)
                        )
                    started.append(child)
                task_status.started()
                await trio.sleep_forever()
        finally:
            self._state = ChildState.STOPPED

    def kill_child(self, name: str) -> None:
        """Cancel the child `name`. It is restarted as after any other failure."""
        self._children[name].kill()

    def get_status(self) -> ChildStatus:
        children = tuple(child.get_status() for child in self._children.values())
        return ChildStatus(self.name, self._state, children=children)


class OnDemandSupervisor[K, M]:
    """One child for each key, started by the first `get_address` for that key.

    The children are independent: one that exceeds the restart intensity pauses, and never
    escalates.
    """

    def __init__(
        self,
        name: str,
        build_child_spec: Callable[[K], ChildSpec[M]],
        policy: RestartPolicy,
        report: Callable[[CrashReport], None],
    ) -> None:
        self.name = name
        self._build_child_spec = build_child_spec
        self._policy = policy
        self._report = report
        self._children: dict[K, Child] = {}
        self._child_added = trio.Event()

    def get_address(self, key: K) -> Address[M]:
        """Return the address for `key`, which is usable even while the supervisor is stopped."""
        if key not in self._children:
            self._children[key] = Child(
                self.name, self._build_child_spec(key), self._policy, self._report
            )
            self._child_added.set()
        return self._children[key].spec.mailbox.address

    def kill_child(self, key: K) -> None:
        if key in self._children:
            self._children[key].kill()

    def build_spec(self) -> ChildSpec[Never]:
        """Return the spec that runs this supervisor as the child of another."""
        return ChildSpec(
            self.name, lambda _: self._run_children(), children=self._get_child_statuses
        )

    def _get_child_statuses(self) -> tuple[ChildStatus, ...]:
        return tuple(child.get_status() for child in self._children.values())

    async def _run_children(self) -> None:
        async with _open_child_nursery() as (nursery, started):
            while True:
                self._child_added = trio.Event()
                for child in list(self._children.values())[len(started) :]:
                    with trio.CancelScope(shield=True):
                        await nursery.start(
                            functools.partial(child.run_with_restarts, escalate=False)
                        )
                    started.append(child)
                await self._child_added.wait()


@contextlib.asynccontextmanager
async def _open_child_nursery() -> AsyncIterator[tuple[trio.Nursery, list[Child]]]:
    """Yield a nursery and a list of children, which are stopped in reverse order on exit."""
    started: list[Child] = []
    async with trio.open_nursery() as nursery:
        try:
            yield nursery, started
        finally:
            for child in reversed(started):
                await child.stop()
