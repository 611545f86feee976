"""The options that narrow a search or a list by author and time."""

from collections.abc import Callable
from typing import TypedDict

import click


class FilterOptions(TypedDict):
    author: str | None
    since: str | None
    until: str | None


channel_option = click.option("--channel", metavar="NAME", help="Only this channel, by name or id.")


def add_filter_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options in `FilterOptions` to a click command."""
    description = "Only this person, by name, key or Slack member ID."
    return click.option("--author", metavar="NAME", help=description)(add_period_options(command))


def add_period_options(command: Callable[..., None]) -> Callable[..., None]:
    for name, metavar, description in (
        ("--until", "DATE", "Only up to the end of this date."),
        ("--since", "DATE", "Only from this date on: 2026-03-01, yesterday, March, 3d."),
    ):
        command = click.option(name, metavar=metavar, help=description)(command)
    return command
