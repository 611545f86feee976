"""`silobuzz brief`."""

from typing import Unpack

import click

from silobuzz.cli.agent_api import ApiOptions, add_api_options, print_tool_result, read_text
from silobuzz.server.tool_arguments import BRIEF_CHARACTERS


@click.command("brief")
@click.argument("task", nargs=-1)
@click.option(
    "--max-characters", default=BRIEF_CHARACTERS, show_default=True, help="The size limit."
)
@add_api_options
def command(task: tuple[str, ...], max_characters: int, **options: Unpack[ApiOptions]) -> None:
    """Get a brief for TASK from the running agent, with SILOBUZZ_TOKEN or BUZZ_PRIVATE_KEY."""
    arguments = {"task": read_text(task) or None, "max_characters": max_characters}
    print_tool_result("silo_brief", arguments, ["brief", "attribution"], **options)
