"""Printing a command's result, as text or JSON, and its progress."""

import contextlib
import json
import math
import re
import sys
import time
from collections.abc import Callable, Iterator

import click
import orjson

from silobuzz.domain.paging import parse_cursor

_PROGRESS_INTERVAL_SECONDS = 1
_ERASE_LINE_END = "\x1b[K"
_UNESCAPED_BY_ORJSON = re.compile(r"[^\x00-\x7e]")

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
cursor_option = click.option(
    "--cursor",
    default="",
    type=lambda token: parse_cursor(token, time.time()),
    metavar="TOKEN",
    help="Show the page whose token the previous page printed.",
)


def print_report(as_json: bool, document: object, *lines: str) -> None:
    """Print `document` as JSON if `as_json`, or else the non-empty `lines`."""
    if as_json:
        click.echo(format_json(document).encode())
    else:
        click.echo("\n".join(filter(None, lines)))


def print_next_cursor(token: str | None) -> None:
    """Print `token` to standard error, so that standard output stays the list alone."""
    if token:
        click.echo(f"Next page: --cursor={token}", err=True)


def format_json(document: object) -> str:
    """Serialize `document`, escaping each non-printable character, which a terminal may act on."""
    return _UNESCAPED_BY_ORJSON.sub(
        lambda match: match[0] if match[0].isprintable() else json.dumps(match[0])[1:-1],
        orjson.dumps(document, option=orjson.OPT_INDENT_2).decode(),
    )


@contextlib.contextmanager
def show_progress(label: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a callback that adds to the completed part of `total`.

    Progress and the remaining time go to standard error: once a second on a single line of a
    terminal, and elsewhere as one line for each new percentage.
    """
    started_at, is_terminal = time.monotonic(), sys.stderr.isatty()
    completed, next_print_at, shown_percent = 0, started_at + _PROGRESS_INTERVAL_SECONDS, None

    def advance_progress(amount: int) -> None:
        nonlocal completed, next_print_at
        completed += amount
        if (now := time.monotonic()) >= next_print_at and 0 < completed < total:
            next_print_at = now + _PROGRESS_INTERVAL_SECONDS
            remaining_seconds = (now - started_at) * (total - completed) / completed
            print_progress(100 * completed // total, f", {format_duration(remaining_seconds)} left")

    def print_progress(percent: int, suffix: str = "") -> None:
        nonlocal shown_percent
        if is_terminal:
            click.echo(f"\r{label} {percent}%{suffix}{_ERASE_LINE_END}", err=True, nl=False)
        elif percent != shown_percent:
            click.echo(f"{label} {percent}%{suffix}", err=True)
        shown_percent = percent

    try:
        yield advance_progress
        if shown_percent is not None:
            print_progress(100)
    finally:
        if is_terminal and shown_percent is not None:
            click.echo(err=True)


def format_duration(seconds: float) -> str:
    """Return an estimate such as "40 s", "12 min" or "2 h 5 min"."""
    if seconds < 100:
        return f"{math.ceil(seconds)} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"
