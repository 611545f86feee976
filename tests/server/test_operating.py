"""Health, metrics and the shell commands."""

import socket
import subprocess
import sys

import pytest
from prometheus_client.parser import text_string_to_metric_families

from silobuzz.server import health
from silobuzz.transports.buzz.keys import encode_npub
from tests.process import run_command
from tests.shell import Shell
from tests.waiting import wait_for_result


async def test_ready_means_connected_in_a_channel_and_able_to_write(workspace, api, monkeypatch):
    monkeypatch.setattr(health, "_PROBE_INTERVAL_SECONDS", 0.1)

    async def list_unready_components():
        response = await api.http.get(f"{api.url}/readyz")
        return response.status_code, [part for part, ok in response.json().items() if not ok]

    async def wait_for_readiness(*expected):
        await wait_for_result(list_unready_components, lambda seen: seen == expected)

    await api.start_agent()
    await wait_for_readiness(503, ["channels"])
    assert (await api.http.get(f"{api.url}/healthz")).status_code == 200
    channel = workspace.create_channel("skunkworks")
    await wait_for_readiness(200, [])

    await workspace.ask_agent(workspace.alice, channel, "!remember the zebra")
    await api.propose_memory(workspace.alice, "The zebra cluster has four nodes.")
    metrics = (await api.http.get(f"{api.url}/metrics")).text
    for line in (
        "silobuzz_calls_total 1",
        'silobuzz_waiting{type="proposals"} 1',
        'silobuzz_waiting_age_seconds{type="events"} 0',
        'silobuzz_actor_restarts_total{actor="ChannelSegmenter"} 0',
        'silobuzz_mailbox_depth{actor="Server"} 0',
    ):
        assert f"{line}.0" in metrics.splitlines()
    assert all(family.documentation for family in text_string_to_metric_families(metrics))
    assert not any(secret in metrics for secret in ("skunkworks", channel, "zebra"))

    workspace.relay.banned.add(workspace.agent.public)
    workspace.relay.abort_connections()
    await wait_for_readiness(503, ["relay"])
    await api.journal.write(lambda db: db.execute("PRAGMA query_only = ON"))
    await wait_for_readiness(503, ["relay", "journal"])
    assert "write access" in workspace.get_component_status("journal").text
    server = next(
        child for child in workspace.tree.root.get_status().children if child.name == "Server"
    )
    assert server.restarts == 0


async def test_the_operator_grants_approves_rejects_and_audits_from_the_shell(workspace, api):
    workspace.create_channel("eng")
    await api.start_agent()
    shell = Shell(workspace.settings)

    token = (await shell.get_output("grant", "ci", "--propose")).strip()
    assert token.encode() not in workspace.read_stored_bytes()
    assert "ci has a grant" in await shell.get_error("grant", "ci")
    assert "No such bucket" in await shell.get_error("grant", "cd", "--bucket", "nonesuch")
    await shell.get_output("grant", "bob", "--write", "--key", encode_npub(workspace.bob.public))
    assert "ci: propose in bucket default" in await shell.get_output("grant")
    assert (await api.call_operation(workspace.bob, "scope"))["silos"][0]["needs_approval"] is False

    valid = await api.propose_memory(token, "The zebra cluster has four nodes.")
    invalid = await api.propose_memory(token, "The okapi \x1b[2J is a lie.")
    assert "okapi [2J is a lie" in await shell.get_output("pending")
    assert "nothing was changed" in await shell.get_error("approve", invalid, "12345678")
    await shell.get_output("approve", valid[:8])
    await shell.get_output("reject", invalid)
    assert await shell.get_json("pending") == []
    assert b"okapi" not in workspace.read_stored_bytes()
    assert (
        "approved by the operator"
        in (await api.call_operation(token, "ask", question="zebra"))["answer"]
    )

    await shell.get_output("grant", "ci", "--revoke")
    assert await api.get_error(token, "scope") == (401, "unauthenticated")
    assert await shell.get_output("audit", "--caller", "\udcff") == "Nothing is on record.\n"
    calls = await shell.get_json("audit", "--caller", "ci")
    assert [call["operation"] for call in calls] == ["silo_remember", "silo_remember", "silo_ask"]
    assert (
        f"the operator  shell  approve  ok  bucket:default  {valid[:8]}"
        in await shell.get_output("audit")
    )


async def test_port_in_use_fails_startup_with_one_line(workspace):
    with socket.create_server(("127.0.0.1", 0)) as occupied_socket:
        address = f"127.0.0.1:{occupied_socket.getsockname()[1]}"
        result = await run_command(
            workspace.directory, workspace.settings | {"SILOBUZZ_LISTEN": address}, "run"
        )
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert result.stderr.splitlines()[-1] == (
        f"Error: Cannot listen on {address} (Address already in use). Change SILOBUZZ_LISTEN."
    )


def test_an_agent_that_does_not_listen_loads_none_of_the_server():
    check = "import sys, silobuzz.cli.run; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", check], text=True).split()
    assert {"silobuzz.server", "mcp", "hypercorn", "starlette"}.isdisjoint(loaded)


@pytest.mark.parametrize(
    "command", ["grant", "grant ci", "pending", "approve 12345678", "reject 12345678", "audit"]
)
async def test_command_in_wrong_directory_fails_and_creates_no_journal(tmp_path, command):
    assert "There is no journal" in await Shell.for_directory(tmp_path).get_error(*command.split())
    assert not (tmp_path / ".silo").exists()
