"""Serving HTTP on a listening socket."""

import contextlib
import functools
import importlib
import logging
import os
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import hypercorn
import hypercorn.trio
import structlog
import trio
from starlette.types import ASGIApp

from silobuzz.common.descriptors import raise_open_file_limit
from silobuzz.common.health import HealthRegistry
from silobuzz.server.access_control import AuthMiddleware
from silobuzz.server.health import HealthCheck
from silobuzz.server.metrics import MetricsExporter
from silobuzz.server.operations import Operations
from silobuzz.server.web import Application
from silobuzz.settings.workspaces import get_base_path

log = structlog.get_logger()

DESCRIPTORS_MAX = 1024
KEEP_ALIVE_TIMEOUT_SECONDS = 5
_READ_TIMEOUT_SECONDS = 60
_RESTART_DELAY_SECONDS = 0.05
_DESCRIPTORS_PER_WORKSPACE = 16


@contextlib.asynccontextmanager
async def open_application(
    host: str,
    workspace_name: str | None,
    operations: Operations,
    health: HealthCheck,
    build_console: Callable[[], ASGIApp],
) -> AsyncIterator[Application]:
    """Yield the ASGI application of one workspace."""
    auth = AuthMiddleware(operations, health.registry)
    async with trio.open_nursery() as nursery:
        yield Application(
            host,
            get_base_path(workspace_name),
            auth,
            health,
            MetricsExporter(health, workspace_name),
            _create_loader(functools.partial(_start_mcp_app, auth, nursery)),
            _create_loader(functools.partial(trio.to_thread.run_sync, build_console)),
        )
        nursery.cancel_scope.cancel()


async def serve_http(
    listening: socket.socket,
    application: ASGIApp,
    health_registry: HealthRegistry,
    workspace_count: int = 1,
) -> None:
    """Serve until cancelled.

    `hypercorn.trio.serve` stops accepting when one connection raises an exception, and when the
    descriptor limit is reached. It is then called again on the same socket, whose backlog holds
    new clients, so that neither restarts the actor.
    """
    reserved_count = _DESCRIPTORS_PER_WORKSPACE * (workspace_count - 1)
    descriptor_limit = min(DESCRIPTORS_MAX + reserved_count, raise_open_file_limit() // 2)
    app = _ShieldedApplication(application)

    async def run_hypercorn(stopped_accepting: trio.Event) -> None:
        async def wait_for_descriptor_limit() -> None:
            """Hypercorn has no connection limit, but closes idle connections when this returns."""
            try:
                while _has_free_descriptor(listening, descriptor_limit):
                    await trio.lowlevel.wait_readable(listening)
                health_registry.counts["connection_overloads"] += 1
            finally:
                stopped_accepting.set()

        try:
            await hypercorn.trio.serve(
                app,
                _build_config(listening),
                shutdown_trigger=wait_for_descriptor_limit,
                mode="asgi",
            )
        except* Exception as failure:
            health_registry.counts["connections_failed"] += 1
            log.debug("A connection failed", exc_info=failure)
        stopped_accepting.set()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(app.propagate_cancellation)
        while True:
            if _has_free_descriptor(listening, descriptor_limit):
                stopped_accepting = trio.Event()
                nursery.start_soon(run_hypercorn, stopped_accepting)
                await stopped_accepting.wait()
            await trio.sleep(_RESTART_DELAY_SECONDS)


class _ShieldedApplication:
    """Lets requests in flight finish when Hypercorn cancels them for another connection's error."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._request_scopes: set[trio.CancelScope] = set()
        self._is_stopping = False

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] == "lifespan":
            while True:
                await send({"type": f"{(await receive())['type']}.complete"})
        with trio.CancelScope(shield=not self._is_stopping) as request_scope:
            self._request_scopes.add(request_scope)
            try:
                await self._app(scope, receive, send)
            finally:
                self._request_scopes.remove(request_scope)

    async def propagate_cancellation(self) -> None:
        """Remove every request's shield when this task is cancelled."""
        try:
            await trio.sleep_forever()
        finally:
            self._is_stopping = True
            for request_scope in self._request_scopes:
                request_scope.shield = False


def _build_config(listening: socket.socket) -> hypercorn.Config:
    config = hypercorn.Config()
    config.bind = [f"fd://{os.dup(listening.fileno())}"]  # Hypercorn closes the duplicate.
    config.backlog = socket.SOMAXCONN
    config.errorlog = logging.getLogger(__name__)  # Its own logger would print what callers sent.
    config.include_server_header = False
    config.keep_alive_timeout = KEEP_ALIVE_TIMEOUT_SECONDS
    config.read_timeout = _READ_TIMEOUT_SECONDS
    return config


def _has_free_descriptor(listening: socket.socket, limit: int) -> bool:
    """Return whether the lowest free descriptor, which `accept` would use, is below `limit`."""
    try:
        descriptor = os.dup(listening.fileno())
    except OSError:
        return False
    os.close(descriptor)
    return descriptor < limit


async def _start_mcp_app(auth: AuthMiddleware, nursery: trio.Nursery) -> ASGIApp:
    module = await trio.to_thread.run_sync(importlib.import_module, "silobuzz.server.mcp_http")
    app: ASGIApp = await nursery.start(module.serve_mcp, auth)
    return app


def _create_loader(load_app: Callable[[], Awaitable[ASGIApp]]) -> Callable[[], Awaitable[ASGIApp]]:
    """Defer `load_app` until the first request: importing `mcp` takes a second and 30 MB."""
    app: ASGIApp | None = None
    lock = trio.Lock()

    async def get_app() -> ASGIApp:
        nonlocal app
        async with lock:
            if app is None:
                app = await load_app()
            return app

    return get_app
