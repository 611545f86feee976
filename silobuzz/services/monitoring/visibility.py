"""Who may read a channel's memory, and which memory a channel is shown. `Audience` decides both."""

import sqlite3
from collections.abc import Iterable, Sequence

import attrs

from silobuzz.domain.audience import Audience, InBucket, InChannel
from silobuzz.domain.channels import Channel, MembershipStatus
from silobuzz.domain.ids import ChannelId, UserId, shorten_user_id
from silobuzz.domain.memory import Bucket
from silobuzz.journal.tables import grants, people


@attrs.frozen
class ChannelVisibility:
    bucket: Bucket
    is_open: bool
    """Every reader of `bucket` may read it."""
    member_names: Sequence[str]
    """Its only readers, other than the agent, if it is not open. Empty if the agent has left it."""
    token_names: Sequence[str]


def list_channels(audience: Audience) -> list[Channel]:
    """Return the joined channels by name, then the DMs, and then the others."""
    return sorted(
        audience.channels.values(),
        key=lambda c: (c.membership is not MembershipStatus.JOINED, c.is_dm, c.name.casefold()),
    )


def list_named_channels(audience: Audience) -> list[Channel]:
    """Return the joined channels that are not DMs, by name."""
    return [
        channel
        for channel in list_channels(audience)
        if channel.membership is MembershipStatus.JOINED and not channel.is_dm
    ]


def load_visibility(
    db: sqlite3.Connection,
    audience: Audience,
    channels: Iterable[Channel],
    agent_id: UserId,
    now: float,
) -> dict[ChannelId, ChannelVisibility]:
    names, buckets = people.get_people(db).names, audience.buckets.list_configured()
    readable_by_token = {
        grant.name: audience.get_readable_channels(
            InBucket(grant.bucket, frozenset(grant.limits.channels) or None)
        )
        for grant in grants.list_grants(db)
        if grant.is_token and grant.bucket in buckets and not grant.is_expired(now)
    }

    def describe_channel(channel: Channel) -> ChannelVisibility:
        is_readable = channel.membership in (MembershipStatus.JOINED, MembershipStatus.ENDED)
        members = channel.roles.keys() - {agent_id} if is_readable else ()
        return ChannelVisibility(
            audience.get_bucket(channel.id),
            audience.is_open(channel.id),
            sorted((names.get(key) or shorten_user_id(key) for key in members), key=str.casefold),
            [name for name, readable in readable_by_token.items() if channel.id in readable],
        )

    return {channel.id: describe_channel(channel) for channel in channels}


def partition_sources(audience: Audience, viewed: ChannelId) -> tuple[list[Channel], list[Channel]]:
    """Return the channels whose memory an answer in `viewed` may show, and all the others."""
    readable, channels = audience.get_readable_channels(InChannel(viewed)), list_channels(audience)
    return [c for c in channels if c.id in readable], [c for c in channels if c.id not in readable]
