"""Connection handling of the HTTP server."""

import contextlib

import psutil
import trio

from silobuzz.server import connections
from silobuzz.server.operations import OPERATIONS
from silobuzz.server.tool_calls import ToolResult
from tests.waiting import wait_until

INVALID_UPGRADE = b"GET / HTTP/1.1\r\nHost: localhost\r\nUpgrade: h2c\r\nHTTP2-Settings: A\r\n\r\n"


async def send_raw_request(api, request):
    async with await trio.open_tcp_stream("127.0.0.1", int(api.url.split(":")[2])) as stream:
        await stream.send_all(request)
        return await stream.receive_some()


async def test_serves_sequential_connections(workspace, api):
    workspace.create_channel("eng")
    await api.start_agent()
    for _ in range(200):
        response = await send_raw_request(api, b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert response.startswith(b"HTTP/1.1 200")


def block_get_scope(monkeypatch):
    """Make `get_scope` set the first of the returned events, and wait for the second."""
    started, released = trio.Event(), trio.Event()

    async def wait_for_release(*_):
        started.set()
        await released.wait()
        return ToolResult({})

    monkeypatch.setitem(OPERATIONS, "get_scope", wait_for_release)
    return started, released


async def test_request_in_flight_survives_failure_of_another_connection(
    workspace, api, monkeypatch
):
    started, released = block_get_scope(monkeypatch)
    workspace.create_channel("eng")
    await api.start_agent()
    async with trio.open_nursery() as nursery:
        nursery.start_soon(api.call_operation, workspace.alice, "scope")
        await started.wait()
        await send_raw_request(api, INVALID_UPGRADE)
        await trio.testing.wait_all_tasks_blocked()
        released.set()
    counts = workspace.tree.health.counts
    await wait_until(lambda: counts["connections_failed"])
    assert (await api.http.get(f"{api.url}/healthz")).status_code == 200
    assert not counts["actor_crashes"]


async def test_stopping_the_agent_cancels_request_in_flight(workspace, api):
    workspace.create_channel("eng")
    await api.start_agent()
    async with await trio.open_tcp_stream("127.0.0.1", int(api.url.split(":")[2])) as stream:
        await stream.send_all(
            b"POST /v1/ask HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n"
            b"Expect: 100-continue\r\n\r\n"
        )
        assert (await stream.receive_some()).startswith(b"HTTP/1.1 100")
        await workspace.stop_agent()
        assert b"408" not in await stream.receive_some()


async def test_idle_connections_are_closed_at_the_descriptor_limit(workspace, api, monkeypatch):
    started, released = block_get_scope(monkeypatch)
    monkeypatch.setattr(connections, "KEEP_ALIVE_TIMEOUT_SECONDS", 3600)
    monkeypatch.setattr(connections, "DESCRIPTORS_MAX", psutil.Process().num_fds() + 150)
    workspace.create_channel("eng")
    await api.start_agent()
    port = int(api.url.split(":")[2])
    async with trio.open_nursery() as nursery, contextlib.AsyncExitStack() as stack:
        nursery.start_soon(api.call_operation, workspace.alice, "scope")
        await started.wait()
        streams = [
            await stack.enter_async_context(await trio.open_tcp_stream("127.0.0.1", port))
            for _ in range(80)  # Each takes two descriptors: the client is in this process too.
        ]
        with trio.fail_after(30):
            assert await streams[0].receive_some() == b""
        await stack.aclose()
        assert (await api.http.get(f"{api.url}/healthz")).status_code == 200
        released.set()
    response = await send_raw_request(api, b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
    assert response.startswith(b"HTTP/1.1 200")
