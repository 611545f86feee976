"""Runs `silobuzz` as a subprocess, with only the given settings."""

import contextlib
import os
import socket
import subprocess
import sys

import trio

from silobuzz.settings.model import NAMES
from silobuzz.testing import WAIT_SECONDS

COMMAND = [sys.executable, "-m", "silobuzz"]


def build_environment(directory, settings):
    inherited = {name: value for name, value in os.environ.items() if name not in NAMES}
    # A real node stores its secrets in the home directory.
    return inherited | {"LLM_DISCOVERY_URLS": "none", "HOME": str(directory)} | settings


async def run_command(directory, settings, *arguments, stdin=b"", timeout_seconds=WAIT_SECONDS):
    """Run `silobuzz` with `arguments` until it exits. `stdout` and `stderr` are decoded."""
    with trio.fail_after(timeout_seconds):
        result = await trio.run_process(
            [*COMMAND, *map(str, arguments)],
            cwd=directory,
            env=build_environment(directory, settings),
            stdin=stdin,
            capture_stdout=True,
            capture_stderr=True,
            check=False,
        )
    result.stdout, result.stderr = result.stdout.decode(), result.stderr.decode()
    return result


@contextlib.asynccontextmanager
async def run_agent_process(workspace, *arguments, listening=True):
    """Run the workspace's agent as a subprocess, appending its output to `agent.log`."""
    with (workspace.directory / "agent.log").open("ab") as log:
        process = await trio.lowlevel.open_process(
            [*COMMAND, "run", *arguments],
            cwd=workspace.directory,
            env=build_environment(workspace.directory, workspace.settings),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
    try:
        if listening:
            await workspace.wait_until_listening()
        yield process
    finally:
        process.kill()
        with trio.CancelScope(shield=True):
            await process.wait()
    await workspace.wait_until_disconnected()


def find_free_port():
    """Return a free port below the ephemeral range, for a server that cannot bind port 0."""
    first_port = 20_000 + os.getpid() % 1000 * 10  # Each pytest worker has its own range.
    for port in range(first_port, 32_768):
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise OSError("no port is free")


def read_log(workspace):
    return (workspace.directory / "agent.log").read_text()
