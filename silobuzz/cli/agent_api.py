"""Shared options and output of the commands that call the running agent's JSON API."""

import sys
from collections.abc import Callable, Sequence
from typing import TypedDict, Unpack

import click

from silobuzz.cli.output import json_option, print_report
from silobuzz.common.errors import OperatorError
from silobuzz.common.text import collapse_whitespace, sanitize_text
from silobuzz.server.client import DEFAULT_URL, AgentClient
from silobuzz.server.tool_catalog import TOOLS, Json
from silobuzz.settings.values import parse_http_url

_STDIN_BYTES_MAX = 64 * 1024


class ApiOptions(TypedDict):
    channel: str | None
    bucket: str | None
    url: str | None
    as_json: bool


def add_api_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options in `ApiOptions` to a click command."""
    for add_option in (
        json_option,
        click.option(
            "--url",
            type=parse_http_url,
            metavar="URL",
            help=f"The agent's address.  [default: SILOBUZZ_URL, or {DEFAULT_URL}]",
        ),
        click.option("--bucket", help="The bucket to use.  [default: the caller's first]"),
        click.option("--channel", help="A channel's id or name. Required for a private channel."),
    ):
        command = add_option(command)
    return command


def read_text(words: Sequence[str]) -> str:
    """Join `words`, or read standard input if the only word is `-`."""
    if list(words) != ["-"]:
        return sanitize_text(" ".join(words))
    if len(content := sys.stdin.buffer.read(_STDIN_BYTES_MAX + 1)) > _STDIN_BYTES_MAX:
        raise OperatorError(f"Standard input exceeds {_STDIN_BYTES_MAX} bytes.")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise OperatorError("Standard input is not UTF-8 text.") from None


def print_tool_result(
    tool_name: str, arguments: Json, text_fields: Sequence[str], **options: Unpack[ApiOptions]
) -> None:
    """Call a tool, and print the `text_fields` of its result without control characters."""
    client = AgentClient.from_environment(options["url"])
    scope = {"channel": options["channel"], "silo_id": options["bucket"]}
    status, payload = client.call_tool(TOOLS[tool_name], arguments | scope)
    if status != 200:
        raise OperatorError(
            collapse_whitespace(f"{payload.get('message', 'Request failed.')} (HTTP {status})")
        )
    if missing_fields := [field for field in text_fields if field not in payload]:
        raise OperatorError(
            f"The response has no `{missing_fields[0]}`. Check that the URL is a silobuzz agent's."
        )
    lines = [line for field in text_fields for line in str(payload[field]).split("\n")]
    print_report(options["as_json"], payload, *map(collapse_whitespace, lines))
