"""`silobuzz-mcp`: MCP over stdio. Each tool call is forwarded to the running agent.

`tools/list` is answered locally, so an unreachable agent fails one call and not the session.
"""

import contextlib
import signal
import sys

import trio
from mcp import MCPError, types
from mcp.server.stdio import stdio_server

from silobuzz.common.errors import OperatorError, Outage
from silobuzz.server.client import DEFAULT_URL, AgentClient
from silobuzz.server.mcp_server import RequestContext, build_mcp_server, build_tool_result
from silobuzz.server.tool_catalog import TOOLS


async def serve_stdio(client: AgentClient) -> None:
    """Forward tool calls to `client` until stdin is closed."""

    async def call_tool(
        _context: RequestContext, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        if params.name not in TOOLS:
            raise MCPError(types.INVALID_PARAMS, f"No such tool. There are: {', '.join(TOOLS)}.")
        try:
            status, payload = await trio.to_thread.run_sync(
                client.call_tool, TOOLS[params.name], params.arguments or {}, abandon_on_cancel=True
            )
        except Outage as outage:
            print(f"silobuzz-mcp: {outage}", file=sys.stderr)
            error = {"error": "unreachable", "message": str(outage)}
            return build_tool_result(error, is_error=True)
        return build_tool_result(payload, is_error=status != 200)

    server = build_mcp_server(call_tool)
    async with stdio_server() as (read_stream, write_stream):
        await server.run(read_stream, write_stream, server.create_initialization_options())


def main() -> None:
    if sys.argv[1:]:
        sys.exit(
            "silobuzz-mcp takes no arguments. An MCP client starts it, with BUZZ_PRIVATE_KEY or"
            f" SILOBUZZ_TOKEN, and perhaps SILOBUZZ_URL (default {DEFAULT_URL}) in its environment."
        )
    try:
        client = AgentClient.from_environment()
    except OperatorError as error:
        sys.exit(f"silobuzz-mcp: {error}")
    # `KeyboardInterrupt` would wait for the thread that is blocked reading stdin.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    with contextlib.suppress(BrokenPipeError):  # The MCP client has exited.
        trio.run(serve_stdio, client)


if __name__ == "__main__":
    main()
