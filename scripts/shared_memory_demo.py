"""One agent proposes, a person approves, and a second agent is briefed with the result.

The memory agent is the real one, on a fake relay. Each coding agent is the official MCP client
on a `silobuzz-mcp` of its own. Nothing leaves this machine.

    python scripts/shared_memory_demo.py
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

import trio
from mcp import Client, StdioServerParameters

from silobuzz.common import logs
from silobuzz.testing.workspace import Workspace, open_workspace
from silobuzz.transports.buzz.keys import Keys

TASK = "Finish the invoice export"


async def start_server(workspace: Workspace) -> str:
    """Start the agent with its server on a free port, and return the address."""
    await workspace.start_agent(SILOBUZZ_LISTEN="127.0.0.1:0")
    statuses = workspace.tree.health.statuses
    await workspace.relay.wait_until(lambda: "server" in statuses)
    return statuses["server"].text.split()[-1]


def create_stdio_client(url: str, key: Keys) -> Client:
    """Return a client that starts `silobuzz-mcp` with `key`, as buzz-acp does."""
    environment = {"SILOBUZZ_URL": url, "BUZZ_PRIVATE_KEY": key.get_secret_hex()}
    arguments = ["-m", "silobuzz.server.stdio"]
    return Client(StdioServerParameters(command=sys.executable, args=arguments, env=environment))


async def run_demo(workspace: Workspace) -> None:
    claude, codex = workspace.relay.create_user("claude"), workspace.relay.create_user("codex")
    channel = workspace.create_channel("billing")
    for agent in (claude, codex):
        workspace.relay.add_member(channel, agent.public, "bot")
    url = await start_server(workspace)
    workspace.post_message(
        workspace.bob, channel, "We decided that the invoice export runs nightly."
    )
    await workspace.wait_until_idle()

    async def print_exchange(name: str, user: Keys, text: str) -> None:
        print(
            f"\n{name} in #billing: {text}\nsilo: {await workspace.ask_agent(user, channel, text)}"
        )

    async with (
        create_stdio_client(url, claude) as claude_client,
        create_stdio_client(url, codex) as codex_client,
    ):
        decision = await _call_tool(
            claude_client,
            "silo_remember",
            content="The invoice export writes Parquet, since CSV loses currency precision.",
            kind="decision",
        )
        handoff = await _call_tool(
            claude_client,
            "silo_handoff",
            task=TASK,
            verified=["Totals match the ledger for March"],
            ruled_out=["Streaming: the ledger API has no cursor"],
            state="The writer is merged",
            blockers=["No credentials for the archive bucket"],
            next_steps=["Schedule the job", "Backfill January"],
        )
        print(f"claude proposes a decision: {decision['message']}")
        print(f"claude leaves a handoff: {handoff['message']}")
        await _print_brief(codex_client, "before approval")
        await print_exchange("codex", codex, f"!approve {decision['id'][:8]}")
        await print_exchange("olga", workspace.olga, "!pending")
        for proposal in (decision, handoff):
            await print_exchange("olga", workspace.olga, f"!approve {proposal['id'][:8]}")
        await _print_brief(codex_client, "after approval")


async def _print_brief(client: Client, label: str) -> None:
    brief = await _call_tool(client, "silo_brief", task=TASK)
    print(f"\ncodex's brief, {label}:\n{brief['brief']}\n{brief['attribution']}")


async def _call_tool(client: Client, tool: str, **arguments: Any) -> Any:
    result = await client.call_tool(tool, arguments)
    if result.is_error:
        sys.exit(f"{tool} failed: {result.structured_content}")
    return result.structured_content


async def main() -> None:
    logs.configure_logging("error")
    with tempfile.TemporaryDirectory() as directory:
        async with open_workspace(Path(directory)) as workspace:
            await run_demo(workspace)


if __name__ == "__main__":
    trio.run(main)
