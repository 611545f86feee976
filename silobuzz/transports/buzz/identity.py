"""The agent's keys and handles, and the signed events that announce them."""

from collections.abc import Iterable, Sequence

import attrs

from silobuzz.common.json_codec import to_json
from silobuzz.domain.ids import ChannelId
from silobuzz.transports.buzz import kinds
from silobuzz.transports.buzz.events import Event, sign_event
from silobuzz.transports.buzz.keys import Keys


@attrs.frozen
class Identity:
    keys: Keys
    handles: Sequence[str]
    """The names that mention the agent. The first is its display name."""
    picture_url: str | None = None
    attestation: Sequence[str] | None = None
    """Its owner's NIP-OA `auth` tag."""

    @property
    def handle(self) -> str:
        return self.handles[0]

    def sign_login(self, relay_url: str, challenge: str) -> Event:
        tags = [["relay", relay_url], ["challenge", challenge], *self._build_attestation_tags()]
        return sign_event(self.keys, kinds.AUTH, tags=tags)

    def sign_profile(self) -> Event:
        about = f"Long-term memory. Ask: @{self.handle} what did we decide about …? Or say !help."
        fields = {**self._build_name_fields(), "about": about, "bot": True}
        if self.picture_url:
            fields["picture"] = self.picture_url
        content = to_json(fields).decode()
        return sign_event(self.keys, kinds.PROFILE, content, self._build_attestation_tags())

    def sign_directory_entry(self, open_channels: Iterable[ChannelId], at: int) -> Event:
        """Return the event that lists the agent in the @ picker. It is public in the workspace."""
        policy = {"channel_add_policy": "anyone", "respond_to": "anyone"}
        fields = {**self._build_name_fields(), **policy, "channel_ids": sorted(open_channels)}
        return sign_event(self.keys, kinds.AGENT_DIRECTORY, to_json(fields).decode(), at=at)

    def sign_presence(self) -> Event:
        return sign_event(self.keys, kinds.PRESENCE, "online")

    def _build_name_fields(self) -> dict[str, object]:
        return {"name": self.handle, "display_name": self.handle}

    def _build_attestation_tags(self) -> list[Sequence[str]]:
        return [self.attestation] if self.attestation else []
