"""A channel's state on the relay, and the three events that describe it."""

import attrs

from silobuzz.domain.ids import ChannelId, UserId
from silobuzz.testing.relay._behavior import Behavior
from silobuzz.transports.buzz import kinds

DESCRIPTION_KINDS = kinds.CHANNEL_DESCRIPTION | {kinds.CHANNEL_ADMINS}
ADMIN_ROLES = ("owner", "admin")


@attrs.define
class HostedChannel:
    id: ChannelId
    name: str
    type: str
    roles: dict[UserId, str]
    private: bool
    unlisted: bool
    archived: bool = False
    described_at: int = 0
    ttl_seconds: int | None = None

    def is_readable_by(self, key: UserId) -> bool:
        return not self.private or key in self.roles

    def is_listed_for(self, key: UserId) -> bool:
        return key in self.roles or not (self.private or self.unlisted)

    def build_description(self, behavior: Behavior) -> dict[int, list[list[str]]]:
        """Return the tags of each description event, by kind."""
        members = list(self.roles.items())
        tags = {
            kinds.CHANNEL_METADATA: self._build_metadata_tags(behavior),
            kinds.CHANNEL_ADMINS: [["p", k, role] for k, role in members if role in ADMIN_ROLES],
            kinds.CHANNEL_MEMBERS: [["p", k, "", r] for k, r in members[: behavior.roster_max]],
        }
        return {kind: [["d", self.id], *rest] for kind, rest in tags.items()}

    def _build_metadata_tags(self, behavior: Behavior) -> list[list[str]]:
        tags = [["name", self.name], ["private" if self.private else "public"], ["t", self.type]]
        if self.private or behavior.closed_on_every_channel:
            tags.append(["closed"])
        if self.unlisted:
            tags.append(["unlisted"])
        if self.ttl_seconds:
            tags.append(["ttl", str(self.ttl_seconds)])
        if self.archived:
            tags.append(["archived", "true"])
        if self.type == "dm":
            tags += [["hidden"], *(["p", key] for key in self.roles)]
        return tags
