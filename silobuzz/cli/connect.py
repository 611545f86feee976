"""`silobuzz connect`."""

import click
import trio

from silobuzz.cli import terminal
from silobuzz.common.errors import OperatorError
from silobuzz.settings import model
from silobuzz.settings.model import Settings
from silobuzz.settings.modes import SiloMode
from silobuzz.stores.onesilo.pairing import run_pairing


@click.command("connect")
def command() -> None:
    """Pair with One Silo."""
    settings = model.load_settings()
    if settings.silo_mode is SiloMode.THROUGH_NODE:
        raise OperatorError(
            "With SILO_MODE=relay it is the node that signs in to One Silo:"
            " run `onesilo-node setup`."
        )
    trio.run(pair_with_one_silo, settings)
    if not (settings.memory_mode or settings.silo_mode):
        click.echo("To use it, set MEMORY_MODE to hybrid or cloud, or choose at `silobuzz run`.")


async def pair_with_one_silo(settings: Settings) -> None:
    warnings = await run_pairing(
        settings.silo_server_url,
        settings.silo_token_path,
        handle=settings.handles[0],
        callback_port=settings.silo_oauth_callback_port,
        show=click.echo,
        read_pasted=terminal.read_line,
    )
    click.echo(f"Paired. The tokens are in {settings.silo_token_path}.")
    for warning in warnings:
        click.echo(f"Warning: {warning}", err=True)
