"""The MCP server that the stdio and HTTP transports share."""

from collections.abc import Awaitable, Callable
from importlib.metadata import version
from typing import Any

from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server

from silobuzz.common.json_codec import to_json
from silobuzz.server.tool_catalog import INSTRUCTIONS, SERVER_NAME, TOOLS, Json

RequestContext = ServerRequestContext[Any, Any]
ToolHandler = Callable[
    [RequestContext, types.CallToolRequestParams], Awaitable[types.CallToolResult]
]

_VERSION = version("silobuzz")
_TOOL_LIST = types.ListToolsResult.model_validate({"tools": [t.to_wire() for t in TOOLS.values()]})


def build_mcp_server(call_tool: ToolHandler) -> Server[Any]:
    """Return a server that lists `TOOLS` and passes each `tools/call` to `call_tool`."""

    async def list_tools(_context: RequestContext, _params: object) -> types.ListToolsResult:
        return _TOOL_LIST

    return Server(
        SERVER_NAME,
        version=_VERSION,
        instructions=INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


def build_tool_result(payload: Json, *, is_error: bool) -> types.CallToolResult:
    """Return `payload` both as structured content and as JSON text."""
    return types.CallToolResult(
        content=[types.TextContent(type="text", text=to_json(payload).decode())],
        structured_content=payload,
        is_error=is_error,
    )
