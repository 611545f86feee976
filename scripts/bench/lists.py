"""Times every list, topic and digest command through chat, HTTP, MCP and the shell."""

import functools
import itertools
import time

import httpx
import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from scripts.bench.harness import open_harness, report_value
from scripts.bench.large_journal import fill_journal
from scripts.bench.live_timing import REQUEST_COUNT, print_header, time_requests
from silobuzz.server.tool_catalog import TOOLS
from tests.process import find_free_port

_COMMANDS = (
    "memories",
    "decisions",
    "todos",
    "todos {person}",
    "blocked",
    "digest",
    "topics",
    "topic {name}",
    "experts {name}",
    "entities",
)
_TOOL_ARGUMENTS = (
    ("silo_recall", {"since": "7d"}),
    ("silo_todos", {}),
    ("silo_todos", {"person": "{person}"}),
    ("silo_blocked", {}),
    ("silo_digest", {}),
    ("silo_topics", {}),
    ("silo_topic", {"name": "{name}"}),
    ("silo_experts", {"name": "{name}"}),
    ("silo_entities", {}),
)


async def benchmark_lists(message_count, seed):
    url = f"http://127.0.0.1:{find_free_port()}"
    async with open_harness(20, seed) as harness:
        await fill_journal(harness, message_count)
        harness.workspace.settings["SILOBUZZ_LISTEN"] = url.removeprefix("http://")
        subjects = _Subjects(harness)
        async with harness.run_agent():
            await harness.wait_until_cpu_idle()
            print_header()
            await _time_chat(harness, subjects)
            await _time_server(harness, subjects, url)
            report_value("memory", harness.get_rss_megabytes(), "MB")
            await _time_shell(harness, subjects)


class _Subjects:
    """Fills each placeholder with a new value: the next most frequent name, or the next person."""

    def __init__(self, harness):
        self._values = {
            "name": iter(harness.generator.names),
            "person": itertools.cycle(f"person{index}" for index in range(len(harness.users))),
        }

    def __getitem__(self, placeholder):
        return next(self._values[placeholder])


async def _time_chat(harness, subjects):
    async def send_command(command, user):
        await harness.ask_agent(f"!{command.format_map(subjects)}", user=user)

    for command in _COMMANDS:
        send = functools.partial(send_command, command)
        await time_requests(harness, f"!{command}", send, harness.users[:REQUEST_COUNT])


async def _time_server(harness, subjects, url):
    token = await harness.run_shell_command("grant", "bench", "--rate-limit", "10000")
    headers = {"Authorization": f"Bearer {token.strip()}"}
    async with (
        httpx.AsyncClient(base_url=url, headers=headers, trust_env=False, timeout=120) as http,
        httpx2.AsyncClient(headers=headers, trust_env=False, timeout=120) as mcp_http,
        Client(streamable_http_client(f"{url}/mcp", http_client=mcp_http)) as mcp,
    ):

        async def post_json(tool, arguments):
            (await http.post(TOOLS[tool].path, json=arguments)).raise_for_status()

        async def call_tool(tool, arguments):
            result = await mcp.call_tool(tool, arguments)
            assert not result.is_error, result.content

        for interface, send in (("HTTP", post_json), ("MCP", call_tool)):
            for tool, templates in _TOOL_ARGUMENTS:
                calls = [
                    {key: text.format_map(subjects) for key, text in templates.items()}
                    for _ in range(REQUEST_COUNT)
                ]
                name = " ".join([interface, tool, *templates])
                await time_requests(harness, name, functools.partial(send, tool), calls)


async def _time_shell(harness, subjects):
    """Each command is a new process, which loads the models and the search index."""
    for command in _COMMANDS:
        if command != "decisions":  # The shell has no such command.
            await harness.ingest_messages(1)
            start_time = time.perf_counter()
            await harness.run_shell_command(*command.format_map(subjects).split())
            report_value(f"silobuzz {command}", time.perf_counter() - start_time, "s")
