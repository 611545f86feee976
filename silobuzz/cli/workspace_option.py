"""`--workspace`, which is accepted before or after any subcommand."""

import os

import click

from silobuzz.settings.workspaces import SELECTION_VARIABLE


def add_workspace_option[C: click.Command](command: C) -> C:
    """Add the option to `command`, and to its loaded subcommands, unless they have it."""
    if not any(parameter.name == "workspace" for parameter in command.params):
        command.params.append(
            click.Option(
                ["--workspace"],
                metavar="NAME",
                expose_value=False,
                callback=_select_workspace,
                help=f"The [[workspace]] to use.  [default: {SELECTION_VARIABLE}]",
            )
        )
    if isinstance(command, click.Group):
        for subcommand in command.commands.values():
            add_workspace_option(subcommand)
    return command


def _select_workspace(context: click.Context, _: click.Parameter, name: str | None) -> None:
    """Set the variable that `load_settings` reads, until the command ends."""
    if name is None:
        return
    if not name.strip():
        raise click.BadParameter("expected a name")
    previous_name = os.environ.get(SELECTION_VARIABLE, "")
    os.environ[SELECTION_VARIABLE] = name
    context.call_on_close(lambda: os.environ.update({SELECTION_VARIABLE: previous_name}))
