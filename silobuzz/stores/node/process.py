"""Finding a node, or installing, setting up and starting one that ends with the agent."""

import contextlib
import os
import shutil
import subprocess
from collections.abc import AsyncIterator, Callable, Collection
from pathlib import Path
from urllib.parse import urlsplit

import trio

from silobuzz.common.errors import OperatorError, Outage
from silobuzz.stores.node import open_node
from silobuzz.stores.node.address import NodeAddress, get_data_directory, read_saved_secret
from silobuzz.stores.node.api import NodeApi
from silobuzz.stores.node.health import CapabilityDisabled, require_capabilities

Confirm = Callable[[str], bool]
Show = Callable[[str], None]

_PROGRAM = "onesilo-node"
_INSTALL = ("brew", "install", "onesilo/tap/onesilo-node")
_UNKNOWN_FLAG_STATUS = 2
_POLL_SECONDS = 0.1
_POLL_SECONDS_MAX = 1
_STOP_SECONDS = 12  # The node allows itself about 10.


@contextlib.asynccontextmanager
async def run_node(
    address: NodeAddress,
    capabilities: Collection[str],
    *,
    confirm: Confirm,
    show: Show,
    ready_seconds: float = 120,
) -> AsyncIterator[None]:
    """Use the running node, or start one for the context. Raise `OperatorError` if that fails."""
    async with contextlib.AsyncExitStack() as children:
        async with open_node(address) as node:
            if await node.api.is_reachable():
                reason = await node.check_readiness(capabilities)
                show(f"Using the node at {address.admin_url}.")
                if reason:
                    show(f"Work will wait until it is ready: {reason}.")
            elif (
                await node.check_readiness(capabilities) is None
            ):  # A tunnel reaches only the LAN port.
                show(f"Using the node at {address.lan_url}.")
            else:
                child = await _start_node(address, capabilities, confirm, show)
                children.push_async_callback(_stop_node, child)
                show("Waiting for the node to be ready.")
                await _wait_until_ready(child, node.api, capabilities, ready_seconds)
                show("The node is ready. It will stop when the agent does.")
        yield


async def _start_node(
    address: NodeAddress, capabilities: Collection[str], confirm: Confirm, show: Show
) -> trio.Process:
    environment = _build_environment(address)
    config_path = Path(os.environ.get("SILO_NODE_CONFIG") or get_data_directory() / "config.toml")
    is_configured = await trio.Path(config_path).exists()
    if "gateway" in capabilities and not is_configured:
        raise OperatorError(
            f"A gateway node must be signed in to One Silo first: run `{_PROGRAM} setup`."
        )
    program = shutil.which(_PROGRAM) or await _install_node(confirm, environment)
    question = (
        "No node is running. Start it, with its present configuration?"
        if is_configured
        else "Set up a node and start it? This downloads Ollama and two models (several GB)."
    )
    if not confirm(question):
        raise OperatorError(f"This mode needs a node. Start `{_PROGRAM}`, or choose another mode.")
    if not is_configured or not (address.admin_token or read_saved_secret("admin.token")):
        show("Setting up the node.")
        await _run_setup(program, environment, is_configured=is_configured)
    try:
        # In a new session, so that on Ctrl-C the agent shuts down before the node does.
        return await trio.lowlevel.open_process(
            [program], env=environment, stdin=subprocess.DEVNULL, start_new_session=True
        )
    except OSError as error:
        raise OperatorError(f"Cannot run {program}: {error.strerror}.") from None


def _build_environment(address: NodeAddress) -> dict[str, str]:
    environment = {name: value for name, value in os.environ.items() if name != "AGENT_SECRET_KEY"}
    for name, url in (("ADMIN", address.admin_url), ("LAN", address.lan_url)):
        parts = urlsplit(url)
        if parts.scheme != "http" or parts.hostname not in ("localhost", "127.0.0.1", "::1"):
            raise OperatorError(f"No node is ready at {url}, and one cannot be started from here.")
        environment[f"SILO_NODE_{name}_PORT"] = str(parts.port or 80)
    if address.admin_token:
        environment["SILO_NODE_ADMIN_TOKEN"] = address.admin_token
    # The node exits when this process does, even after SIGKILL.
    return environment | {"SILO_NODE_PARENT_PID": str(os.getpid())}


async def _install_node(confirm: Confirm, environment: dict[str, str]) -> str:
    command = " ".join(_INSTALL)
    if not shutil.which(_INSTALL[0]):
        raise OperatorError(
            f"This mode needs {_PROGRAM}, and neither it nor Homebrew is on the PATH. "
            "Install it, or choose another mode."
        )
    if not confirm(f"{_PROGRAM} is not installed. Run `{command}`?"):
        raise OperatorError(f"This mode needs a node. Run `{command}`, or choose another mode.")
    if status := await _run_command(environment, *_INSTALL):
        raise OperatorError(f"`{command}` failed with status {status}.")
    if program := shutil.which(_PROGRAM):
        return program
    raise OperatorError(f"Homebrew finished, but {_PROGRAM} is not on the PATH.")


async def _run_setup(program: str, environment: dict[str, str], *, is_configured: bool) -> None:
    """Run `setup`. `-serve` would reset a gateway or tunnel, and older nodes reject the flag."""
    serve_flags = [] if is_configured else ["-serve=agents"]
    status = await _run_command(environment, program, "setup", "-yes", *serve_flags)
    if serve_flags and status == _UNKNOWN_FLAG_STATUS:
        status = await _run_command(environment, program, "setup", "-yes")
    if status:
        raise OperatorError(f"`{_PROGRAM} setup` failed with status {status}.")


async def _run_command(environment: dict[str, str], *command: str) -> int:
    """Return the exit status of `command`. It has no timeout, since it may download models."""
    try:
        return (await trio.run_process(command, env=environment, check=False)).returncode
    except OSError as error:
        raise OperatorError(f"Cannot run {command[0]}: {error.strerror}.") from None


async def _wait_until_ready(
    child: trio.Process, api: NodeApi, capabilities: Collection[str], timeout_seconds: float
) -> None:
    reason, poll_seconds = "it does not answer", _POLL_SECONDS
    with trio.move_on_after(timeout_seconds):
        while child.poll() is None:
            try:
                await require_capabilities(api, capabilities)
            except CapabilityDisabled as error:
                raise OperatorError(f"The node started, but {error}.") from None
            except Outage as outage:
                reason = str(outage)
            else:
                return
            await trio.sleep(poll_seconds)
            poll_seconds = min(1.2 * poll_seconds, _POLL_SECONDS_MAX)
        raise OperatorError(f"{_PROGRAM} ended with status {child.returncode} as it started.")
    raise OperatorError(f"The node was not ready within {timeout_seconds:g} s: {reason}.")


async def _stop_node(child: trio.Process) -> None:
    with trio.CancelScope(shield=True):
        child.terminate()
        with trio.move_on_after(_STOP_SECONDS):
            await child.wait()
        child.kill()
        await child.wait()
