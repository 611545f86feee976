"""Server: the actor that serves one workspace, on its own socket or on the process's."""

import contextlib
import importlib
import socket
from collections.abc import Callable
from typing import Never

import attrs
import trio
from starlette.types import ASGIApp

from actors import ChildStatus, Inbox
from silobuzz.common.health import HealthRegistry
from silobuzz.journal.read_policy import ALLOWS_PENDING_ERASURES
from silobuzz.journal.tables import console_credentials
from silobuzz.server.health import HealthCheck
from silobuzz.server.listening import format_local_origin, format_origin, open_listening_socket
from silobuzz.server.operations import Operations
from silobuzz.server.shared_port import SharedPort
from silobuzz.settings.workspaces import get_base_path


@attrs.frozen
class ConsoleMount:
    build_app: Callable[[], ASGIApp]
    """Called in a thread, at the console's first request."""
    public_url: str | None


class Server:
    def __init__(
        self,
        port: tuple[str, int] | SharedPort,
        workspace_name: str | None,
        operations: Operations,
        health_registry: HealthRegistry,
        snapshot: Callable[[], ChildStatus],
        console: ConsoleMount,
    ) -> None:
        self._console = console
        self._port = port
        self._workspace_name = workspace_name
        self._operations = operations
        self._health = HealthCheck(operations.recall_service.journal, health_registry, snapshot)
        with self._open_socket():  # Fail at startup if the port is in use.
            pass

    async def run(self, _: Inbox[Never]) -> None:
        port, name, health = self._port, self._workspace_name, self._health
        host = port.host if isinstance(port, SharedPort) else port[0]
        with self._open_socket() as listening, ALLOWS_PENDING_ERASURES.set(False):
            origin = self._console.public_url or format_local_origin(host, listening)
            await health.journal.write(console_credentials.set_origin, origin + get_base_path(name))
            url = format_origin(host, listening) + get_base_path(name)
            health.registry.report_status("server", f"Serving other agents at {url}")
            async with trio.open_nursery() as nursery:
                nursery.start_soon(health.watch_journal)
                nursery.start_soon(self._operations.warm_caches)
                # The web libraries load in a thread, while clients wait in the listen backlog.
                module_name = "silobuzz.server.connections"
                module = await trio.to_thread.run_sync(importlib.import_module, module_name)
                async with module.open_application(
                    host, name, self._operations, health, self._console.build_app
                ) as application:
                    if isinstance(port, SharedPort):
                        assert name
                        await port.serve_application(name, application)
                    else:
                        await module.serve_http(listening, application, health.registry)

    def _open_socket(self) -> contextlib.AbstractContextManager[socket.socket]:
        if isinstance(self._port, SharedPort):
            return contextlib.nullcontext(self._port.listening)
        return open_listening_socket(self._port)
