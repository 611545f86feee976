"""What `silobuzz run` prints first: who the agent is, and how to add it to a channel."""

import click

from silobuzz.settings.identity import AgentIdentity
from silobuzz.settings.model import Settings
from silobuzz.transports.buzz.admission import format_channel_command, format_workspace_command
from silobuzz.transports.buzz.keys import encode_npub
from silobuzz.transports.slack.account import SlackCredentials


def print_identity(identity: AgentIdentity, settings: Settings) -> None:
    if isinstance(identity, SlackCredentials):
        click.echo(
            f"slack   {identity.api_url}\n"
            "To add it to a channel: say /invite there, followed by the app's @name"
        )
        return
    key = identity.keys.public
    click.echo(
        f"handle  {' or '.join(f'@{handle}' for handle in identity.handles)}\n"
        f"npub    {encode_npub(key)}\n"
        f"key     {key}\n"
        f"relay   {settings.buzz_relay_url}\n"
        f"To admit it to a closed workspace: {format_workspace_command(identity)}\n"
        f"To add it to a channel: {format_channel_command(identity)}"
    )
