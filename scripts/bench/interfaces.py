"""Benchmarks of the shell commands and of the server's HTTP and MCP interfaces."""

import json
import shutil
import socket
import time

import httpx
import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from scripts.bench.harness import open_harness, report_duration, report_latencies
from scripts.shared_memory_demo import create_stdio_client

_CALL_COUNT = 20


async def benchmark_shell(message_count, seed):
    async with open_harness(20, seed) as harness:
        async with harness.run_agent():
            await harness.ingest_messages(message_count)
            await harness.wait_until_cpu_idle()
            with report_duration("silobuzz recall"):
                await harness.run_shell_command("recall", harness.generator.generate_question())
            with report_duration("silobuzz memories"):
                latest = json.loads(await harness.run_shell_command("memories", "--json"))
            for command in (
                ["forget", latest[0]["id"]],
                ["status"],
                ["doctor"],
                ["backup", "backup.db"],
                ["restore", "backup.db"],
                ["export", "all.silo"],
            ):
                with report_duration(f"silobuzz {command[0]}"):
                    await harness.run_shell_command(*command)
        shutil.rmtree(harness.workspace.directory / ".silo")
        with report_duration("silobuzz import, checking each signature"):
            await harness.run_shell_command("import", "all.silo")


async def benchmark_server(message_count, seed):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
    url = f"http://{address}"
    async with open_harness(20, seed) as harness:
        harness.workspace.settings["SILOBUZZ_LISTEN"] = address

        async def measure_calls(name, call, generate_text):
            seconds = []
            for _ in range(_CALL_COUNT + 1):
                start_time = time.perf_counter()
                await call(generate_text())
                seconds.append(time.perf_counter() - start_time)
            report_latencies(name, seconds[1:])

        async def measure_tools(transport, client):
            async def call_tool(tool, **arguments):
                assert not (await client.call_tool(tool, arguments)).is_error

            await measure_calls(
                f"silo_recall, {transport}",
                lambda text: call_tool("silo_recall", query=text),
                harness.generator.generate_question,
            )
            await measure_calls(
                f"silo_brief, {transport}",
                lambda text: call_tool("silo_brief", task=text),
                harness.generator.generate_question,
            )

        async with harness.run_agent():
            await harness.ingest_messages(message_count)
            await harness.wait_until_cpu_idle()
            token = (await harness.run_shell_command("grant", "bench", "--write")).strip()
            headers = {"Authorization": f"Bearer {token}"}
            async with httpx.AsyncClient(base_url=url, headers=headers, trust_env=False) as http:

                async def post_json(path, **body):
                    (await http.post(path, json=body)).raise_for_status()

                await measure_calls(
                    "POST /v1/ask",
                    lambda text: post_json("/v1/ask", question=text),
                    harness.generator.generate_question,
                )
                await measure_calls(
                    "POST /v1/webhook",
                    lambda text: post_json("/v1/webhook", content=text),
                    harness.generator.generate_message,
                )
            async with create_stdio_client(url, harness.workspace.bob) as client:
                await measure_tools("MCP over stdio", client)
            async with (
                httpx2.AsyncClient(headers=headers, trust_env=False) as http,
                Client(streamable_http_client(f"{url}/mcp", http_client=http)) as client,
            ):
                await measure_tools("MCP over HTTP", client)
