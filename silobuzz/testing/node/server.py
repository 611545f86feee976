"""The routes of onesilo-node 0.4.0 that the agent uses."""

import contextlib
import inspect
import secrets
import sqlite3
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, Protocol

import httpx
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from silobuzz.common.json_codec import from_json
from silobuzz.testing.node.fault_proxy import FaultProxy
from silobuzz.testing.node.rows import Row, search_rows

Generate = Callable[[str], str | Awaitable[str]]
_Handler = Callable[[Request], Awaitable[Response]]

_BODY_BYTES_MAX = 4 * 2**20
_RELAYED_HEADERS = {"accept", "content-type", "mcp-session-id", "mcp-protocol-version"}


class Upstream(Protocol):
    url: str
    api_key: str


class FakeNode(FaultProxy):
    admin_url: str
    lan_url: str

    def __init__(
        self, generate: Generate, upstream: Upstream | None, client: httpx.AsyncClient
    ) -> None:
        super().__init__()
        self.admin_token, self.node_key = secrets.token_hex(32), secrets.token_hex(32)
        self.generate = generate
        self.prompts: list[str] = []
        self.rows: defaultdict[str, list[Row]] = defaultdict(list)
        self.enabled = {"compute", "memory", "lan", *(["gateway"] if upstream else [])}
        self.broken: set[str] = set()
        """Capabilities that are enabled but failed to start."""
        self.vector_search = False
        """Whether unrelated rows are recalled too, as they are on a node with an embedder."""
        self._upstream, self._client = upstream, client

    @property
    def settings(self) -> dict[str, str]:
        """The settings that connect an agent to this node."""
        return {
            "NODE_URL": self.admin_url,
            "NODE_LAN_URL": self.lan_url,
            "NODE_ADMIN_TOKEN": self.admin_token,
            "NODE_KEY": self.node_key,
        }

    def list_memories(self, silo_id: str = "default") -> list[str]:
        """Return the content of each row, trailer included, oldest first."""
        return [row.content for row in self.rows[silo_id]]

    def build_admin_app(self) -> Starlette:
        def build_route(method: str, path: str, handler: _Handler, capability: str = "") -> Route:
            return Route(
                path, self._add_access_checks(self._is_admin, capability, handler), methods=[method]
            )

        routes = [
            build_route("GET", "/v1/status", self._get_status),
            build_route("POST", "/v1/compute/generate", self._generate_text, "compute"),
            build_route("GET", "/v1/silos", self._list_silos, "memory"),
            build_route("GET", "/v1/silos/{silo:path}/memories", self._list_rows, "memory"),
        ]
        return Starlette(routes=[Route("/healthz", _get_health), *routes])

    def build_lan_app(self) -> Starlette:
        def build_route(
            methods: str, path: str, handler: _Handler, capability: str = "memory"
        ) -> Route:
            return Route(
                path,
                self._add_access_checks(self._has_key, capability, handler),
                methods=methods.split(),
            )

        routes = [
            build_route("GET", "/v1/memory/silos", self._list_silos),
            build_route("POST", "/v1/memory/{silo:path}/remember", self._add_row),
            build_route("POST", "/v1/memory/{silo:path}/recall", self._recall_rows),
            build_route("DELETE", "/v1/memory/{silo:path}/{id}", self._delete_row),
            build_route("GET POST DELETE", "/v1/cloud/{path:path}", self._proxy_request, "gateway"),
        ]
        return Starlette(routes=[Route("/healthz", _get_health), *routes])

    def _is_admin(self, request: Request) -> bool:
        return request.headers.get("Authorization") == f"Bearer {self.admin_token}"

    def _has_key(self, request: Request) -> bool:
        return request.headers.get("X-Silo-Node-Key") == self.node_key

    def _is_running(self, capability: str) -> bool:
        return capability in self.enabled - self.broken

    def _add_access_checks(
        self, is_authorized: Callable[[Request], bool], capability: str, handler: _Handler
    ) -> _Handler:
        async def check_and_handle(request: Request) -> Response:
            if not is_authorized(request):
                return _build_error_response(401, "missing or invalid credentials")
            if capability and not self._is_running(capability):
                return _build_error_response(503, f"{capability} capability is not running")
            return await handler(request)

        return check_and_handle

    async def _get_status(self, request: Request) -> Response:
        capabilities = [
            {"name": name, "enabled": name in self.enabled}
            | dict.fromkeys(("running", "healthy"), self._is_running(name))
            for name in ("compute", "memory", "gateway", "openai", "lan")
        ]
        mode = "gateway" if "gateway" in self.enabled else "local"
        status = {"version": "v0.4.0", "mode": mode, "capabilities": capabilities}
        return JSONResponse(status | {"node_key": self.node_key})

    async def _generate_text(self, request: Request) -> Response:
        match await _read_json(request):
            case {"prompt": str(prompt), **rest} if prompt and set(rest) <= {"temperature"}:
                self.prompts.append(prompt)
                answer = self.generate(prompt)
                text = await answer if inspect.isawaitable(answer) else answer
                return JSONResponse({"text": text, "model": "fake-model"})
        return _build_error_response(400, "invalid request")

    async def _list_silos(self, request: Request) -> Response:
        silos = sorted((silo, len(rows)) for silo, rows in self.rows.items() if rows)
        return JSONResponse([{"silo_id": silo, "count": count} for silo, count in silos])

    async def _list_rows(self, request: Request) -> Response:
        listed = [
            _serialize_row(row, created_at=row.created_at, updated_at=row.created_at)
            for row in self.rows[request.path_params["silo"]]
        ]
        return JSONResponse({"memories": listed})

    async def _add_row(self, request: Request) -> Response:
        match await _read_json(request):
            case {"content": str(content), **rest} if content.strip() and isinstance(
                metadata := rest.get("metadata", {}), dict
            ):
                self.rows[request.path_params["silo"]].append(row := Row(content, metadata))
                return JSONResponse({"id": row.id})
        return _build_error_response(400, "invalid request")

    async def _recall_rows(self, request: Request) -> Response:
        match await _read_json(request):
            case {"query": str(query), **rest} if query.strip() and isinstance(
                limit := rest.get("limit", 0), int
            ):
                rows = self.rows[request.path_params["silo"]]
            case _:
                return _build_error_response(400, "invalid request")
        try:
            hits = search_rows(rows, query)
        except sqlite3.Error:
            return _build_error_response(500, "database error")
        if self.vector_search:
            matched = {row.id for row, _ in hits}
            hits += [(row, 0.0) for row in rows if row.id not in matched]
        best = hits[: min(limit, 100) if limit > 0 else 10]
        return JSONResponse({"results": [_serialize_row(row, score=score) for row, score in best]})

    async def _delete_row(self, request: Request) -> Response:
        rows = self.rows[request.path_params["silo"]]
        for row in rows:
            if row.id == request.path_params["id"]:
                rows.remove(row)
                return JSONResponse({"deleted": True})
        return _build_error_response(404, "memory not found")

    async def _proxy_request(self, request: Request) -> Response:
        path = request.path_params["path"]
        if path.split("/")[0] not in ("mcp", "api"):
            return _build_error_response(403, "path is not relayed")
        if self._upstream is None:
            return _build_error_response(503, "no control-plane credentials")
        headers = {k: v for k, v in request.headers.items() if k in _RELAYED_HEADERS}
        outgoing = self._client.build_request(
            request.method,
            f"{self._upstream.url}/{path}",
            headers=headers | {"Authorization": f"Bearer {self._upstream.api_key}"},
            content=await request.body(),
        )
        try:
            response = await self._client.send(outgoing, stream=True)
        except httpx.HTTPError:
            return _build_error_response(502, "control plane unreachable")
        return StreamingResponse(
            _iterate_body(response),
            response.status_code,
            {k: v for k, v in response.headers.items() if k in {*_RELAYED_HEADERS, "retry-after"}},
            background=BackgroundTask(response.aclose),
        )


@contextlib.asynccontextmanager
async def serve_node(
    *, gateway_to: Upstream | None = None, generate: Generate = lambda prompt: "NONE"
) -> AsyncIterator[FakeNode]:
    """Serve a fake node. `generate` replaces the language model, and may be async."""
    transport = httpx.AsyncHTTPTransport(verify=False)  # Only ever plain HTTP, on loopback.
    async with httpx.AsyncClient(transport=transport, timeout=httpx.Timeout(None)) as client:
        node = FakeNode(generate, gateway_to, client)
        async with (
            node.serve_app(node.build_admin_app()) as node.admin_url,
            node.serve_app(node.build_lan_app()) as node.lan_url,
        ):
            yield node


async def _get_health(request: Request) -> Response:
    return JSONResponse({"ok": True})


async def _read_json(request: Request) -> Any:
    body = await request.body()
    try:
        return from_json(body) if len(body) <= _BODY_BYTES_MAX else None
    except ValueError:
        return None


async def _iterate_body(response: httpx.Response) -> AsyncIterator[bytes]:
    with contextlib.suppress(httpx.HTTPError):
        async for chunk in response.aiter_raw():
            yield chunk


def _serialize_row(row: Row, **extra_fields: object) -> dict[str, object]:
    metadata = {"metadata": row.metadata} if row.metadata else {}
    return {"id": row.id, "content": row.content, **metadata, **extra_fields}


def _build_error_response(status: int, text: str) -> Response:
    return JSONResponse({"error": text}, status)
