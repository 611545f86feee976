"""The commands with which an admin admits the agent to a workspace and to a channel."""

from silobuzz.transports.buzz.identity import Identity
from silobuzz.transports.buzz.keys import encode_npub


def format_workspace_command(identity: Identity) -> str:
    return f"buzz-admin add-member --pubkey {identity.keys.public}"


def format_channel_command(identity: Identity, channel: str = "CHANNEL_ID") -> str:
    key = identity.keys.public
    return f"buzz channels add-member --channel {channel} --pubkey {key} --role bot"


def explain_channel_admission(identity: Identity, channel: str = "CHANNEL_ID") -> str:
    """The desktop's member search hides an attested key, so only the command can add one."""
    command = f"`{format_channel_command(identity, channel)}`"
    if identity.attestation:
        return f"To add @{identity.handle}, run {command}."
    return (
        f"In Buzz, add @{identity.handle} ({encode_npub(identity.keys.public)}), or run {command}."
    )
