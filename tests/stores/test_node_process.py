"""The fake `onesilo-node` only logs its calls. The fake server starts once it logs a run."""

import os
import shutil

import psutil
import pytest
import trio

from silobuzz.common.errors import OperatorError
from silobuzz.stores.node import NodeAddress
from silobuzz.stores.node.process import run_node
from silobuzz.testing.node import serve_node
from tests.waiting import wait_until

TOOLS = {name: shutil.which(name) for name in ("cp", "mkdir", "sleep", "env")}

BREW = """
echo "brew $*" >> "$HOME/call_log"
[ -z "$BREW_STATUS" ] || exit "$BREW_STATUS"
cp "$HOME/bottle" "$HOME/bin/onesilo-node"
"""
NODE = """
if [ "$1" = setup ]; then
    echo "$*" >> "$HOME/call_log"
    [ -z "$OLD_NODE" ] || [ -z "$3" ] || exit 2
    [ -z "$SETUP_STATUS" ] || exit "$SETUP_STATUS"
    mkdir -p "$HOME/.onesilo-node"
    echo "$TOKEN" > "$HOME/.onesilo-node/admin.token"
    exit 0
fi
[ -z "$RUN_STATUS" ] || exit "$RUN_STATUS"
env > "$HOME/environment"
echo run >> "$HOME/call_log"
echo $$ > "$HOME/pid"
exec sleep 60
"""


class Machine:
    def __init__(self, home, server):
        self.home, self.server = home, server
        self.address = NodeAddress(server.admin_url, server.lan_url)
        self.questions, self.shown, self.agrees = [], [], True

    def write_script(self, name, body):
        path = self.home / name
        path.write_text(f"#!/bin/sh{body}")
        path.chmod(0o755)

    def read_lines(self, name):
        path = self.home / name
        return path.read_text().splitlines() if path.exists() else []

    def is_node_alive(self):
        return any(psutil.pid_exists(int(pid)) for pid in self.read_lines("pid"))

    def run(self, needs=("memory", "compute"), **options):
        def confirm(question):
            self.questions.append(question)
            return self.agrees

        return run_node(self.address, needs, confirm=confirm, show=self.shown.append, **options)

    async def get_error(self, *arguments, **options):
        with pytest.raises(OperatorError) as raised:
            async with self.run(*arguments, **options):
                pass
        assert not self.is_node_alive()
        return str(raised.value)


@pytest.fixture
async def machine(home, monkeypatch):
    async def serve_once_started():
        await wait_until(lambda: machine.read_lines("pid"))
        await server.start()

    (home / "bin").mkdir()
    for name, path in TOOLS.items():
        (home / "bin" / name).symlink_to(path)
    async with serve_node() as server, trio.open_nursery() as nursery:
        await server.stop()
        monkeypatch.setenv("PATH", str(home / "bin"))
        monkeypatch.setenv("TOKEN", server.admin_token)
        monkeypatch.delenv("SILO_NODE_CONFIG", raising=False)
        machine = Machine(home, server)
        machine.write_script("bin/brew", BREW)
        machine.write_script("bottle", NODE)
        nursery.start_soon(serve_once_started)
        yield machine
        nursery.cancel_scope.cancel()


async def test_a_node_that_answers_is_used_even_if_it_is_not_ready(machine):
    await machine.server.start()
    async with machine.run():
        assert machine.read_lines("call_log") == machine.questions == []
    assert "NODE_ADMIN_TOKEN" in machine.shown[-1]


async def test_a_node_is_installed_set_up_started_and_stopped(machine, monkeypatch):
    monkeypatch.setenv("AGENT_SECRET_KEY", "5e" * 32)
    with trio.CancelScope() as agent:
        async with machine.run():
            assert machine.is_node_alive()
            agent.cancel()
            await trio.sleep_forever()
    assert not machine.is_node_alive()
    installed = "brew install onesilo/tap/onesilo-node"
    assert machine.read_lines("call_log") == [installed, "setup -yes -serve=agents", "run"]
    environment = machine.read_lines("environment")
    assert f"SILO_NODE_PARENT_PID={os.getpid()}" in environment
    assert f"SILO_NODE_LAN_PORT={machine.server.lan_url.rpartition(':')[2]}" in environment
    assert not any(line.startswith("AGENT_SECRET_KEY") for line in environment)


@pytest.mark.parametrize(
    ("has_token", "call_log"), [(True, ["run"]), (False, ["setup -yes", "run"])]
)
async def test_an_existing_configuration_is_not_reset(machine, home, has_token, call_log):
    machine.write_script("bin/onesilo-node", NODE)
    (home / ".onesilo-node").mkdir()
    (home / ".onesilo-node/config.toml").write_text('mode = "gateway"')
    if has_token:
        (home / ".onesilo-node/admin.token").write_text(machine.server.admin_token)
    async with machine.run():
        assert machine.read_lines("call_log") == call_log


async def test_an_older_node_is_set_up_without_the_flag_that_it_lacks(machine, monkeypatch):
    monkeypatch.setenv("OLD_NODE", "1")
    async with machine.run():
        assert machine.read_lines("call_log")[1:] == [
            "setup -yes -serve=agents",
            "setup -yes",
            "run",
        ]


@pytest.mark.parametrize("step", ["BREW_STATUS", "SETUP_STATUS", "RUN_STATUS"])
async def test_a_failed_step_stops_the_start(machine, monkeypatch, step):
    monkeypatch.setenv(step, "7")
    assert "status 7" in await machine.get_error()


async def test_nothing_is_run_without_consent_or_prerequisites(machine, home):
    assert "signed in" in await machine.get_error(["gateway"])
    machine.agrees = False
    assert "brew install" in await machine.get_error()
    (home / "bin/brew").unlink()
    assert "Homebrew" in await machine.get_error()
    machine.write_script("bin/onesilo-node", NODE)
    assert "Start `onesilo-node`" in await machine.get_error()
    machine.address = NodeAddress(machine.server.admin_url.replace("http", "https"), "")
    assert "cannot be started from here" in await machine.get_error()
    assert machine.read_lines("call_log") == []


async def test_a_node_that_is_up_but_never_ready_is_stopped(machine):
    machine.server.broken = {"compute"}
    assert "not ready within" in await machine.get_error(ready_seconds=0.3)


async def test_a_capability_that_is_switched_off_is_not_waited_for(machine):
    machine.server.enabled.remove("compute")
    assert "compute capability is switched off" in await machine.get_error()
