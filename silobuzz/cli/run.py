"""`silobuzz run`."""

import contextlib
import ctypes
import functools
import gc
import signal
import sys
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence

import attrs
import click
import structlog
import trio

from actors import Escalation
from silobuzz.app import directory_lock
from silobuzz.app.dependencies import build_node_address
from silobuzz.app.process_tree import open_process_tree
from silobuzz.app.startup import open_agent
from silobuzz.app.supervision_tree import RuntimeOptions
from silobuzz.cli import guide, terminal
from silobuzz.cli.identity_banner import print_identity
from silobuzz.common import logs
from silobuzz.common.descriptors import raise_open_file_limit
from silobuzz.common.errors import OperatorError
from silobuzz.settings import isolation, model, workspaces
from silobuzz.settings.identity import AgentIdentity, load_identity
from silobuzz.settings.model import Settings
from silobuzz.settings.modes import DistillMode, SiloMode
from silobuzz.settings.workspaces import WorkspaceDefinition
from silobuzz.stores.node import NodeAddress

log = structlog.get_logger()

_M_ARENA_MAX = -8
_THREAD_SWITCH_SECONDS = 0.0005


@click.command("run")
@click.option("--relay", metavar="URL", help="The Buzz relay, as BUZZ_RELAY_URL.")
@click.option("--mode", metavar="MODE", help="Where memory lives, as MEMORY_MODE.")
@click.option("-y", "--yes", is_flag=True, help="Ask nothing, and take the default answers.")
@click.option("--no-node", is_flag=True, help="Do without a onesilo-node.")
def command(relay: str | None, mode: str | None, yes: bool, no_node: bool) -> None:
    """Join a workspace, remember its channels and answer questions."""
    flags = {
        name: value for name, value in (("BUZZ_RELAY_URL", relay), ("MEMORY_MODE", mode)) if value
    }
    can_prompt = terminal.is_interactive() and not yes
    if definitions := workspaces.filter_selected(model.load_workspaces()):
        _run_workspaces(definitions, flags, no_node=no_node, can_prompt=can_prompt, yes=yes)
        return
    if can_prompt:
        flags |= guide.prompt_missing_settings(flags, offer_node=not no_node)
    settings = model.load_settings(flags)
    if relay and settings.uses_slack:
        raise OperatorError("--relay names a Buzz relay, but SLACK_BOT_TOKEN selects Slack.")
    settings = _disable_node(settings) if no_node else settings
    plan = settings.build_plan()
    logs.configure_logging(settings.silobuzz_log_level, settings.silobuzz_log_format)
    with directory_lock.acquire_lock(settings.silobuzz_data_dir):
        identity = load_identity(settings, create=True)
        if plan.store is SiloMode.DIRECT and not settings.has_pairing:
            _prompt_for_pairing(settings, can_prompt=can_prompt)
        print_identity(identity, settings)
        _tune_process()
        run_agent = functools.partial(_run_agent, settings, identity)
        trio.run(_run_until_signal, run_agent, [settings], can_prompt, yes)


def _run_workspaces(
    definitions: Sequence[WorkspaceDefinition],
    flags: Mapping[str, str],
    *,
    no_node: bool,
    can_prompt: bool,
    yes: bool,
) -> None:
    if flags:
        raise OperatorError("--relay and --mode cannot override [[workspace]] tables. Edit those.")
    process_settings = model.load_process_settings()
    logs.configure_logging(
        process_settings.silobuzz_log_level, process_settings.silobuzz_log_format
    )
    loaders = {
        definition.name: functools.partial(_load_workspace, definition.name, no_node=no_node)
        for definition in definitions
    }
    with directory_lock.acquire_lock(process_settings.silobuzz_data_dir):
        valid_settings = _introduce_workspaces(loaders)
        top_level_directory = process_settings.silobuzz_data_dir.parent
        warnings = isolation.list_warnings(valid_settings, top_level_directory)
        for warning in (*model.list_variable_warnings(), *warnings):
            log.warning(warning)
        raise_open_file_limit()
        _tune_process()
        with open_process_tree(process_settings, loaders, RuntimeOptions()) as root:
            trio.run(_run_until_signal, root.run, valid_settings, can_prompt, yes)


def _load_workspace(name: str, *, no_node: bool) -> Settings:
    settings = model.load_workspace_settings(name)
    settings = _disable_node(settings) if no_node else settings
    if settings.build_plan().store is SiloMode.DIRECT and not settings.has_pairing:
        raise OperatorError(
            f"This mode needs One Silo. Run `silobuzz connect --workspace {name}`,"
            f" or set {workspaces.get_variable_name(name, 'SILO_API_KEY')}."
        )
    return settings


def _introduce_workspaces(loaders: Mapping[str, Callable[[], Settings]]) -> list[Settings]:
    """Print each identity. Return the valid settings, or raise if there are none."""
    valid_settings, errors = [], []
    for name, load_settings in loaders.items():
        click.echo(f"[{name}]")
        try:
            valid_settings.append(settings := load_settings())
            with directory_lock.acquire_lock(settings.silobuzz_data_dir):
                print_identity(load_identity(settings, create=True), settings)
        except OperatorError as error:
            errors.append(f"Workspace {name}: {error}")
            click.echo(f"Cannot start yet: {error}")
    if not valid_settings:
        raise OperatorError(errors[0])
    return valid_settings


def _tune_process() -> None:
    # The default 5 ms would delay each handoff between the journal's threads and the event loop.
    sys.setswitchinterval(_THREAD_SWITCH_SECONDS)
    gc.freeze()
    # glibc would create an arena per thread, and each would grow to the size of the largest job.
    if mallopt := getattr(ctypes.pythonapi, "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)


async def _run_until_signal(
    run_tree: Callable[[], Awaitable[None]],
    workspace_settings: Iterable[Settings],
    can_prompt: bool,
    yes: bool,
) -> None:
    async with contextlib.AsyncExitStack() as stack:
        # An unattended agent does not start the node. Jobs stay queued until the node is up.
        for address, capabilities in _collect_node_needs(workspace_settings).items():
            if capabilities and (can_prompt or yes):
                from silobuzz.stores.node.process import run_node

                def confirm_action(question: str) -> bool:
                    return yes or click.confirm(question, default=True)

                node = run_node(address, capabilities, confirm=confirm_action, show=click.echo)
                await stack.enter_async_context(node)
        # Installed after the prompts, so that Ctrl-C still interrupts them.
        signals = stack.enter_context(trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT))
        async with trio.open_nursery() as nursery:
            nursery.start_soon(run_tree)
            await anext(signals)
            log.info("Stopping")
            nursery.cancel_scope.cancel()


def _collect_node_needs(workspace_settings: Iterable[Settings]) -> dict[NodeAddress, list[str]]:
    needs: dict[NodeAddress, list[str]] = {}
    for settings in workspace_settings:
        address = build_node_address(settings)
        capabilities = (*needs.get(address, ()), *settings.build_plan().node_needs)
        needs[address] = list(dict.fromkeys(capabilities))
    return needs


async def _run_agent(settings: Settings, identity: AgentIdentity) -> None:
    async with open_agent(settings, identity, RuntimeOptions()) as tree:
        try:
            await tree.root.run()
        except* Escalation as escalated:
            cause = escalated.exceptions[0]
            raise OperatorError(f"Giving up: {cause}. The log above says why.") from None


def _disable_node(settings: Settings) -> Settings:
    plan = settings.build_plan()
    if plan.store in (SiloMode.NODE, SiloMode.THROUGH_NODE):
        raise OperatorError("--no-node cannot be used when memory is reached through a node.")
    if plan.distiller is not DistillMode.NODE:
        return settings
    # Never fall back to cloud distillation, which would send transcripts.
    return attrs.evolve(settings, silo_mode=plan.store, distill_mode=DistillMode.RULES)


def _prompt_for_pairing(settings: Settings, *, can_prompt: bool) -> None:
    if not (can_prompt and click.confirm("This mode needs One Silo. Pair now?", default=True)):
        raise OperatorError(
            "This mode needs One Silo. Run `silobuzz connect`, or set SILO_API_KEY."
        )
    from silobuzz.cli.connect import pair_with_one_silo

    trio.run(pair_with_one_silo, settings)
