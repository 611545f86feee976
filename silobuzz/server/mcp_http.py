"""MCP over streamable HTTP. It is stateless: each request is authenticated separately."""

import trio
from mcp import types
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.types import ASGIApp

from silobuzz.server.access_control import AuthMiddleware
from silobuzz.server.errors import ApiError
from silobuzz.server.mcp_server import RequestContext, build_mcp_server, build_tool_result


async def serve_mcp(auth: AuthMiddleware, task_status: trio.TaskStatus[ASGIApp]) -> None:
    """Report through `task_status` an ASGI application for requests that `auth` has accepted."""

    async def call_tool(
        context: RequestContext, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        assert context.request
        try:
            caller = context.request["caller"]
            payload = await auth.call_tool(caller, params.name, params.arguments or {})
        except ApiError as error:
            return build_tool_result(error.to_wire(), is_error=True)
        return build_tool_result(payload, is_error=False)

    server = build_mcp_server(call_tool)
    manager = StreamableHTTPSessionManager(server, json_response=True, stateless=True)
    async with manager.run():
        task_status.started(manager.handle_request)
        await trio.sleep_forever()
