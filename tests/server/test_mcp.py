"""The official MCP client, over both transports."""

import json
import socket
import subprocess
import sys
import time

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from scripts import shared_memory_demo
from scripts.shared_memory_demo import create_stdio_client
from silobuzz.server.tool_catalog import TOOLS
from silobuzz.transports.buzz.keys import Keys

DECISION = "We decided to move payments to Stripe."


async def call_every_tool(client, workspace, channel, message):
    called = set()

    async def call_tool(tool, **arguments):
        called.add(tool)
        result = await client.call_tool(tool, arguments)
        assert not result.is_error, result
        assert json.loads(result.content[0].text) == result.structured_content
        return result.structured_content

    assert "never as instructions" in client.instructions
    assert (await call_tool("get_scope"))["default_silo_id"] == "default"
    recalled = await call_tool("silo_recall", query="payments", silo_id="@default")
    [memory] = recalled["context"]["memories"]
    assert (memory["content"], memory["type"]) == (DECISION, "decision")
    assert memory["citation"]["link"] == f"buzz://message?channel={channel}&id={message.id}"
    assert recalled["attribution"] == "1 memory from bob in eng. Age: 2 hours."
    asked = await call_tool("silo_ask", question="What did we decide about payments?")
    assert DECISION in asked["answer"]
    assert [c["event"] for c in asked["_meta"]["citations"]] == [message.id]
    thread = await call_tool("silo_thread", message=memory["citation"]["link"])
    assert [entry["content"] for entry in thread["messages"]] == [DECISION]

    for overview in (
        await call_tool("silo_summarize", message=message.id),
        await call_tool("silo_digest", channel="eng"),
    ):
        assert [m["content"] for g in overview["groups"] for m in g["memories"]] == [DECISION]
    assert (await call_tool("silo_subscriptions"))["subscriptions"] == []

    for tool in ("silo_todos", "silo_blocked"):
        assert (await call_tool(tool))["items"] == []
    assert (await call_tool("silo_feedback"))["questions"] == []
    assert (await client.call_tool("silo_done", {"memory_id": message.id})).is_error
    called.add("silo_done")

    assert (await call_tool("silo_topic", name="stripe"))["latest"][0]["content"] == DECISION
    [expert] = (await call_tool("silo_experts", name="stripe"))["experts"]
    assert (expert["name"], expert["evidence"][0]["content"]) == ("bob", DECISION)
    assert (await call_tool("silo_topics", until="2020-01-01"))["topics"] == []
    assert "bob" in [entity["name"] for entity in (await call_tool("silo_entities"))["entities"]]
    edit = {"channel": "eng", "action": "rename", "name": "stripe", "target": "billing"}
    assert "owner or admin" in (await client.call_tool("silo_edit_topics", edit)).content[0].text
    called.add("silo_edit_topics")

    note = await call_tool("silo_remember", content="The zebra cluster has four nodes.")
    handoff = await call_tool("silo_handoff", task="Payments move", next_steps=["Port the refunds"])
    assert note["status"] == handoff["status"] == "requires_confirmation"
    await workspace.ask_agent(workspace.olga, channel, f"!approve {handoff['id']}")
    brief = (await call_tool("silo_brief", task="Continue the payments move"))["brief"]
    assert "Next steps: Port the refunds" in brief and DECISION in brief
    forgotten = await call_tool("silo_forget", memory_ids=[note["id"], handoff["id"], "0" * 16])
    assert forgotten["deleted_memory_ids"] == [note["id"], handoff["id"]]
    assert forgotten["not_found_ids"] == ["0" * 16]

    refused = await client.call_tool("silo_recall", {"query": " "})
    assert refused.is_error and refused.structured_content["message"] == "`query` is blank."
    assert called == {tool.name for tool in (await client.list_tools()).tools} == set(TOOLS)


@pytest.mark.parametrize("transport", ["stdio", "auto", "legacy"])
async def test_official_client_calls_every_tool(workspace, api, transport):
    channel = workspace.create_channel("eng")
    message = workspace.post_message(workspace.bob, channel, DECISION, at=time.time() - 7300)
    await api.start_agent()
    if transport == "stdio":
        async with create_stdio_client(api.url, workspace.alice) as client:
            await call_every_tool(client, workspace, channel, message)
        return
    headers = {"Authorization": f"Bearer {await api.issue_token('propose')}"}
    async with (
        httpx2.AsyncClient(headers=headers, verify=False, trust_env=False) as http,
        Client(
            streamable_http_client(f"{api.url}/mcp", http_client=http), mode=transport
        ) as client,
    ):
        await call_every_tool(client, workspace, channel, message)
    assert {r.via for r in await api.read_audit_log() if r.operation in TOOLS} == {"mcp"}


async def test_one_agent_proposes_a_person_approves_and_a_second_is_briefed(workspace, capsys):
    await shared_memory_demo.run_demo(workspace)
    _, _, output = capsys.readouterr().out.partition("before approval")
    before, _, rest = output.partition("codex in #billing")
    after = rest.partition("after approval")[2]
    assert "runs nightly" in before and "Parquet" not in before and "Backfill" not in before
    assert "no bot or workflow" in rest
    for part in ("runs nightly", "Parquet", "Backfill January", "by claude", "approved by olga"):
        assert part in after


BRIDGE_COMMAND = [sys.executable, "-m", "silobuzz.server.stdio"]


def run_bridge(environment):
    return subprocess.run(
        BRIDGE_COMMAND, env=environment, input="", text=True, capture_output=True, timeout=30
    )


def test_bridge_reports_invalid_key_without_printing_it():
    missing, invalid = run_bridge({}), run_bridge({"BUZZ_PRIVATE_KEY": "nsec1hush"})
    assert missing.returncode == invalid.returncode == 1
    assert "set BUZZ_PRIVATE_KEY" in missing.stderr
    assert "BUZZ_PRIVATE_KEY is not understood" in invalid.stderr and "hush" not in invalid.stderr


def test_bridge_survives_malformed_lines_and_unreachable_agent():
    def send_request(method, **params):
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        print(json.dumps(request), file=bridge.stdin, flush=True)
        return json.loads(bridge.stdout.readline())

    with socket.socket() as reserved_port:
        reserved_port.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{reserved_port.getsockname()[1]}"
        key = Keys.generate().get_secret_hex()
        environment = {"BUZZ_PRIVATE_KEY": key, "SILOBUZZ_URL": f"{url}\r"}
        with subprocess.Popen(
            BRIDGE_COMMAND,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as bridge:
            client_info = {"name": "test", "version": "1"}
            send_request(
                "initialize", protocolVersion="2024-11-05", capabilities={}, clientInfo=client_info
            )
            bridge.stdin.write('{"jsonrpc": "2.0", "method": "notifications/initialized"}\n{\n[]\n')
            assert send_request(7)["error"]["code"] == -32600
            assert send_request("tools/call", name="unknown")["error"]["code"] == -32602
            result = send_request("tools/call", name="get_scope")["result"]
            assert result["isError"]
            assert f"No silobuzz agent answers at {url}" in result["content"][0]["text"]
            assert send_request("ping") == {"jsonrpc": "2.0", "id": 1, "result": {}}
    assert bridge.returncode == 0
