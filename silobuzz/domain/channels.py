"""A channel, as its transport describes it."""

import collections
import enum
import re
from collections.abc import Collection, Mapping

import attrs

from silobuzz.domain.events import ChannelMetadata
from silobuzz.domain.ids import ChannelId, UserId

RESTRICTED_ROLE = "restricted"
"""The role of a guest or an external member, who can read only the channels that list them."""
_FORMER_NAMES_MAX = 20
_SEGMENT_SEPARATOR = "#segment-"
_CHANNEL_REFERENCE = re.compile(r"#([\w-]+)")


class MembershipStatus(enum.StrEnum):
    JOINED = "joined"
    LEFT = "left"
    IMPORTED = "imported"
    """Known only from an archive."""
    ENDED = "ended"
    """A segment of an ended huddle's transcript. Its members are those who were present."""


@attrs.frozen
class Channel:
    id: ChannelId
    membership: MembershipStatus = MembershipStatus.JOINED
    name: str = ""
    is_open: bool = False
    """Public and listed. False until its metadata is received."""
    is_dm: bool = False
    roles: Mapping[UserId, str] = attrs.Factory(dict)
    joined_at: int = 0
    former_names: tuple[str, ...] = ()
    is_external: bool = False
    """Shared with another organisation. Unless it is a DM, `roles` may omit some of its readers."""
    workspace_url: str = ""
    """The base of its permalinks. Empty if unknown, or if the transport needs none."""

    @property
    def is_one_to_one(self) -> bool:
        return self.is_dm and len(self.roles) == 2

    @property
    def restricted_users(self) -> set[UserId]:
        return {user for user, role in self.roles.items() if role == RESTRICTED_ROLE}

    @property
    def has_unlisted_readers(self) -> bool:
        """Whether `roles` may omit an external reader: the other side can make a channel public."""
        return self.is_external and not (self.is_dm and self.roles)

    def is_admin(self, user: UserId) -> bool:
        return self.roles.get(user) in ("owner", "admin")


def get_segment_id(huddle: ChannelId, index: int) -> ChannelId:
    return ChannelId(f"{huddle}{_SEGMENT_SEPARATOR}{index}")


def get_source_channel(channel: ChannelId) -> ChannelId:
    """Return the id that the transport knows: for a segment its huddle's, and else `channel`."""
    return ChannelId(channel.partition(_SEGMENT_SEPARATOR)[0])


def replace_channel_ids(text: str, channels: Collection[Channel]) -> str:
    """Return `text` with `#name` for the `#id` of each of `channels` whose name is unique."""
    name_counts = collections.Counter(channel.name.lower() for channel in channels)
    names: dict[str, str] = {
        c.id: c.name for c in channels if c.name and name_counts[c.name.lower()] == 1
    }
    return _CHANNEL_REFERENCE.sub(lambda match: f"#{names.get(match[1], match[1])}", text)


def apply_metadata(channel: Channel, metadata: ChannelMetadata) -> Channel:
    names = *channel.former_names, channel.name
    former_names = [name for name in names if name not in (metadata.name, "")]
    return attrs.evolve(
        channel,
        name=metadata.name,
        former_names=tuple(former_names[-_FORMER_NAMES_MAX:]),
        is_open=metadata.is_open,
        is_dm=metadata.is_dm,
        is_external=metadata.is_external,
        workspace_url=metadata.workspace_url or channel.workspace_url,
    )
