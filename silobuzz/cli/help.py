"""`silobuzz help`."""

import click


@click.command("help")
@click.pass_context
def command(context: click.Context) -> None:
    """Show this list."""
    click.echo(context.find_root().get_help())
