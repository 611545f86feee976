"""One Silo's origin: `/mcp` and `/v1` behind a bearer token, and OAuth to get one."""

import contextlib
import inspect
import secrets
from collections.abc import AsyncIterator, Mapping

import httpx
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route, Router
from starlette.types import Message, Receive, Scope, Send

from silobuzz.testing.node.fault_proxy import FaultProxy
from silobuzz.testing.node.server import Generate
from silobuzz.testing.onesilo.oauth import FakeAuthorizationServer
from silobuzz.testing.onesilo.tools import Tools

_SESSION_HEADER = b"mcp-session-id"


class FakeOneSilo(FaultProxy):
    """Configured through `tools` and `oauth`, which may be changed at any time."""

    url: str

    def __init__(
        self, tools: Tools, sessions: StreamableHTTPSessionManager, generate: Generate
    ) -> None:
        super().__init__()
        self.api_key = f"sc_{secrets.token_hex(16)}"
        self.tools, self.oauth = tools, FakeAuthorizationServer()
        self.generate = generate
        self.prompts: list[str] = []
        self._sessions = sessions
        self._live_sessions: set[bytes] = set()
        self._router = Router(
            [
                *self.oauth.build_routes(),
                Route("/v1/models", self._list_models),
                Route("/v1/chat/completions", self._complete_chat, methods=["POST"]),
            ]
        )

    @property
    def settings(self) -> dict[str, str]:
        """The settings that connect an agent to this server without pairing."""
        return {"SILO_SERVER_URL": self.url, "SILO_API_KEY": self.api_key}

    def list_memories(self, silo_id: str = "default") -> list[str]:
        """Return the content of each ingested memory, oldest first."""
        return [row.content for row in self.tools.get_rows(silo_id)]

    def expire_sessions(self) -> None:
        self._live_sessions.clear()

    async def approve_pairing(self, authorize_url: str, *, follow: bool = True) -> str:
        """Open `authorize_url` as the owner's browser would, and return the redirect URL.

        With `follow=False` the redirect is not requested, as for a browser on another machine.
        """
        async with httpx.AsyncClient(verify=False, trust_env=False) as browser:
            response = await browser.get(authorize_url)
            if not response.is_redirect:
                raise ValueError(f"the authorization request was refused: {response.text}")
            if follow:
                (await browser.get(response.headers["Location"])).raise_for_status()
            return response.headers["Location"]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope.get("path", "")
        if path.startswith(("/mcp", "/v1/")) and not self._is_authorized(Request(scope)):
            await JSONResponse({"error": "invalid_token"}, 401)(scope, receive, send)
        elif path == "/mcp":
            await self._handle_mcp(scope, receive, send)
        else:
            await self._router(scope, receive, send)

    def _is_authorized(self, request: Request) -> bool:
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        return scheme == "Bearer" and token in {self.api_key, *self.oauth.access_tokens}

    async def _handle_mcp(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def record_session_id(message: Message) -> None:
            if session is None and (
                issued := dict(message.get("headers", ())).get(_SESSION_HEADER)
            ):
                self._live_sessions.add(issued)
            await send(message)

        session = dict(scope["headers"]).get(_SESSION_HEADER)
        if scope["method"] == "GET":
            await Response(status_code=405)(scope, receive, send)
        elif session is not None and session not in self._live_sessions:
            await Response(status_code=404)(scope, receive, send)
        else:
            await self._sessions.handle_request(scope, receive, record_session_id)

    async def _list_models(self, request: Request) -> Response:
        return JSONResponse({"object": "list", "data": [{"id": "fake-model"}]})

    async def _complete_chat(self, request: Request) -> Response:
        prompt = "\n".join(message["content"] for message in (await request.json())["messages"])
        self.prompts.append(prompt)
        answer = self.generate(prompt)
        text = await answer if inspect.isawaitable(answer) else answer
        choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        return JSONResponse({"model": "fake-model", "choices": [choice]})


@contextlib.asynccontextmanager
async def serve_one_silo(
    *,
    grants: Mapping[str, str] | None = None,
    sse: bool = False,
    stateless: bool = False,
    generate: Generate = lambda prompt: "NONE",
) -> AsyncIterator[FakeOneSilo]:
    """Serve a fake One Silo.

    `sse` selects event-stream responses, `stateless` disables session ids, and `generate` replaces
    the language model.
    """
    tools = Tools(grants=dict(grants or {}))
    server = Server("one-silo", on_list_tools=tools.list_tools, on_call_tool=tools.call_tool)
    sessions = StreamableHTTPSessionManager(server, json_response=not sse, stateless=stateless)
    silo = FakeOneSilo(tools, sessions, generate)
    async with sessions.run(), silo.serve_app(silo) as silo.url:
        yield silo
