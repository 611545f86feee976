"""`silobuzz ask`."""

from typing import Unpack

import click

from silobuzz.cli.agent_api import ApiOptions, add_api_options, print_tool_result, read_text
from silobuzz.cli.filter_options import add_filter_options


@click.command("ask")
@click.argument("question", nargs=-1, required=True)
@add_filter_options
@click.option("--include-open-channels", is_flag=True, help="Search those beside --channel.")
@add_api_options
def command(
    question: tuple[str, ...],
    author: str | None,
    since: str | None,
    until: str | None,
    include_open_channels: bool,
    **options: Unpack[ApiOptions],
) -> None:
    """Ask the running agent a question, with SILOBUZZ_TOKEN or BUZZ_PRIVATE_KEY."""
    arguments = {
        "question": read_text(question),
        "author": author,
        "since": since,
        "until": until,
        "include_open_channels": include_open_channels or None,
    }
    print_tool_result("silo_ask", arguments, ["answer", "attribution"], **options)
