"""SharedPort: the actor that serves all workspaces of a process on one socket."""

import contextlib
import importlib
import socket
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Never

import attrs
import trio

from actors import Inbox
from silobuzz.common.health import HealthRegistry
from silobuzz.server.listening import format_origin

if TYPE_CHECKING:
    from silobuzz.server.web import Application


@attrs.frozen
class MountedApplication:
    application: Application
    _requests: dict[trio.CancelScope, trio.Event] = attrs.field(init=False, factory=dict)

    @contextlib.contextmanager
    def track_request(self) -> Iterator[trio.CancelScope]:
        """Yield a scope that is cancelled when the workspace stops."""
        scope = trio.CancelScope()
        self._requests[scope] = trio.Event()
        try:
            with scope:
                yield scope
        finally:
            self._requests.pop(scope).set()

    async def cancel_requests(self) -> None:
        """Cancel the requests in flight, and wait for them even if cancelled."""
        for scope in self._requests:
            scope.cancel()
        with trio.CancelScope(shield=True):
            for finished in list(self._requests.values()):
                await finished.wait()


@attrs.frozen
class SharedPort:
    listening: socket.socket
    host: str
    workspace_names: Sequence[str]
    health_registry: HealthRegistry
    """The process's own, which has the status and the failure count of each workspace."""
    mounts: dict[str, MountedApplication] = attrs.field(init=False, factory=dict)
    """The applications of the running workspaces, by name."""

    async def run(self, _: Inbox[Never]) -> None:
        origin = format_origin(self.host, self.listening)
        self.health_registry.report_status("server", f"Serving the workspaces at {origin}")
        name = "silobuzz.server.workspace_router"
        module = await trio.to_thread.run_sync(importlib.import_module, name)
        await module.serve_workspaces(self)

    async def serve_application(self, name: str, application: Application) -> None:
        """Route to `application` until cancelled. No request outlives this call, or its journal."""
        self.mounts[name] = MountedApplication(application)
        try:
            await trio.sleep_forever()
        finally:
            await self.mounts.pop(name).cancel_requests()
