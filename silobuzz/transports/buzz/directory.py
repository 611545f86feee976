"""Converts channel descriptions and profiles to `DirectoryEvent`s."""

from silobuzz.common.text import sanitize_text
from silobuzz.domain.events import ChannelMetadata, ChannelRoster, ChannelUpdated, UserUpdated
from silobuzz.domain.ids import ChannelId, UserId, is_hex_id
from silobuzz.transports.buzz import kinds
from silobuzz.transports.buzz.attestation import get_attested_owner
from silobuzz.transports.buzz.content import get_display_name, parse_json_content
from silobuzz.transports.buzz.events import Event

_TRUNCATED_ROSTER_SIZE = 1000
_HUDDLE_TTL = "3600"


def get_described_channel(event: Event) -> ChannelId:
    """Return the channel that a kind 39000 or 39002 `event` describes."""
    return ChannelId(sanitize_text(event.get_tag_value("d") or ""))


def decode_description(event: Event) -> ChannelUpdated:
    """Decode a kind 39000 or 39002 `event`. The caller has checked that the relay signed it."""
    is_roster = event.kind == kinds.CHANNEL_MEMBERS
    change = ChannelRoster(parse_roles(event)) if is_roster else parse_metadata(event)
    return ChannelUpdated(get_described_channel(event), event.created_at, change)


def parse_metadata(event: Event) -> ChannelMetadata:
    channel_type = event.get_tag_value("t")
    # Some relays put a `closed` tag on every channel, so it is ignored.
    is_hidden = any(map(event.has_tag, ("private", "hidden", "unlisted")))
    name, ttl = sanitize_text(event.get_tag_value("name") or ""), event.get_tag_value("ttl")
    # Buzz has no type for a huddle, and other channels may expire too.
    has_huddle_ttl = ttl == _HUDDLE_TTL or bool(ttl and "huddle" in name.lower())
    return ChannelMetadata(
        name=name,
        is_open=event.has_tag("public") and not is_hidden and channel_type not in ("dm", "system"),
        is_dm=channel_type == "dm",
        is_huddle=event.has_tag("private") and has_huddle_ttl,
    )


def parse_roles(roster: Event) -> dict[UserId, str]:
    return {
        UserId(tag[1]): sanitize_text(tag[3]) if len(tag) > 3 else "member"
        for tag in roster.tags
        if len(tag) > 1 and tag[0] == "p" and is_hex_id(tag[1])
    }


def proves_absence(roster: Event, user: UserId) -> bool:
    """Return whether `roster` proves that `user` is no member. Some relays truncate a long one."""
    members = roster.get_tag_values("p")
    return user not in members and len(members) != _TRUNCATED_ROSTER_SIZE


def decode_profile(event: Event) -> UserUpdated:
    """Decode a profile (kind 0) or an agent's directory entry (kind 10100)."""
    owner, content = get_attested_owner(event), parse_json_content(event)
    # Human users also publish kind 10100, with only `channel_add_policy` in it.
    is_listed_agent = event.kind == kinds.AGENT_DIRECTORY and set(content) - {"channel_add_policy"}
    return UserUpdated(
        event.pubkey,
        event.created_at,
        name=get_display_name(event) if event.kind == kinds.PROFILE else None,
        owner=owner,
        is_agent=bool(owner or is_listed_agent or content.get("bot") is True),
    )
