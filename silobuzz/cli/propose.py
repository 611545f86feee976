"""`silobuzz propose`."""

from typing import Unpack

import click

from silobuzz.cli.agent_api import ApiOptions, add_api_options, print_tool_result, read_text
from silobuzz.server.tool_arguments import SUBMISSION_KINDS


@click.command("propose")
@click.argument("statement", nargs=-1, required=True)
@click.option(
    "--kind",
    type=click.Choice(SUBMISSION_KINDS),
    help="The memory's kind.  [default: inferred from STATEMENT]",
)
@add_api_options
def command(statement: tuple[str, ...], kind: str | None, **options: Unpack[ApiOptions]) -> None:
    """Propose a memory to the running agent, with SILOBUZZ_TOKEN or BUZZ_PRIVATE_KEY."""
    arguments = {"content": read_text(statement), "kind": kind}
    print_tool_result("silo_remember", arguments, ["message"], **options)
