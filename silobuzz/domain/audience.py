"""Read access to memories. Every interface uses `Audience.get_readable_channels`.

A memory is shown only if all who will read the reply may read its channel:

- an open, listed channel's memory goes to any reader of the same bucket;
- any other channel's stays in that channel, and in DMs all of whose people are its members;
- the memory of a channel that the agent has left goes nowhere, except that a huddle's goes to
  those who were in it;
- a guest or an external member reads only the joined channels that list them, even among the open
  ones. A channel that is shared with another organisation is shown only its own memory.
"""

from collections.abc import Iterable, Mapping
from typing import assert_never

import attrs

from silobuzz.domain.channels import RESTRICTED_ROLE, Channel, MembershipStatus, get_source_channel
from silobuzz.domain.ids import ChannelId, UserId
from silobuzz.domain.memory import Bucket

BUCKET_CHANNEL_PREFIX = "bucket:"


@attrs.frozen
class Buckets:
    default: Bucket = attrs.field(default=Bucket("default"))
    by_channel: Mapping[str, Bucket] = attrs.Factory(dict)
    """Keyed by a channel's id or name, in lower case."""
    populated: tuple[Bucket, ...] = ()
    """Those whose bucket channel has memories. The operator reads them even if unconfigured."""

    def list_configured(self) -> list[Bucket]:
        """Return the buckets in the settings, `default` first."""
        return list(dict.fromkeys([self.default, *self.by_channel.values()]))


@attrs.frozen
class InChannel:
    """Everyone who can read this channel."""

    channel: ChannelId


@attrs.frozen
class Member:
    """One key, outside the chat. It reads a private channel only if that is `named`."""

    key: UserId
    bucket: Bucket
    named: ChannelId | None = None


@attrs.frozen
class InBucket:
    """The holder of a token for this bucket."""

    bucket: Bucket
    channels: frozenset[ChannelId] | None = None
    """If given, it reads only those of them that are open, and not the bucket channel."""


@attrs.frozen
class Operator:
    """Whoever can read the journal's file."""


Readers = InChannel | Member | InBucket | Operator


def get_bucket_channel(bucket: Bucket) -> ChannelId:
    """Return the pseudo-channel for memories that were submitted to `bucket` with no channel."""
    return ChannelId(BUCKET_CHANNEL_PREFIX + bucket)


class Audience:
    def __init__(self, channels: Mapping[ChannelId, Channel], buckets: Buckets) -> None:
        """`channels` must be in order of discovery."""
        self.channels = channels
        self.buckets = buckets
        self._bucket_by_channel: dict[ChannelId, Bucket] = {}
        self._matched_entries: set[str] = set()
        used_names: set[str] = set()
        for channel in channels.values() if buckets.by_channel else ():
            name, is_joined = channel.name.lower(), channel.membership is MembershipStatus.JOINED
            # Anyone can duplicate a name, so only the first joined channel matches it.
            # A renamed channel keeps its bucket.
            current = [] if is_joined and name in used_names else [name]
            entries = [
                channel.id.lower(),
                *current,
                *map(str.lower, reversed(channel.former_names)),
            ]
            if entry := next((entry for entry in entries if entry in buckets.by_channel), None):
                self._bucket_by_channel[channel.id] = buckets.by_channel[entry]
                self._matched_entries.update([entry] if is_joined else [])
            used_names.update([name] if is_joined else [])
        self._bucket_channels = {
            get_bucket_channel(bucket): bucket
            for bucket in (*buckets.list_configured(), *buckets.populated)
        }
        self._bucket_by_channel |= self._bucket_channels

    def get_bucket(self, channel: ChannelId) -> Bucket:
        return self._bucket_by_channel.get(get_source_channel(channel), self.buckets.default)

    def list_unmatched_entries(self) -> list[str]:
        return [entry for entry in self.buckets.by_channel if entry not in self._matched_entries]

    def list_user_buckets(self, key: UserId) -> list[Bucket]:
        """Return the buckets of the channels that `key` shares with the agent."""
        shared = (c for c in self._iterate_joined_channels() if key in c.roles)
        return list(dict.fromkeys(self.get_bucket(channel.id) for channel in shared))

    def get_readable_channels(self, readers: Readers) -> frozenset[ChannelId]:
        match readers:
            case InChannel(channel):
                return self._get_readable_from(self.channels.get(channel))
            case Member(key, bucket, named):
                if bucket not in self.list_user_buckets(key):
                    return frozenset()
                named_channels = (
                    c.id
                    for c in self._iterate_readable_channels()
                    if get_source_channel(c.id) == named and key in c.roles
                )
                readable = self._get_open_channels(bucket).union(named_channels)
                joined = self._iterate_joined_channels()
                is_restricted = any(c.roles.get(key) == RESTRICTED_ROLE for c in joined)
                return self._restrict_to_members(readable, {key} if is_restricted else set())
            case InBucket(bucket, granted):
                open_channels = self._get_open_channels(bucket)
                return open_channels if granted is None else open_channels & granted
            case Operator():
                return frozenset(self.channels).union(self._bucket_channels)
            case _:
                assert_never(readers)

    def is_open(self, channel_id: ChannelId) -> bool:
        """Return whether every reader of its bucket may read `channel_id`."""
        if channel := self.channels.get(channel_id):
            return channel.is_open and channel.membership is not MembershipStatus.LEFT
        return channel_id in self._bucket_channels

    def get_private_bucket_channels(self) -> set[ChannelId]:
        """Return the bucket channels of the non-default buckets with only private channels."""
        used = {self.get_bucket(channel) for channel in self.channels}
        public = {self.get_bucket(channel) for channel in self.channels if self.is_open(channel)}
        return {get_bucket_channel(bucket) for bucket in used - public - {self.buckets.default}}

    def can_replicate(self, channel_id: ChannelId) -> bool:
        """Return whether `channel_id` may be sent to a silo, whose prose cannot be filtered."""
        if self.is_open(channel_id):
            return True
        channel, bucket = self.channels.get(channel_id), self.get_bucket(channel_id)
        if (
            not channel
            or channel.membership is not MembershipStatus.JOINED
            or bucket == self.buckets.default
        ):
            return False
        return all(
            not other.is_open and other.roles.keys() <= channel.roles.keys()
            for other in self._iterate_joined_channels()
            if self.get_bucket(other.id) == bucket
        )

    def _get_readable_from(self, channel: Channel | None) -> frozenset[ChannelId]:
        if channel is None or channel.membership is not MembershipStatus.JOINED:
            return frozenset()
        if channel.has_unlisted_readers:
            return frozenset([channel.id])
        readable = self._get_open_channels(self.get_bucket(channel.id)) | {channel.id}
        if channel.is_dm and (participants := channel.roles.keys()):
            readable |= {
                c.id
                for c in self._iterate_readable_channels()
                if not c.is_open and participants <= c.roles.keys()
            }
        return self._restrict_to_members(readable, channel.restricted_users)

    def _restrict_to_members(
        self, readable: frozenset[ChannelId], restricted_users: set[UserId]
    ) -> frozenset[ChannelId]:
        """Return those of `readable` that all of `restricted_users` are members of now."""
        if not restricted_users:
            return readable
        return readable.intersection(
            c.id for c in self._iterate_joined_channels() if restricted_users <= c.roles.keys()
        )

    def _get_open_channels(self, bucket: Bucket) -> frozenset[ChannelId]:
        open_channels = (
            c for c in self.channels if self.is_open(c) and self.get_bucket(c) == bucket
        )
        return frozenset([*open_channels, get_bucket_channel(bucket)])

    def _iterate_readable_channels(self) -> Iterable[Channel]:
        """Iterate over the channels whose members may read them."""
        statuses = MembershipStatus.JOINED, MembershipStatus.ENDED
        return (c for c in self.channels.values() if c.membership in statuses)

    def _iterate_joined_channels(self) -> Iterable[Channel]:
        return (c for c in self.channels.values() if c.membership is MembershipStatus.JOINED)
