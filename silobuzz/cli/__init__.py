"""The `silobuzz` command. Each subcommand is the `command` of the module of its name."""

import gc
import importlib
import keyword
import os
from collections.abc import Iterator
from pathlib import Path

import click

from silobuzz.cli.workspace_option import add_workspace_option
from silobuzz.common.errors import OperatorError, Outage

_ALLOCATIONS_BETWEEN_COLLECTIONS = 20_000
"""Imports and batches allocate thousands of objects that outlive a collection."""
_COMMANDS = [
    "run",
    "demo",
    "connect",
    "doctor",
    "status",
    "console",
    "retry",
    "recall",
    "memories",
    "thread",
    "summarize",
    "digest",
    "topic",
    "topics",
    "experts",
    "entities",
    "subscriptions",
    "todos",
    "blocked",
    "done",
    "reopen",
    "feedback",
    "forget",
    "export",
    "import",
    "index",
    "backup",
    "restore",
    "ask",
    "brief",
    "propose",
    "grant",
    "deny",
    "usage",
    "pending",
    "approve",
    "reject",
    "audit",
    "help",
]


class _LazyCommandGroup(click.Group):
    """Imports only the requested subcommand, and prints expected errors as one line."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return _COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = f"{cmd_name}_" if keyword.iskeyword(cmd_name) else cmd_name
        command: click.Command = importlib.import_module(f"silobuzz.cli.{module}").command
        return add_workspace_option(command)

    def invoke(self, ctx: click.Context) -> object:
        if not __debug__:
            raise click.ClickException(
                "Unset PYTHONOPTIMIZE and drop -O: secp256k1 cannot verify signatures under them."
            )
        gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
        try:
            return super().invoke(ctx)
        except (Exception, BaseExceptionGroup) as error:
            for cause in _iterate_causes(error):
                if isinstance(cause, OperatorError | Outage):
                    raise click.ClickException(str(cause)) from None
                if isinstance(cause, click.ClickException | click.Abort | click.exceptions.Exit):
                    raise cause from None
                if isinstance(cause, KeyboardInterrupt):  # A nursery wraps it in a group.
                    raise cause from None
            for cause in _iterate_causes(error):
                if isinstance(cause, OSError) and cause.filename:
                    message = f"Cannot access {cause.filename!r}: {cause.strerror}."
                    raise click.ClickException(message) from None
            raise


def _iterate_causes(error: BaseException) -> Iterator[BaseException]:
    yield error
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else [error.__cause__]
    for member in filter(None, members):
        yield from _iterate_causes(member)


@add_workspace_option
@click.group(
    cls=_LazyCommandGroup,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(None, "-v", "--version", package_name="silobuzz", message="%(version)s")
@click.option(
    "-C",
    "directory",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Work in this directory.",
)
@click.pass_context
def main(context: click.Context, directory: Path | None) -> None:
    """Long-term memory for a Buzz or Slack workspace."""
    if directory:
        os.chdir(directory)
    if context.invoked_subcommand is None:
        click.echo(context.get_help())
