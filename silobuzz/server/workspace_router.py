"""Routes `/workspaces/NAME/…` to that workspace, and reports health and metrics for all."""

import attrs
import structlog
import trio
from prometheus_client.core import Metric
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from silobuzz.common.health import get_failure_counter
from silobuzz.server import metrics
from silobuzz.server.connections import serve_http
from silobuzz.server.errors import ApiError, ErrorCode
from silobuzz.server.health import REQUIRED_COMPONENTS
from silobuzz.server.shared_port import SharedPort
from silobuzz.server.web import (
    build_error_response,
    build_json_response,
    build_metrics_response,
    validate_origin,
)
from silobuzz.settings.workspaces import get_base_path

_BACKLOG_TIMEOUT_SECONDS = 2


async def serve_workspaces(port: SharedPort) -> None:
    router = WorkspaceRouter(port)
    await serve_http(port.listening, router, port.health_registry, len(port.workspace_names))


@attrs.frozen
class WorkspaceRouter:
    _port: SharedPort

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await send({"type": "websocket.close"})
            return
        for name in self._port.workspace_names:
            if f"{scope['path']}/".startswith(f"{get_base_path(name)}/"):
                await self._serve_workspace(name, scope, receive, send)
                return
        try:
            validate_origin(Request(scope), self._port.host)
            response = await self._serve_process_path(scope["path"])
        except ApiError as error:
            response = build_error_response(error)
        await response(scope, receive, send)

    async def _serve_workspace(self, name: str, scope: Scope, receive: Receive, send: Send) -> None:
        has_responded = False

        async def send_message(message: Message) -> None:
            nonlocal has_responded
            has_responded = True
            await send(message)

        if mount := self._port.mounts.get(name):
            with mount.track_request(), structlog.contextvars.bound_contextvars(workspace=name):
                await mount.application(scope, receive, send_message)
                return
        if not has_responded:
            # The cause may name files, and this caller is not authenticated.
            message = f"Workspace {name} is not running. `silobuzz status` says why."
            error = ApiError(ErrorCode.UNAVAILABLE, message, retry_after_seconds=5)
            await build_error_response(error)(scope, receive, send)

    async def _serve_process_path(self, path: str) -> Response:
        names = self._port.workspace_names
        match path:
            case "/healthz":
                # Restarting the process for one workspace would interrupt the others.
                liveness = {name: self._is_alive(name) for name in names}
                is_alive = any(liveness.values())
                report = {"alive": is_alive, "workspaces": liveness}
                return build_json_response(report, 200 if is_alive else 503)
            case "/readyz":
                readiness = {name: self._get_readiness(name) for name in names}
                is_ready = all(all(components.values()) for components in readiness.values())
                return build_json_response({"workspaces": readiness}, 200 if is_ready else 503)
            case "/metrics":
                return build_metrics_response(await self._collect_metrics())
        raise ApiError(
            ErrorCode.NOT_FOUND,
            f"No such path. Those of a workspace start with {get_base_path('NAME')}."
            " A silobuzz command adds that with --workspace NAME.",
        )

    def _is_alive(self, name: str) -> bool:
        mount = self._port.mounts.get(name)
        return mount is not None and mount.application.health.is_alive()

    def _get_readiness(self, name: str) -> dict[str, bool]:
        if mount := self._port.mounts.get(name):
            return mount.application.health.get_readiness()
        return dict.fromkeys(REQUIRED_COMPONENTS, False)

    async def _collect_metrics(self) -> list[Metric]:
        names = self._port.workspace_names
        with trio.move_on_after(_BACKLOG_TIMEOUT_SECONDS):
            async with trio.open_nursery() as nursery:
                for name in names:
                    nursery.start_soon(self._refresh_backlogs, name)
        counts = dict(self._port.health_registry.counts)
        failure_counts = {name: counts.pop(get_failure_counter(name), 0) for name in names}
        liveness = {name: self._is_alive(name) for name in names}
        families = metrics.build_process_metrics(liveness, failure_counts, counts)
        for mount in self._port.mounts.values():
            families += mount.application.metrics.collect_metrics()
        return families

    async def _refresh_backlogs(self, name: str) -> None:
        if mount := self._port.mounts.get(name):
            with mount.track_request():
                await mount.application.metrics.refresh_backlogs()
